# Names, roles and limits are RosettaNet's (V11). The pairing with UBL is ours.
# Under ubl, each root element lists the children that it must have.
pips:
  - code: 3A2
    name: Request Price and Availability
    initiator: customer
    responder: supplier
    time-to-ack: 24h
    time-to-perform: 24h
    retries: 3
    request:
      json: {}
    response:
      json: {}

  - code: 3A4
    name: Request Purchase Order
    initiator: buyer
    responder: seller
    time-to-ack: 2h
    time-to-perform: 24h
    retries: 3
    request:
      ubl:
        Order: [ID, IssueDate]
      json: {}
    response:
      ubl:
        OrderResponse: [ID, IssueDate, OrderReference]
      json: {}

  - code: 3B12
    name: Request Shipping Order
    initiator: shipper
    responder: shipping provider
    time-to-ack: 2h
    time-to-perform: 4h
    retries: 3
    request:
      json: {}
    response:
      json: {}

  - code: 3C3
    name: Notify of Invoice
    initiator: provider
    responder: receiver
    time-to-ack: 2h
    retries: 3
    request:
      ubl:
        Invoice: [ID, IssueDate, LegalMonetaryTotal]
        CreditNote: [ID, IssueDate, LegalMonetaryTotal]
      json: {}
