package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/cli/load"
)

// orderLines make a document a little more than 5,000 bytes.
var orderLines = strings.Repeat(OrderLine("522.00"), 12)

// OrderLine is a UBL line for 120 bearings at 4.35 EUR.
func OrderLine(amount string) string {
	return `
  <cac:OrderLine>
    <cac:LineItem>
      <cbc:ID>1</cbc:ID>
      <cbc:Quantity unitCode="EA">120</cbc:Quantity>
      <cbc:LineExtensionAmount currencyID="EUR">` + amount + `</cbc:LineExtensionAmount>
      <cac:Price><cbc:PriceAmount currencyID="EUR">4.35</cbc:PriceAmount></cac:Price>
      <cac:Item><cbc:Name>Ball bearing 6204</cbc:Name></cac:Item>
    </cac:LineItem>
  </cac:OrderLine>`
}

// UBL is a document with an id and a date, followed by further fields and then by its lines.
func UBL(root, id, fields, lines string) []byte {
	return []byte(`<?xml version="1.0" encoding="UTF-8"?>
<` + root + ` xmlns="urn:oasis:names:specification:ubl:schema:xsd:` + root + `-2"
    xmlns:cac="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
    xmlns:cbc="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2">
  <cbc:ID>` + id + `</cbc:ID>
  <cbc:IssueDate>2026-03-02</cbc:IssueDate>` + fields + lines + "\n</" + root + ">\n")
}

// Order is a UBL order of 5 KB.
func Order(id string) []byte { return UBL("Order", id, "", orderLines) }

func confirmation(id string) []byte {
	return UBL("OrderResponse", "C-"+id, "<cac:OrderReference><cbc:ID>"+id+"</cbc:ID></cac:OrderReference>", orderLines)
}

// answer is both parties' application. It accepts only the bytes that were sent.
func answer(_ context.Context, doc *conversation.Received) ([]byte, error) {
	switch {
	case doc.NeedsResponse && bytes.Equal(doc.Body, Order(doc.ID)):
		return confirmation(doc.ID), nil
	case !doc.NeedsResponse && bytes.Equal(doc.Body, confirmation(doc.ID)):
		return nil, nil
	}
	return nil, conversation.Refuse("these are not the bytes that were sent")
}

func (s Site) conversations(ctx context.Context, c Config, ids series) (report load.Report, err error) {
	var awaited sync.Map // by id, a channel that gets the seller's ended conversation
	managers := map[agreement.Party]*conversation.Manager{}
	for _, party := range parties {
		nc, credentials, connectErr := s.Connect(party)
		if connectErr != nil {
			return report, connectErr
		}
		defer nc.Close()
		config := conversation.Config{Party: party, Namespace: string(s.Namespace), Credentials: credentials, Handle: answer}
		config.Logger = slog.New(slog.DiscardHandler)
		if c.Seal {
			config.SealKeys = filepath.Join(s.Credentials, string(party)+".seal")
		}
		if party == seller {
			config.Ended = func(_ context.Context, c *conversation.Conversation) error {
				if end, ok := awaited.LoadAndDelete(c.ID); ok {
					end.(chan *conversation.Conversation) <- c
				}
				return nil
			}
		}
		if managers[party], err = conversation.Open(ctx, nc, config); err != nil {
			return report, err
		}
		defer func() { err = errors.Join(err, managers[party].Close()) }()
	}
	return load.Run(ctx, c.Plan, func(context.Context) load.Operation {
		end := make(chan *conversation.Conversation, 1)
		return func(ctx context.Context, n uint64) error {
			id := ids.id(n)
			awaited.Store(id, end)
			request := conversation.Request{ID: id, To: seller, PIP: "3A4", Document: Order(id), Seal: c.Seal}
			sent, err := managers[buyer].Send(ctx, request)
			if err != nil {
				return err
			}
			select {
			case received := <-end:
				if !sent.Succeeded() || !received.Succeeded() || !bytes.Equal(sent.Result.Bytes(), received.Result.Bytes()) {
					return fmt.Errorf("%w: %s ended in %s for the buyer, and in %s for the seller: %s",
						load.ErrWrong, id, sent.State, received.State, sent.Reason)
				}
				if sent.Request != received.Request || sent.Response != received.Response || sent.Response.Size != len(confirmation(id)) {
					return fmt.Errorf("%w: the documents of %s are not those that were sent", load.ErrWrong, id)
				}
				if received.Sealed != c.Seal {
					return fmt.Errorf("%w: %s has come with sealed: %t", load.ErrWrong, id, received.Sealed)
				}
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}
