package conversation_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/pip"
)

func padded(size int) []byte {
	return fmt.Appendf(nil, `{"pad": "%s"}`, strings.Repeat("x", size-len(`{"pad": ""}`)))
}

func TestDocumentsTravelByteForByteOnBothSidesOfTheInlineLimit(t *testing.T) {
	slow(t, "it sends megabytes")
	w := newWorld(t)
	w.open(conversation.Config{Party: "seller", Handle: func(_ context.Context, doc *conversation.Received) ([]byte, error) {
		return bytes.ReplaceAll(doc.Body, []byte("x"), []byte("y")), nil
	}})
	buyer := w.buyer()
	for _, size := range []int{protocol.InlineBytes, protocol.InlineBytes + 1, 3 << 20} {
		r := orderRequest()
		r.ID, r.Document = fmt.Sprint(size), padded(size)
		got := must(must(buyer.Send(w.ctx, r)).Agreed(w.ctx))
		if !bytes.Equal(got, bytes.ReplaceAll(r.Document, []byte("x"), []byte("y"))) {
			t.Errorf("a request of %d bytes got a response of %d other bytes", size, len(got))
		}
	}
}

func TestAConversationRunsOnThreeServers(t *testing.T) {
	slow(t, "a cluster takes seconds to elect its leaders")
	t.Parallel()
	w, app := world{hubtest.Cluster(t), t, hubtest.Context(t)}, new(erp)
	w.StartService()
	seller, buyer := w.open(app.config("seller", nil)), w.buyer()
	w.ends(must(buyer.Send(w.ctx, orderRequest())).Ref, success, buyer, seller)
	app.want(t, 1, 1)
}

func TestAParkedRequestIsAnsweredAfterARestart(t *testing.T) {
	slow(t, "it starts several managers, one after another")
	w, app := newWorld(t), new(erp)
	later := app.config("seller", func(*conversation.Received) error { return conversation.ErrLater })
	seller, buyer := w.open(later), w.buyer()
	ref := must(buyer.Start(w.ctx, orderRequest()))
	w.until(seller, ref, "it is parked", func(c *conversation.Conversation) bool { return len(events(c, conversation.EventDecision)) > 0 })
	w.close(seller)

	seller = w.open(later)
	digest := must(seller.Get(ref)).Request.Digest
	if err := seller.Respond(w.ctx, ref, digest, []byte("yes")); len(as[*pip.InvalidError](t, err).Findings) == 0 {
		t.Error("an invalid response has no finding")
	}
	must(0, seller.Respond(w.ctx, ref, digest, confirmation))
	if err := seller.Reject(w.ctx, ref, digest, "on second thoughts"); as[*agreement.Refusal](t, err).Code != agreement.CodeConflict {
		t.Errorf("a second decision gave %v", err)
	}
	must(buyer.Wait(w.ctx, ref))
	w.ends(ref, success, buyer, seller)
	app.want(t, 1, 1)
}

func TestARejectedRequestIsCorrected(t *testing.T) {
	w, app := newWorld(t), new(erp)
	seller := w.open(app.config("seller", func(doc *conversation.Received) error {
		if bytes.Contains(doc.Body, []byte("unobtainium")) {
			return conversation.Reject("no such item")
		}
		return nil
	}))
	buyer, r := w.buyer(), orderRequest()
	r.Document, r.AwaitCorrection = []byte(`{"item": "unobtainium"}`), true
	_, err := buyer.Send(w.ctx, r)
	if c := as[*conversation.PendingError](t, err).Conversation; c.Rejection != "no such item" {
		t.Fatalf("the buyer has %+v", c)
	}
	w.ends(must(buyer.Send(w.ctx, orderRequest())).Ref, success, buyer, seller)
	app.want(t, 2, 1)
	if app.agreed[0] != string(order) {
		t.Errorf("%s was agreed", app.agreed[0])
	}
}

