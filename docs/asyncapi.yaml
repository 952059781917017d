asyncapi: 3.0.0
info:
  title: SynService on NATS
  version: "1"
  description: Operations are named from the side of the service or a party's manager. "syn" is the default namespace. See protocol.md.
defaultContentType: application/json
servers:
  local: {host: "127.0.0.1:4222", protocol: nats}
channels:
  outcome:
    address: syn.outcome.{party}
    description: With a reply subject, the broker confirms that the message is stored.
    parameters: {party: {description: The sender.}}
    messages: {outcome: {payload: {$ref: schemas/outcome.json}}}
  result:
    address: syn.result.{name}
    description: A live message can be missed. Repeat the outcome, or read the feed.
    parameters: {name: {description: A party or a listener.}}
    messages: {result: {payload: {$ref: schemas/result.json}}}
  refused:
    address: syn.refused.{party}
    parameters: {party: {description: The sender of the refused input.}}
    messages: {refusal: {payload: {$ref: schemas/refusal.json}}}
  reinstate:
    address: syn.reinstate.{party}
    description: A signed result that the hub has lost in a restore, or the notice that the sender has handed back all.
    parameters: {party: {description: The sender.}}
    messages:
      result: {payload: {$ref: schemas/result.json}}
      handBack: {payload: {$ref: schemas/hand-back.json}}
  pattern:
    address: syn.pattern.{party}
    description: Stores one of the sender's patterns. An empty source removes it.
    parameters: {party: {description: The author.}}
    messages: {pattern: {payload: {$ref: schemas/pattern.json}}}
  mail:
    address: syn.mail.{to}.{from}
    parameters: {to: {description: The mailbox's party.}, from: {description: "The sending party, or HUB for results."}}
    messages: {mail: {payload: {$ref: schemas/mail.json}}}
  event:
    address: syn.event.{party}
    description: An event for the party's own processes, or an array of them. See processes.md.
    parameters: {party: {description: The sender.}}
    messages: {event: {payload: {$ref: schemas/event.json}}}
  link:
    address: syn.link.{to}.{from}
    description: From one party's process engine to another's. Only engines write here.
    parameters: {to: {description: The receiving party.}, from: {description: The sender.}}
operations:
  takeEvent: {action: receive, channel: {$ref: "#/channels/event"}}
  readLink: {action: receive, channel: {$ref: "#/channels/link"}}
  takeOutcome: {action: receive, channel: {$ref: "#/channels/outcome"}}
  announceResult: {action: send, channel: {$ref: "#/channels/result"}}
  announceRefusal: {action: send, channel: {$ref: "#/channels/refused"}}
  takeResultBack: {action: receive, channel: {$ref: "#/channels/reinstate"}}
  takePattern: {action: receive, channel: {$ref: "#/channels/pattern"}}
  readMail: {action: receive, channel: {$ref: "#/channels/mail"}}
