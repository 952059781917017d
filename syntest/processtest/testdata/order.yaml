process: order
tasks:
  approve: {ask: "Order it?", returns: bool}
  order:   {when: approve.done && approve.output, send: {pip: 3A4, to: seller, document: =input}}
  goods:   {when: order.done, wait: delivered, timeout: P30D}
  chase:   {when: goods.timed_out, call: chase}