func TestAManagerWithoutAHandlerNeverAccepts(t *testing.T) {
	slow(t, "it waits for time limits on the wall clock")
	w := newWorld(t)
	seller, buyer, r := w.open(conversation.Config{Party: "seller"}), w.buyer(), invoiceRequest()
	r.TimeToAck = shortAck
	c := must(buyer.Send(w.ctx, r))
	if theirs := must(seller.Wait(w.ctx, c.Ref)); c.State != failure || theirs.State != failure || len(events(theirs, conversation.EventAck)) > 0 {
		t.Errorf("the buyer has %s, and the seller %+v", c.State, theirs)
	}
}

func TestThePartysHandlerJudgesAResponseThatAnotherProcessAskedFor(t *testing.T) {
	w, app := newWorld(t), new(erp)
	w.open(new(erp).config("seller", nil))
	w.open(app.config("buyer", func(*conversation.Received) error { return conversation.Reject("too dear") }))
	c := must(w.buyer().Send(w.ctx, orderRequest()))
	if c.State != failure || !strings.Contains(c.Reason, "too dear") || must(c.Agreed(w.ctx)) != nil {
		t.Errorf("the buyer has %+v", c)
	}
	app.want(t, 1, 0)
}

func TestASlowHandlerBlocksNothingAndAFailureCancelsIt(t *testing.T) {
	w := newWorld(t)
	began, cancelled := make(chan struct{}), make(chan struct{})
	w.open(conversation.Config{Party: "seller", Handle: func(ctx context.Context, doc *conversation.Received) ([]byte, error) {
		if doc.ID == "slow" {
			close(began)
			<-ctx.Done()
			close(cancelled)
		}
		return confirmation, ctx.Err()
	}})
	buyer, slow := w.buyer(), orderRequest()
	slow.ID = "slow"
	ref := must(buyer.Start(w.ctx, slow))
	hubtest.Receive(t, "the slow handler", began)
	if c := must(buyer.Send(w.ctx, orderRequest())); !c.Succeeded() {
		t.Errorf("the other order failed: %s", c.Reason)
	}
	client := must(agreement.NewClient(w.Connect(), "buyer"))
	defer client.Close()
	must(client.Agree(w.ctx, agreement.Outcome{
		ID: ref.ID, Scope: "pip/3A4/buyer/full/communication", Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Failure,
	}))
	hubtest.Receive(t, "the handler's cancellation", cancelled)
}

func TestALookAlikeResultMovesNothing(t *testing.T) {
	w := newWorld(t)
	buyer := w.buyer()
	ref := must(buyer.Start(w.ctx, invoiceRequest()))
	for sender, scope := range map[agreement.Party]string{"stranger": "pip/3C3/buyer/full/application", "seller": "pip/3C3/buyer/communication/communication"} {
		client := must(agreement.NewClient(w.Connect(), sender))
		defer client.Close()
		must(client.Agree(w.ctx, agreement.Outcome{ID: ref.ID, Scope: scope, Parties: []agreement.Party{"buyer", sender}, Outcome: agreement.Failure}))
	}
	w.open(new(erp).config("seller", nil))
	if c := must(buyer.Wait(w.ctx, ref)); !c.Succeeded() {
		t.Errorf("the conversation failed: %s", c.Reason)
	}
}

func TestBadMailIsKeptAndBlocksNothing(t *testing.T) {
	w := newWorld(t)
	seller := w.open(new(erp).config("seller", nil))
	must(w.Connect().Request("syn.mail.seller.buyer", []byte(`<Order/>`), hubtest.Timeout))
	w.ends(must(w.buyer().Send(w.ctx, orderRequest())).Ref, success, seller)
	var refusals []agreement.Refusal
	for r, err := range seller.Refused() {
		refusals = append(refusals, *must(r, err))
	}
	if len(refusals) != 1 || refusals[0].Code != agreement.CodeMalformed || refusals[0].Party != "buyer" {
		t.Errorf("the refusals are %+v", refusals)
	}
}

