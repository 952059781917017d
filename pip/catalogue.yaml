# The names, roles and limits are those of RosettaNet V11. Only 0A1 has the default limits of a gateway product.
# The choice of UBL, CII, X12 and EDIFACT documents is this project's own.
# Each root element lists its required children.
# A RosettaNet document must also have an id, unless it is a V11 document without a header.
# docs/documents.md describes the format of this file.
pips:
  - code: 0A1
    name: Notification of Failure
    initiator: either party
    responder: the other party
    rnif:
      activity: Distribute Notification of Failure
      initiator-role: PIP Failure Notifier
      responder-role: Failure Report Administrator
    time-to-ack: 2h
    retries: 3
    request:
      kind: failure-notification
      rosettanet:
        FailureNotification: []
      json: {}

  - code: 3A1
    name: Request Quote
    initiator: buyer
    responder: seller
    time-to-ack: 2h
    time-to-perform: 24h
    retries: 3
    request:
      kind: quote-request
      ubl:
        RequestForQuotation: [ID, IssueDate]
      rosettanet:
        QuoteRequest: []
      json: {}
    response:
      kind: quote
      ubl:
        Quotation: [ID, IssueDate]
      rosettanet:
        QuoteConfirmation: []
      json: {}

  - code: 3A2
    name: Request Price and Availability
    initiator: customer
    responder: supplier
    rnif: {request-action: Price and Availability Request Action}
    time-to-ack: 24h
    time-to-perform: 24h
    retries: 3
    request:
      kind: price-request
      rosettanet:
        PriceAndAvailabilityRequest: []
        PriceAndAvailabilityQuery: [] # its name in version 1
      json: {}
    response:
      kind: price-response
      rosettanet:
        PriceAndAvailabilityResponse: []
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
      rosettanet:
        PurchaseOrderRequest: [PurchaseOrder]
      x12: [850]
      edifact: [ORDERS]
      json: {}
    response:
      ubl:
        OrderResponse: [ID, IssueDate, OrderReference]
      rosettanet:
        PurchaseOrderConfirmation: []
      x12: [855]
      edifact: [ORDRSP]
      json: {}

  - code: 3A7
    name: Notify of Purchase Order Update
    initiator: seller
    responder: buyer
    time-to-ack: 2h
    retries: 3
    request:
      ubl:
        OrderResponse: [ID, IssueDate, OrderReference]
      rosettanet:
        PurchaseOrderUpdateNotification: []
      x12: [855, 865]
      edifact: [ORDRSP]
      json: {}

  - code: 3A8
    name: Request Purchase Order Change
    initiator: buyer
    responder: seller
    time-to-ack: 2h
    time-to-perform: 24h
    retries: 3
    request:
      ubl:
        OrderChange: [IssueDate, OrderReference]
      rosettanet:
        PurchaseOrderChangeRequest: []
      x12: [860]
      edifact: [ORDCHG]
      json: {}
    response:
      ubl:
        OrderResponse: [ID, IssueDate, OrderReference]
      rosettanet:
        PurchaseOrderChangeConfirmation: []
      x12: [855, 865]
      edifact: [ORDRSP]
      json: {}

  - code: 3A9
    name: Request Purchase Order Cancellation
    initiator: buyer
    responder: seller
    time-to-ack: 2h
    time-to-perform: 24h
    retries: 3
    request:
      ubl:
        OrderCancellation: [ID, IssueDate, OrderReference]
      rosettanet:
        PurchaseOrderCancellationRequest: []
      x12: [860]
      edifact: [ORDCHG]
      json: {}
    response:
      ubl:
        OrderResponse: [ID, IssueDate, OrderReference]
      rosettanet:
        PurchaseOrderCancellationConfirmation: []
      x12: [855, 865]
      edifact: [ORDRSP]
      json: {}

  - code: 3A19
    name: Notify of Purchase Order Request
    initiator: buyer
    responder: seller
    time-to-ack: 2h
    retries: 3
    request:
      ubl:
        Order: [ID, IssueDate]
      rosettanet:
        PurchaseOrderRequestNotification: []
      x12: [850]
      edifact: [ORDERS]
      json: {}

  - code: 3A20
    name: Notify of Purchase Order Confirmation
    initiator: seller
    responder: buyer
    time-to-ack: 2h
    retries: 3
    request:
      ubl:
        OrderResponse: [ID, IssueDate, OrderReference]
      rosettanet:
        PurchaseOrderConfirmationNotification: []
      x12: [855]
      edifact: [ORDRSP]
      json: {}

  - code: 3A21
    name: Notify of Purchase Order Change Request
    initiator: buyer
    responder: seller
    time-to-ack: 2h
    retries: 3
    request:
      ubl:
        OrderChange: [IssueDate, OrderReference]
      rosettanet:
        PurchaseOrderChangeRequestNotification: []
      x12: [860]
      edifact: [ORDCHG]
      json: {}

  - code: 3A22
    name: Notify of Purchase Order Change Confirmation
    initiator: seller
    responder: buyer
    time-to-ack: 2h
    retries: 3
    request:
      ubl:
        OrderResponse: [ID, IssueDate, OrderReference]
      rosettanet:
        PurchaseOrderChangeConfirmationNotification: []
      x12: [855, 865]
      edifact: [ORDRSP]
      json: {}

  - code: 3B2
    name: Notify of Advance Shipment
    initiator: shipper
    responder: receiver
    time-to-ack: 30m
    retries: 3
    request:
      ubl:
        DespatchAdvice: [ID, IssueDate]
      rosettanet:
        AdvanceShipmentNotification: []
      x12: [856]
      edifact: [DESADV]
      json: {}

  - code: 3B12
    name: Request Shipping Order
    initiator: shipper
    responder: shipping provider
    time-to-ack: 2h
    time-to-perform: 4h
    retries: 3
    request:
      kind: shipping-order
      rosettanet:
        ShippingOrderRequest: []
      json: {}
    response:
      kind: shipping-order-response
      rosettanet:
        ShippingOrderConfirmation: []
      json: {}

  - code: 3B13
    name: Notify of Shipping Order Confirmation
    initiator: shipping provider
    responder: shipper
    time-to-ack: 2h
    retries: 3
    request:
      kind: shipping-order-response
      rosettanet:
        ShippingOrderConfirmationNotification: []
      json: {}

  - code: 3C3
    name: Notify of Invoice
    initiator: provider
    responder: receiver
    rnif: {initiator-role: Invoice Provider, responder-role: Invoice Receiver}
    time-to-ack: 2h
    retries: 3
    request:
      kind: invoice
      ubl:
        Invoice: [ID, IssueDate, LegalMonetaryTotal]
        CreditNote: [ID, IssueDate, LegalMonetaryTotal]
      rosettanet:
        InvoiceNotification: [Invoice]
      cii: true
      x12: [810]
      edifact: [INVOIC]
      json: {}

  - code: 3C4
    name: Notify of Invoice Reject
    initiator: buyer
    responder: seller
    time-to-ack: 2h
    retries: 3
    request:
      kind: invoice-rejection
      rosettanet:
        InvoiceRejectNotification: []
      json: {}

  - code: 3C6
    name: Notify of Remittance Advice
    initiator: payer
    responder: payee
    time-to-ack: 2h
    retries: 3
    request:
      ubl:
        RemittanceAdvice: [ID, IssueDate]
      rosettanet:
        RemittanceAdviceNotification: []
      x12: [820]
      edifact: [REMADV]
      json: {}

  - code: 4B2
    name: Notify of Shipment Receipt
    initiator: consignee
    responder: information user
    time-to-ack: 2h
    retries: 3
    request:
      ubl:
        ReceiptAdvice: [ID, IssueDate]
      rosettanet:
        ShipmentReceiptNotification: []
      json: {}

  # RosettaNet has no PIP for this, so the code is our own.
  - code: APPRESPONSE
    name: Notify of Application Response
    initiator: receiver of a document
    responder: its sender
    time-to-ack: 2h
    retries: 3
    request:
      kind: application-response
      ubl:
        ApplicationResponse: [ID, IssueDate]
      json: {}
