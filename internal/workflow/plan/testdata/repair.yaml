# One task of each kind.
process: Repair
input: {device: string, parts: [{sku: string, price: decimal}], note?: string}
returns: {total: decimal}
timeout: P30D
start: {event: device.received, id: =event.key}
transaction: saga
tasks:
  inspect:
    call: [open-case, Measure]
    with: {device: =input.device}
    returns: {broken: bool}
    timeout: 90s
    retry: {times: 3, after: 2s}
    undo: close-case
  quote:
    when: inspect.done && inspect.output.broken
    set: {total: "=sum(input.parts.map(p, p.price)) + 19.90", rush: false}
  approve:
    when: quote.done
    ask: |
      Repair it?
      Answer by noon.
    at: 09:00
  cool:
    when: inspect.timed_out
    sleep: =input.note
    max: 2h
  paid:
    when: approve.done
    cancel: cool.done
    wait:
      all:
        - {event: paid, key: =id, if: event.data.amount >= quote.output.total}
        - cleared
  order:
    when: paid.done
    send: {pip: 3A4, to: seller, document: =input.parts, notify: [shipper], time-to-perform: PT2H}
  invoice:
    when: order.done
    returns: {total: decimal}
    answer: {pip: 3C3, from: seller, accept: document.total <= 500.00}
  stock:
    read: {type: shelf, id: =input.device}
  book:
    when: stock.done
    write: {type: shelf, id: =input.device, value: =stock.output}
  pack:
    when: invoice.done && book.done
    tasks:
      wrap: {call: wrap, with: =quote.output}
      label: {call: label, when: wrap.done}
    done: label.done
  again:
    when: pack.failed
    process: repair.yaml
    with: =input
  route:
    when: pack.done
    pattern: Shortest-Path
    gateway: shipper
  fit:
    when: route.done
    each: =input.parts
    width: 2
    call: fit
    with: {sku: =item.sku, place: =index}
output: {total: =quote.output.total}