func TestErrorsInARequestSendNothing(t *testing.T) {
	w := newWorld(t)
	buyer := w.buyer()
	for want, spoil := range map[string]func(*conversation.Request){
		"id is required":      func(r *conversation.Request) { r.ID = " " },
		"with itself":         func(r *conversation.Request) { r.To = "Buyer" },
		"unknown PIP":         func(r *conversation.Request) { r.PIP = "9Z9" },
		"unknown sync mode":   func(r *conversation.Request) { r.Sync = "half" },
		"unknown rule set":    func(r *conversation.Request) { r.Rules = []pip.RuleSet{"pepol"} },
		"time to acknowledge": func(r *conversation.Request) { r.TimeToAck = -1 },
		"invalid document":    func(r *conversation.Request) { r.Document = []byte("an order") },
		"name no listeners":   func(r *conversation.Request) { r.Sync, r.Notify = conversation.None, []agreement.Party{"shipper"} },
	} {
		r := orderRequest()
		spoil(&r)
		if _, err := buyer.Send(w.ctx, r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	for c, err := range buyer.Open() {
		t.Errorf("%s was started", must(c, err).Ref)
	}
}

func TestOpeningWithoutAServiceSaysSo(t *testing.T) {
	slow(t, "Open retries for four seconds")
	t.Parallel()
	_, err := conversation.Open(hubtest.Context(t), hubtest.Broker(t).Connect(), conversation.Config{Party: "buyer"})
	if !errors.Is(err, agreement.ErrNoService) {
		t.Errorf("got %v", err)
	}
}

func TestAnUnrelatedSenderNeverAcceptsInPlaceOfTheHandler(t *testing.T) {
	slow(t, "it starts several managers, one after another")
	w, app := newWorld(t), new(erp)
	unrelated := w.buyer()
	ref := must(unrelated.Start(w.ctx, orderRequest()))
	buyer := w.open(app.config("buyer", func(*conversation.Received) error { return conversation.Reject("too dear") }))
	w.open(new(erp).config("seller", nil))
	w.ends(ref, failure, buyer)
	app.want(t, 1, 0)
}

func TestAWaitingSenderAcknowledgesForAHandlerThatIsDownAndAcceptsNothing(t *testing.T) {
	slow(t, "it starts several managers, one after another")
	w, app := newWorld(t), new(erp)
	handler := w.open(app.config("buyer", nil))
	ref := must(handler.Start(w.ctx, orderRequest()))
	w.close(handler)
	sender, ended := w.buyer(), make(chan *conversation.Conversation, 1)
	go func() { c, _ := sender.Wait(w.ctx, ref); ended <- c }()
	w.open(new(erp).config("seller", nil))
	w.until(sender, ref, "only the handler is missing", func(c *conversation.Conversation) bool { return strings.HasPrefix(c.Awaiting, "the handler") })

	w.open(app.config("buyer", func(*conversation.Received) error { return conversation.Reject("too dear") }))
	if c := hubtest.Receive(t, "the end", ended); c.State != failure || !strings.Contains(c.Reason, "too dear") {
		t.Errorf("the buyer has %+v", c)
	}
}

func TestInvalidContentAfterASuccessIsReportedToBothSidesOnce(t *testing.T) {
	slow(t, "it runs several conversations, one after another")
	w := newWorld(t)
	rejecting := func(*conversation.Received) error { return conversation.Reject("the sum is wrong") }
	seller, buyer := w.open(new(erp).config("seller", rejecting)), w.open(new(erp).config("buyer", rejecting))
	// Two PIPs with one id, and a buyer that rejects the notifications too.
	for _, code := range []pip.Code{"3C3", "3B2"} {
		ref := must(buyer.Send(w.ctx, conversation.Request{ID: "X-1", To: "seller", PIP: code, Document: order, Sync: conversation.Communication})).Ref
		for _, m := range []*conversation.Manager{buyer, seller} {
			if c := w.until(m, ref, "the report", func(c *conversation.Conversation) bool { return c.Reported != "" }); !c.Succeeded() || c.Reported != "the sum is wrong" {
				t.Errorf("got %+v", c)
			}
		}
	}
	notifications := func() (n int) {
		for c, err := range buyer.Ended(0) {
			if must(c, err).PIP == "0A1" && c.EndTaken && strings.Contains(string(must(c.Agreed(w.ctx))), `"reason":"the sum is wrong"`) {
				n++
			}
		}
		return n
	}
	hubtest.Eventually(t, "both notifications are handed over", func() bool { return notifications() == 2 })
	for c, err := range buyer.Open() {
		t.Errorf("%s was started", must(c, err).Ref)
	}
}

func TestOnlyAFailureIsTriedAgain(t *testing.T) {
	w := newWorld(t)
	buyer, retry := w.buyer(), orderRequest()
	retry.ID, retry.RetryOf = "PO-2", "PO-1"
	refused := func(want string) {
		t.Helper()
		if _, err := buyer.Start(w.ctx, retry); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	refused("no such conversation")
	ref := must(buyer.Start(w.ctx, orderRequest()))
	refused("may still succeed")
	w.open(new(erp).config("seller", nil))
	must(buyer.Wait(w.ctx, ref))
	refused("has succeeded")
}

func TestOneFailureHasOneRetryAtATime(t *testing.T) {
	slow(t, "it runs several conversations, one after another")
	w := newWorld(t)
	config := new(erp).config("seller", func(doc *conversation.Received) error {
		if strings.HasPrefix(doc.ID, "bad") {
			return conversation.Refuse("not today")
		}
		return conversation.ErrLater
	})
	buyer, seller := w.buyer(), w.open(config)
	retry := func(id, of string) conversation.Request {
		r := orderRequest()
		r.ID, r.RetryOf = id, of
		return r
	}
	refused := func(want string) {
		t.Helper()
		for _, of := range []string{"bad-1", "bad-2"} {
			_, err := buyer.Start(w.ctx, retry("second", of))
			if r := as[*agreement.Refusal](t, err); r.Code != agreement.CodeConflict || !strings.Contains(r.Message, want) {
				t.Errorf("a retry of %s gave %v, want %q", of, err, want)
			}
		}
	}
	first := must(buyer.Send(w.ctx, retry("bad-1", ""))).Ref
	must(buyer.Send(w.ctx, retry("bad-2", "bad-1")))
	ref := must(buyer.Start(w.ctx, retry("good", "bad-1")))
	refused("as good, which may still succeed")
	c := w.until(seller, ref, "it is parked", func(c *conversation.Conversation) bool { return len(events(c, conversation.EventDecision)) > 0 })
	must(0, seller.Respond(w.ctx, ref, c.Request.Digest, confirmation))
	must(buyer.Send(w.ctx, retry("good", "bad-1")))
	refused("as good, which has succeeded")
	for _, m := range []*conversation.Manager{buyer, seller} {
		if c := must(m.Get(first)); c.RetriedAs != "good" {
			t.Errorf("the counterpart of %s has it retried as %q", c.With, c.RetriedAs)
		}
	}
}

func TestAFaultingHandlerDoesNotWithholdWhatIsAgreed(t *testing.T) {
	slow(t, "it waits for time limits on the wall clock")
	w, app, r := newWorld(t), new(erp), invoiceRequest()
	seller := w.open(app.config("seller", func(*conversation.Received) error { return errors.New("the ERP is down") }))
	r.Sync, r.TimeToValidate = conversation.Communication, 200*time.Millisecond
	ref := must(w.buyer().Send(w.ctx, r)).Ref
	w.ends(ref, success, seller)
	c := must(seller.Get(ref))
	decisions := events(c, conversation.EventDecision)
	if _, agreed := app.counts(); agreed != 1 || c.Reported != "" || len(decisions) != 1 || decisions[0].Value != "undecided" {
		t.Errorf("%d documents were handed over, and the seller has %+v", agreed, c)
	}
}
