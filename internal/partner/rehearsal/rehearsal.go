// Package rehearsal simulates a partner that misbehaves on request, for testing an integration before it goes live.
package rehearsal

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/pip"
)

// Behaviour says what goes wrong. The zero value accepts everything at once.
type Behaviour struct {
	DropAcks int           // the Acks of this many attempts are lost, and a response is held back meanwhile
	Delay    time.Duration // before the application's decision
	Repeat   bool          // every message arrives three times
	Reject   string        // the reason, if every document is rejected
	Response []byte        // sent in place of a generated response
}

// forID adds the behaviour that keywords in a conversation's id ask for, so that one partner serves a whole test plan.
func (b Behaviour) forID(id string) Behaviour {
	id = strings.ToLower(id)
	if strings.Contains(id, "drop-acks") {
		b.DropAcks = math.MaxInt
	} else if strings.Contains(id, "drop-ack") {
		b.DropAcks = 1
	}
	b.Repeat = b.Repeat || strings.Contains(id, "repeat")
	if strings.Contains(id, "reject") {
		b.Reject = "rejected, as the id asks"
	}
	return b
}

// Apply configures a conversation manager to behave as b says.
func (b Behaviour) Apply(config *conversation.Config) {
	config.Disturb = func(e conversation.Envelope) int {
		b := b.forID(e.ID)
		switch {
		case e.Type == conversation.EventAck && e.Attempt <= b.DropAcks:
			return 0
		case b.Repeat:
			return 3
		}
		return 1
	}
	config.Handle = func(ctx context.Context, doc *conversation.Received) ([]byte, error) {
		return b.forID(doc.ID).handle(ctx, config.Catalogue, doc)
	}
}

func (b Behaviour) handle(ctx context.Context, catalogue *pip.Catalogue, doc *conversation.Received) ([]byte, error) {
	limit := doc.Limits.TimeToValidate
	if doc.NeedsResponse {
		limit = doc.Limits.TimeToPerform
	}
	id := strings.ToLower(doc.ID)
	if strings.Contains(id, "too-late") {
		b.Delay = limit + time.Second
	} else if strings.Contains(id, "slow") {
		b.Delay = limit / 2
	}
	// A response counts as an Ack, so it must not come before the resend whose Ack gets through.
	if doc.NeedsResponse && b.DropAcks > doc.Limits.Retries {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if doc.NeedsResponse && b.DropAcks > 0 {
		b.Delay = max(b.Delay, time.Duration(b.DropAcks)*doc.Limits.TimeToAck+doc.Limits.TimeToAck/2)
	}
	if !retry.Sleep(ctx, b.Delay) {
		return nil, ctx.Err()
	}
	switch {
	case b.Reject != "":
		return nil, conversation.Reject(b.Reject)
	case !doc.NeedsResponse || b.Response != nil:
		return b.Response, nil
	}
	return generateResponse(ctx, catalogue, doc)
}

const ublResponse = `<?xml version="1.0" encoding="UTF-8"?>
<OrderResponse xmlns="urn:oasis:names:specification:ubl:schema:xsd:OrderResponse-2"
    xmlns:cac="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
    xmlns:cbc="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2">
  <cbc:ID>REHEARSAL-%[1]s</cbc:ID>
  <cbc:IssueDate>%[2]s</cbc:IssueDate>
  <cbc:Note>This is a rehearsal.</cbc:Note>
  <cac:OrderReference><cbc:ID>%[1]s</cbc:ID></cac:OrderReference>
  <cac:SellerSupplierParty/>
  <cac:BuyerCustomerParty/>
</OrderResponse>
`

// generateResponse answers XML with a UBL OrderResponse if the PIP accepts one, and anything else with JSON.
func generateResponse(ctx context.Context, catalogue *pip.Catalogue, doc *conversation.Received) ([]byte, error) {
	p, err := catalogue.Lookup(doc.PIP)
	if err != nil {
		return nil, err
	}
	request, err := p.Check(ctx, pip.Request, doc.Body)
	if err != nil {
		return nil, err
	}
	var id bytes.Buffer
	if err := xml.EscapeText(&id, []byte(request.ID())); err != nil {
		return nil, err
	}
	response := fmt.Appendf(nil, ublResponse, id.Bytes(), time.Now().UTC().Format(time.DateOnly))
	if _, err := p.Check(ctx, pip.Response, response); err == nil && pip.Extension(doc.Body) == "xml" {
		return response, nil
	}
	return json.Marshal(struct {
		Answers   string `json:"answers"`
		Rehearsal bool   `json:"rehearsal"`
	}{doc.ID, true})
}
