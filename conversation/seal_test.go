package conversation_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/pip"
)

// sealing opens a manager that has a folder of its own for keys.
func (w world) sealing(config conversation.Config) *conversation.Manager {
	config.SealKeys = w.t.TempDir()
	return w.open(config)
}

func sealed(r conversation.Request) conversation.Request {
	r.Seal = true
	return r
}

func echo(_ context.Context, doc *conversation.Received) ([]byte, error) {
	if !doc.Sealed {
		return nil, conversation.Refuse("not sealed")
	}
	return doc.Body, nil
}

func TestSealedDocumentsTravelOnBothSidesOfTheInlineLimitAndARepeatStoresNothing(t *testing.T) {
	slow(t, "it sends megabytes")
	w := newWorld(t)
	w.sealing(conversation.Config{Party: "seller", Handle: echo})
	buyer := w.sealing(conversation.Config{Party: "buyer"})
	r := sealed(orderRequest())
	// The second is inline in plain text, and no longer once it is sealed.
	for _, size := range []int{100, protocol.InlineBytes, protocol.InlineBytes + 1, 3 << 20} {
		r.ID, r.Document = fmt.Sprint("PO-", size), padded(size)
		c := must(buyer.Send(w.ctx, r))
		want := conversation.DocumentInfo{Digest: string(protocol.Sum(r.Document)), Size: size}
		if !c.Sealed || c.Request != want || c.Response != want || !bytes.Equal(must(c.Agreed(w.ctx)), r.Document) ||
			!bytes.Equal(must(c.Document(w.ctx, pip.Request)), r.Document) {
			t.Errorf("%d bytes: %+v", size, c)
		}
	}
	store := must(w.documentsOf("buyer"))
	before := must(store.Info(w.ctx)).State.Bytes
	r.Seal = false
	if c := must(buyer.Send(w.ctx, r)); !c.Succeeded() || must(store.Info(w.ctx)).State.Bytes != before {
		t.Errorf("the repeat has ended in %s, or has stored the document again", c.State)
	}
}

func TestSealedDocumentsTravelOverASlowLink(t *testing.T) {
	slow(t, "the link is slow")
	w := newWorld(t)
	w.sealing(conversation.Config{Party: "seller", Handle: echo})
	r := sealed(orderRequest())
	r.Document = padded(4 * protocol.SlowInlineBytes)
	c := must(w.openFar(conversation.Config{Party: "buyer", SealKeys: t.TempDir()}).Send(w.ctx, r))
	if _, err := w.documentsOf("buyer"); err != nil || !bytes.Equal(must(c.Agreed(w.ctx)), r.Document) {
		t.Errorf("it has ended in %s (%s), and the store gives %v", c.State, c.Reason, err)
	}
}

func TestEachSealedRejectionKeepsItsOwnReasonAndACorrectionStaysSealed(t *testing.T) {
	w := newWorld(t)
	w.sealing(conversation.Config{Party: "seller", Handle: func(ctx context.Context, doc *conversation.Received) ([]byte, error) {
		if bytes.Equal(doc.Body, order) {
			return echo(ctx, doc)
		}
		return nil, conversation.Reject("not " + string(doc.Body))
	}})
	buyer := w.sealing(conversation.Config{Party: "buyer"})
	r := sealed(orderRequest())
	r.AwaitCorrection = true
	wrong := []string{`{"price": 1}`, `{"price": 2}`}
	for _, document := range wrong {
		r.Document = []byte(document)
		_, err := buyer.Send(w.ctx, r)
		if got := as[*conversation.PendingError](t, err).Conversation.Rejection; got != "not "+document {
			t.Errorf("the rejection is %q", got)
		}
		r.Seal = false
	}
	r.Document = order
	c := must(buyer.Send(w.ctx, r))
	nacks := events(c, conversation.EventNAck)
	if !c.Succeeded() || len(nacks) != 2 || nacks[0].Reason != "not "+wrong[0] || nacks[1].Reason != "not "+wrong[1] {
		t.Errorf("it has ended in %s, after %+v", c.State, nacks)
	}
}

