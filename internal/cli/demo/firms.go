package demo

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/cli/bench"
	"github.com/synservice/synservice/pip"
)

const (
	buyer   agreement.Party = "buyer"
	seller  agreement.Party = "seller"
	shipper agreement.Party = "shipper"
)

// The orders in which something goes wrong: first without sync, then with it.
var (
	acksLost     = []string{"PO-2", "PO-3"}
	amountsWrong = []string{"PO-4", "PO-5"}
)

// firms are three parties, each with its own connection and manager.
type firms struct {
	connections []*nats.Conn
	managers    map[agreement.Party]*conversation.Manager
}

func (f *firms) open(ctx context.Context, url string) error {
	f.managers = map[agreement.Party]*conversation.Manager{}
	for _, party := range []agreement.Party{buyer, seller, shipper} {
		nc, err := nats.Connect(url)
		if err != nil {
			return err
		}
		f.connections = append(f.connections, nc)
		config := conversation.Config{Party: party, Handle: handle, Logger: slog.New(slog.DiscardHandler)}
		if party == buyer {
			config.Disturb = loseAcks
		}
		m, err := conversation.Open(ctx, nc, config)
		if err != nil {
			return err
		}
		f.managers[party] = m
	}
	return nil
}

func (f *firms) close() (err error) {
	for _, m := range f.managers {
		err = errors.Join(err, m.Close())
	}
	for _, nc := range f.connections {
		nc.Close()
	}
	return err
}

func loseAcks(e conversation.Envelope) int {
	if e.Type == conversation.EventAck && slices.Contains(acksLost, e.ID) {
		return 0
	}
	return 1
}

// handle is every firm's application: it checks the sums, and answers what needs an answer.
func handle(ctx context.Context, doc *conversation.Received) ([]byte, error) {
	if err := doc.Validate(ctx, pip.Amounts, pip.EN16931, pip.Answers); err != nil || !doc.NeedsResponse {
		return nil, err
	}
	switch {
	case doc.PIP == "3A2":
		return offer, nil
	case doc.PIP == "3B12":
		return booking, nil
	case slices.Contains(amountsWrong, doc.ID):
		return confirmation(doc.ID, wrongAmount), nil
	}
	return confirmation(doc.ID, rightAmount), nil
}

// bothSides has each side's own record of a conversation: the initiator's, then the responder's.
type bothSides = [2]*conversation.Conversation

func (f *firms) run(ctx context.Context, from agreement.Party, r conversation.Request) (sides bothSides, err error) {
	if sides[0], err = f.managers[from].Send(ctx, r); err != nil {
		return sides, err
	}
	sides[1], err = f.managers[r.To].Wait(ctx, sides[0].Ref)
	return sides, err
}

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
