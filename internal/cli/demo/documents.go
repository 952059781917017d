package demo

import "github.com/synservice/synservice/internal/cli/bench"

// The firms buy and sell 120 bearings at 4.35 EUR, which is 522.00.
const (
	rightAmount = "522.00"
	wrongAmount = "552.00"
)

func ubl(root, id, body string) []byte {
	return bench.UBL(root, id, "\n  <cbc:DocumentCurrencyCode>EUR</cbc:DocumentCurrencyCode>", body)
}

func order(id string) []byte { return ubl("Order", id, bench.OrderLine(rightAmount)) }

func confirmation(orderID, amount string) []byte {
	reference := "\n  <cac:OrderReference><cbc:ID>" + orderID + "</cbc:ID></cac:OrderReference>"
	return ubl("OrderResponse", "C-"+orderID, reference+bench.OrderLine(amount))
}

func invoice(id string) []byte {
	return ubl("Invoice", id, `
  <cac:TaxTotal><cbc:TaxAmount currencyID="EUR">99.18</cbc:TaxAmount></cac:TaxTotal>
  <cac:LegalMonetaryTotal>
    <cbc:LineExtensionAmount currencyID="EUR">522.00</cbc:LineExtensionAmount>
    <cbc:TaxExclusiveAmount currencyID="EUR">522.00</cbc:TaxExclusiveAmount>
    <cbc:TaxInclusiveAmount currencyID="EUR">621.18</cbc:TaxInclusiveAmount>
    <cbc:PayableAmount currencyID="EUR">621.18</cbc:PayableAmount>
  </cac:LegalMonetaryTotal>
  <cac:InvoiceLine>
    <cbc:ID>1</cbc:ID>
    <cbc:InvoicedQuantity unitCode="EA">120</cbc:InvoicedQuantity>
    <cbc:LineExtensionAmount currencyID="EUR">522.00</cbc:LineExtensionAmount>
    <cac:Item><cbc:Name>Ball bearing 6204</cbc:Name></cac:Item>
    <cac:Price><cbc:PriceAmount currencyID="EUR">4.35</cbc:PriceAmount></cac:Price>
  </cac:InvoiceLine>`)
}

var (
	enquiry       = []byte(`{"item": "Ball bearing 6204", "quantity": 120}`)
	offer         = []byte(`{"item": "Ball bearing 6204", "available": 4000, "price": "4.35", "currency": "EUR"}`)
	shippingOrder = []byte(`{"order": "PO-1", "parcels": 2, "weight_kg": "12.8"}`)
	booking       = []byte(`{"order": "PO-1", "pickup": "2026-03-04"}`)
)
