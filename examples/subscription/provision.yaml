# An action's process gets its target's type and id, and sees the transaction's edits.
process: provision
incidents: true
input: {type: string, id: string, action: string}
tasks:
  subscription:
    read: {type: =input.type, id: =input.id}
    returns: {plan: string}
  line:
    when: subscription.done
    write: {type: line, id: =input.id, value: {plan: =subscription.output.plan}}
