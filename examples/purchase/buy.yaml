# The buyer's half. It branches only on results, which the seller's half gets too.
process: buy
incidents: true
input: {item: string, quantity: int, price: decimal, period: string}
tasks:
  order:
    send: {pip: 3A4, to: seller, document: =input}
    returns: {total: decimal}

  regret:
    when: order.done
    wait: regret
    cancel: invoice.done || invoice.failed || apology.done
  cancellation:
    when: regret.done
    send: {pip: 3A9, to: seller, document: {order: =id}}
  too_late:
    when: cancellation.failed
    set: =cancellation.reason

  invoice:
    when: order.done
    answer: {pip: 3C3, from: seller, accept: document.total == order.output.total}
    returns: {total: decimal}
    cancel: cancellation.done || apology.done
  apology:
    when: order.done
    answer: {pip: 3A7, from: seller}
    cancel: cancellation.done || invoice.done || invoice.failed
  # An apology that has been accepted can no longer be cancelled, so its end is awaited too.
  pay:
    when: invoice.done && apology.failed
    call: pay
  query:
    when: invoice.done && apology.done
    ask: The seller has both invoiced this order and called it off. Which holds?
    with: =invoice.output

output: '=pay.done ? "paid " + string(invoice.output.total) : cancellation.done ? "cancelled" : "not delivered"'
