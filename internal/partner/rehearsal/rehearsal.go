// Package rehearsal is a partner that misbehaves on request, for trying an integration before it meets a real one.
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
	"github.com/synservice/synservice/pip"
)

// Behaviour says what goes wrong. The zero value accepts everything at once.
type Behaviour struct {
	DropAcks int           // the Acks of this many attempts are lost, and a response is held back meanwhile
	Delay    time.Duration // before the application's decision
	Repeat   bool          // every message arrives three times
	Reject   string        // the reason, if every document is rejected
	Response []byte        // instead of one that is made up
}

// asked adds what words in a conversation's id ask for, so that one running partner serves a whole test plan.
func (b Behaviour) asked(id string) Behaviour {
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

// Apply makes a manager behave so.
func (b Behaviour) Apply(config *conversation.Config) {
	config.Disturb = func(e conversation.Envelope) int {
		switch b := b.asked(e.ID); {
		case e.Type == conversation.EventAck && e.Attempt <= b.DropAcks:
			return 0
		case b.Repeat:
			return 3
		}
		return 1
	}
	config.Handle = func(ctx context.Context, doc *conversation.Received) ([]byte, error) {
		return b.asked(doc.ID).handle(ctx, config.Catalogue, doc)
	}
}

func (b Behaviour) handle(ctx context.Context, catalogue *pip.Catalogue, doc *conversation.Received) ([]byte, error) {
	limit := doc.Limits.TimeToValidate
	if doc.NeedsResponse {
		limit = doc.Limits.TimeToPerform
	}
	if id := strings.ToLower(doc.ID); strings.Contains(id, "too-late") {
		b.Delay = limit + time.Second
	} else if strings.Contains(id, "slow") {
		b.Delay = limit / 2
	}
	// A response counts as an Ack, so it must not come before the resend whose Ack gets through.
	if doc.NeedsResponse && b.DropAcks > doc.Limits.Retries {
		<-ctx.Done()
		return nil, ctx.Err()
	} else if doc.NeedsResponse && b.DropAcks > 0 {
		b.Delay = max(b.Delay, time.Duration(b.DropAcks)*doc.Limits.TimeToAck+doc.Limits.TimeToAck/2)
	}
	select {
	case <-time.After(b.Delay):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	switch {
	case b.Reject != "":
		return nil, conversation.Reject(b.Reject)
	case !doc.NeedsResponse || b.Response != nil:
		return b.Response, nil
	}
	return makeUp(ctx, catalogue, doc)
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

// makeUp answers XML with a UBL OrderResponse where the PIP takes one, and anything else with JSON.
func makeUp(ctx context.Context, catalogue *pip.Catalogue, doc *conversation.Received) ([]byte, error) {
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