func TestASealedReasonReachesTheOtherPartyInEveryModeAndNeverTheResult(t *testing.T) {
	w := newWorld(t)
	const reason = "the price is 4.35"
	w.sealing(new(erp).config("seller", func(doc *conversation.Received) error {
		if doc.PIP == "3A4" {
			return conversation.Refuse(reason)
		}
		return conversation.Reject(reason)
	}))
	buyer := w.sealing(new(erp).config("buyer", nil))
	for _, r := range []conversation.Request{orderRequest(), invoiceRequest()} {
		c := must(buyer.Send(w.ctx, sealed(r)))
		result := string(c.Result.Bytes())
		if !strings.HasSuffix(c.Reason, reason) || strings.Contains(result, reason) ||
			!strings.Contains(result, "(reason sealed by seller)") {
			t.Errorf("%s has the reason %q, and the result %s", r.PIP, c.Reason, result)
		}
	}
	r := sealed(invoiceRequest())
	r.ID, r.Sync = "INV-2", conversation.Communication
	w.until(buyer, must(buyer.Start(w.ctx, r)), "the report has come", func(c *conversation.Conversation) bool {
		return c.Reported == reason
	})
	r = sealed(orderRequest())
	r.ID, r.Sync = "PO-2", conversation.None
	if c := must(buyer.Send(w.ctx, r)); !strings.HasSuffix(c.Reason, reason) {
		t.Errorf("without a sync the reason is %q", c.Reason)
	}
}

func TestTheReasonOfAWithdrawalIsSealed(t *testing.T) {
	w := newWorld(t)
	seller := w.sealing(new(erp).config("seller", func(*conversation.Received) error { return conversation.ErrLater }))
	buyer := w.sealing(new(erp).config("buyer", nil))
	ref := must(buyer.Start(w.ctx, sealed(orderRequest())))
	w.until(seller, ref, "it awaits an answer", func(c *conversation.Conversation) bool { return c.AwaitsAnswer })
	must(0, buyer.Withdraw(w.ctx, ref, "cheaper elsewhere"))
	w.ends(ref, agreement.StateFailure, buyer, seller)
	c := must(seller.Get(ref))
	if !strings.HasSuffix(c.Reason, "cheaper elsewhere") || bytes.Contains(c.Result.Bytes(), []byte("cheaper")) {
		t.Errorf("the reason is %q, and the result %s", c.Reason, c.Result.Bytes())
	}
}

func TestAPlainConversationDoesNotPassForASealedOne(t *testing.T) {
	w := newWorld(t)
	w.sealing(new(erp).config("seller", nil))
	buyer := w.sealing(conversation.Config{Party: "buyer"})
	must(buyer.Send(w.ctx, orderRequest()))
	_, err := buyer.Send(w.ctx, sealed(orderRequest()))
	if r := as[*agreement.Refusal](t, err); r.Code != agreement.CodeConflict || !strings.Contains(r.Message, "without sealing") {
		t.Errorf("got %v", r)
	}
}

// Otherwise the operator could get a response to a sealed request in plain text, or sealed for a party of its own.
func TestASealedRequestThatIsCopiedIntoAnotherConversationIsNeverHandedOver(t *testing.T) {
	w := newWorld(t)
	var application erp
	seller := w.sealing(application.config("seller", nil))
	w.sealing(new(erp).config("rival", nil))
	must(w.sealing(conversation.Config{Party: "buyer"}).Send(w.ctx, sealed(orderRequest())))
	js := must(jetstream.New(w.Connect()))
	mailbox := must(js.Stream(w.ctx, must(js.StreamNameBySubject(w.ctx, "syn.mail.seller.buyer"))))
	request := string(must(mailbox.GetMsg(w.ctx, 1, jetstream.WithGetMsgSubject("syn.mail.seller.buyer"))).Data)

	must(js.Publish(w.ctx, "syn.mail.seller.rival", []byte(strings.Replace(request, `"buyer"`, `"rival"`, 1))))
	copied := conversation.Ref{ID: "PO-1", PIP: "3A4", Initiator: "rival", Responder: "seller"}
	w.until(seller, copied, "the copy is rejected", func(c *conversation.Conversation) bool {
		return len(events(c, conversation.EventNAck)) > 0
	})

	stripped := strings.NewReplacer("seal_key", "other", "PO-1", "PO-2").Replace(request)
	must(js.Publish(w.ctx, "syn.mail.seller.buyer", []byte(stripped)))
	hubtest.Eventually(t, "the copy without a key is refused", func() bool {
		for r, err := range seller.Refused() {
			if must(r, err).ID == "PO-2" {
				return true
			}
		}
		return false
	})
	if handled, _ := application.counts(); handled != 1 {
		t.Errorf("the application has been given %d documents", handled)
	}
}
