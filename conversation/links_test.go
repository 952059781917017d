package conversation_test

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/shaper"
	"github.com/synservice/synservice/pip"
)

func (w world) openFar(config conversation.Config) *conversation.Manager {
	nc, _ := w.ConnectSlowly(shaper.Shape{RoundTrip: 60 * time.Millisecond})
	config.Logger = hubtest.Logger(w.t)
	m := must(conversation.Open(w.ctx, nc, config))
	w.t.Cleanup(func() { w.close(m) })
	return m
}

func (w world) documentsOf(party string) (jetstream.Stream, error) {
	return must(jetstream.New(w.Connect())).Stream(w.ctx, "OBJ_syn_documents_"+party)
}

func TestOnASlowLinkOnlyASmallDocumentGoesIntoItsCommand(t *testing.T) {
	slow(t, "each round trip takes 60 ms")
	w := newWorld(t)
	buyer := w.openFar(conversation.Config{Party: "buyer"})
	w.open(new(erp).config("seller", nil))
	for id, size := range []int{protocol.SlowInlineBytes, protocol.SlowInlineBytes + 1} {
		r := invoiceRequest()
		r.ID, r.Document = string(rune('a'+id)), padded(size)
		c := must(buyer.Send(w.ctx, r))
		if _, err := w.documentsOf("buyer"); !c.Succeeded() || (err == nil) != (size > protocol.SlowInlineBytes) {
			t.Errorf("%d bytes: %s, and the store gives %v", size, c.State, err)
		}
		if own := must(must(w.buyer().Get(c.Ref)).Document(w.ctx, pip.Request)); !bytes.Equal(own, r.Document) {
			t.Errorf("%d bytes: another process reads %d", size, len(own))
		}
	}
}

func TestAFailureByADamagedDocumentNamesTheHubsStorage(t *testing.T) {
	slow(t, "it stores large documents")
	w := newWorld(t)
	buyer, r := w.buyer(), invoiceRequest()
	r.Document = padded(protocol.InlineBytes + 1)
	ref := must(buyer.Start(w.ctx, r))
	if err := must(w.documentsOf("buyer")).DeleteMsg(w.ctx, 2); err != nil {
		t.Fatal(err)
	}
	application := new(erp)
	config := application.config("seller", nil)
	config.Keep = func(context.Context, conversation.Snapshot) error { return nil }
	seller := w.open(config)
	c := must(buyer.Wait(w.ctx, ref))
	if c.State != agreement.StateFailure || !strings.Contains(c.Reason, "the hub's storage has damaged the document") {
		t.Errorf("it ended with %s: %s", c.State, c.Reason)
	}
	w.ends(ref, agreement.StateFailure, seller)
	if body, err := c.Document(w.ctx, pip.Request); body != nil || err != nil {
		t.Errorf("the lost document gives %d bytes and %v", len(body), err)
	}
	application.want(t, 0, 0)
	r.ID, r.RetryOf = "INV-2", r.ID
	if c := must(buyer.Send(w.ctx, r)); !c.Succeeded() {
		t.Errorf("the same bytes again: %s", c.Reason)
	}
}
