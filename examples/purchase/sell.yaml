# The seller's half. Each order starts an instance.
process: sell
incidents: true
start: {answer: order}
tasks:
  order:
    answer:
      pip: 3A4
      accept: document.quantity <= 1000
      refusal: we cannot supply this quantity
      # Nobody else sees the order until both parties have agreed on it.
      tasks:
        record:
          write: {type: order, id: '=sender + "/" + id', value: {item: =document.item, state: open}}
      response: {total: =document.quantity * document.price}
    returns: {item: string, quantity: int, price: decimal, period: string}

  # A cancellation that comes after the period is refused, so the buyer's fails too.
  cancellation:
    when: order.done
    answer:
      pip: 3A9
      tasks:
        mark:
          write: {type: order, id: '=sender + "/" + id', value: {item: =order.output.item, state: cancelled}}
      response: {cancelled: true}
    timeout: =order.output.period

  shipping:
    when: cancellation.timed_out || cancellation.failed
    send: {pip: 3B12, to: shipper, id: '=sender + "/" + id', document: {item: =order.output.item, to: =sender}}
  invoice:
    when: shipping.done
    send: {pip: 3C3, to: =sender, document: {total: =order.output.quantity * order.output.price}}
  apology:
    when: shipping.failed
    send: {pip: 3A7, to: =sender, document: {reason: it cannot be shipped}}

output: '=invoice.done ? "invoiced" : cancellation.done ? "cancelled" : "not delivered"'
