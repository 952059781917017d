package conversation_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/pip"
)

// These are failures that users of other tools have met. The transcripts in internal/exchange/protocol fix their exact timing.

const (
	success = agreement.StateSuccess
	failure = agreement.StateFailure
	// shortAck is for stories that fail whenever the Ack comes.
	shortAck = 50 * time.Millisecond
	// resendAck is for stories in which a resend must be answered in time, even on a slow machine.
	resendAck = 2 * time.Second
)

func TestALostAckGivesSuccessAndOneDelivery(t *testing.T) {
	slow(t, "it waits two seconds for a resend")
	w, app := newWorld(t), new(erp)
	config := app.config("seller", nil)
	config.Disturb = losing(conversation.EventAck, 1)
	seller, buyer, r := w.open(config), w.buyer(), invoiceRequest()
	r.TimeToAck = resendAck
	c := must(buyer.Send(w.ctx, r))
	w.ends(c.Ref, success, buyer, seller)
	if sends := len(events(c, conversation.EventRequest)); sends < 2 {
		t.Errorf("%d sends, want a resend", sends)
	}
	app.want(t, 1, 1)
}

func TestLosingEveryAckFailsBothSidesWithNoDelivery(t *testing.T) {
	slow(t, "it waits for time limits on the wall clock")
	w, app := newWorld(t), new(erp)
	config := app.config("seller", nil)
	config.Disturb = losing(conversation.EventAck, math.MaxInt)
	seller, buyer, r := w.open(config), w.buyer(), invoiceRequest()
	r.TimeToAck = shortAck
	w.ends(must(buyer.Send(w.ctx, r)).Ref, failure, buyer, seller)
	app.want(t, 0, 0)
}

func TestAnAckThatRacesTheLastTimerGivesOneEnd(t *testing.T) {
	slow(t, "it runs a thousand conversations")
	const conversations, atOnce = 1000, 25
	w, app := newWorld(t), new(erp)
	config := app.config("seller", nil)
	config.Disturb = func(e conversation.Envelope) int { return e.Attempt / 4 } // only the last attempt is acknowledged
	seller, buyer := w.open(config), w.buyer()
	var next, succeeded atomic.Int64
	var senders sync.WaitGroup
	for range atOnce {
		senders.Go(func() {
			// Each sender homes in on the time at which the Ack and the timer tie.
			for ack := 20 * time.Millisecond; ; {
				n := next.Add(1)
				if n > conversations {
					return
				}
				r := invoiceRequest()
				r.ID, r.TimeToAck = fmt.Sprint("INV-", n), ack
				c := must(buyer.Send(w.ctx, r))
				theirs := must(seller.Wait(w.ctx, c.Ref))
				if outcomes := events(c, conversation.EventOutcome); theirs.State != c.State || len(outcomes) != 2 {
					t.Errorf("%s: the buyer has %s after the outcomes %v, and the seller %s", c.ID, c.State, outcomes, theirs.State)
				}
				ack = ack * 5 / 4
				if c.Succeeded() {
					succeeded.Add(1)
					ack = max(ack*3/5, time.Millisecond)
				}
			}
		})
	}
	senders.Wait()
	t.Logf("the Ack won %d of %d times", succeeded.Load(), conversations)
	hubtest.Eventually(t, "each success is delivered", func() bool { _, agreed := app.counts(); return agreed >= int(succeeded.Load()) })
	app.want(t, int(succeeded.Load()), int(succeeded.Load()))
}

func TestAnAckOfTheFirstAttemptCountsDuringALaterOne(t *testing.T) {
	slow(t, "it waits two seconds for a resend")
	w, app := newWorld(t), new(erp)
	release := make(chan struct{})
	config := app.config("seller", nil)
	config.Disturb = func(e conversation.Envelope) int {
		<-release
		return 1 / e.Attempt
	}
	seller, buyer, r := w.open(config), w.buyer(), invoiceRequest()
	r.TimeToAck = resendAck
	ref := must(buyer.Start(w.ctx, r))
	w.until(buyer, ref, "the buyer resends", func(c *conversation.Conversation) bool { return len(events(c, conversation.EventRequest)) > 1 })
	close(release)
	if acks := events(must(buyer.Wait(w.ctx, ref)), conversation.EventAck); len(acks) != 1 || acks[0].Attempt != 1 {
		t.Errorf("the Acks are %v, want that of attempt 1", acks)
	}
	w.ends(ref, success, buyer, seller)
}

func TestARejectedOrderIsRejectedAgainAndOneQueryShowsWhy(t *testing.T) {
	slow(t, "it runs several conversations, one after another")
	w, app := newWorld(t), new(erp)
	config := app.config("seller", nil)
	config.Admit = func(_ context.Context, doc *conversation.Received) error {
		if doc.RetryOf == "" {
			return conversation.Reject("no such item")
		}
		return nil
	}
	seller, buyer := w.open(config), w.buyer()
	w.ends(must(buyer.Send(w.ctx, orderRequest())).Ref, failure, buyer, seller)

	found := must(must(conversation.Read(w.ctx, w.Connect(), conversation.Config{Party: "buyer"})).Find("PO-1"))
	nacks := events(found[0], conversation.EventNAck)
	if len(nacks) != 4 || nacks[3].Reason != "no such item" || !bytes.Equal(must(found[0].Document(w.ctx, pip.Request)), order) {
		t.Errorf("want the document and four reasons, got %+v", found[0])
	}
	retry := orderRequest()
	retry.ID, retry.RetryOf = "PO-1b", "PO-1"
	if c := must(seller.Wait(w.ctx, must(buyer.Send(w.ctx, retry)).Ref)); c.RetryOf != "PO-1" || !c.Succeeded() {
		t.Errorf("the retry is %+v", c)
	}
}

func TestALostNAckIsNeverFollowedByAnAck(t *testing.T) {
	slow(t, "it waits two seconds for a resend")
	w, app := newWorld(t), new(erp)
	var asked atomic.Int64
	config := app.config("seller", nil)
	config.Disturb = losing(conversation.EventNAck, 1)
	config.Admit = func(context.Context, *conversation.Received) error {
		if asked.Add(1) == 1 {
			return conversation.Reject("no such item")
		}
		return nil
	}
	seller, buyer, r := w.open(config), w.buyer(), orderRequest()
	r.TimeToAck = resendAck
	c := must(buyer.Send(w.ctx, r))
	w.ends(c.Ref, failure, buyer, seller)
	if len(events(c, conversation.EventAck)) > 0 || len(events(c, conversation.EventNAck)) == 0 {
		t.Errorf("the timeline is %v", c.Timeline)
	}
}

func TestAPassingFaultIsNoVerdict(t *testing.T) {
	slow(t, "it waits for retries")
	w, app := newWorld(t), new(erp)
	var handles, ends atomic.Int64
	config := app.config("seller", func(*conversation.Received) error {
		switch handles.Add(1) {
		case 1:
			return errors.New("the ERP is away")
		case 2:
			panic("the ERP has crashed")
		}
		return nil
	})
	deliver := config.Ended
	config.Ended = func(ctx context.Context, c *conversation.Conversation) error {
		if ends.Add(1) == 1 {
			return errors.New("the disk is full")
		}
		return deliver(ctx, c)
	}
	seller, buyer := w.open(config), w.buyer()
	w.ends(must(buyer.Send(w.ctx, orderRequest())).Ref, success, buyer, seller)
	app.want(t, 3, 1)
}

func TestARestartedReceiverGivesTheSameAckAndNoSecondDelivery(t *testing.T) {
	slow(t, "it waits two seconds for a resend")
	w, app := newWorld(t), new(erp)
	config := app.config("seller", nil)
	config.Disturb = losing(conversation.EventAck, math.MaxInt)
	seller, buyer, r := w.open(config), w.buyer(), invoiceRequest()
	// Only in this mode is the document delivered before the Ack arrives. The resend comes long after the broker's duplicate window.
	r.Sync, r.TimeToAck = conversation.None, resendAck
	ref := must(buyer.Start(w.ctx, r))
	w.ends(ref, success, seller)
	w.close(seller)

	w.open(app.config("seller", nil))
	if c := must(buyer.Wait(w.ctx, ref)); !c.Succeeded() {
		t.Errorf("the buyer failed: %s", c.Reason)
	}
	app.want(t, 1, 1)
}

func TestARepeatedSendJoinsAndAnotherDocumentConflicts(t *testing.T) {
	slow(t, "it starts several managers, one after another")
	w, app := newWorld(t), new(erp)
	seller, buyer, r := w.open(app.config("seller", nil)), w.buyer(), orderRequest()
	first, again := must(buyer.Send(w.ctx, r)), must(w.buyer().Send(w.ctx, r))
	if !bytes.Equal(first.Result.Bytes(), again.Result.Bytes()) || !bytes.Equal(must(again.Agreed(w.ctx)), confirmation) {
		t.Errorf("the repeat got %s, and the first %s", again.Result.Bytes(), first.Result.Bytes())
	}
	r.Document = []byte(`{"item": "gasket"}`)
	if _, err := buyer.Send(w.ctx, r); as[*agreement.Refusal](t, err).Code != agreement.CodeConflict {
		t.Errorf("another document gave %v", err)
	}
	w.ends(first.Ref, success, seller)
	app.want(t, 1, 1)
}

func TestAReturningReceiverDoesNothingWithAStaleOrder(t *testing.T) {
	slow(t, "it waits for time limits on the wall clock")
	w, app := newWorld(t), new(erp)
	buyer, r := w.buyer(), orderRequest()
	r.TimeToAck = 4 * shortAck
	ref := must(buyer.Start(w.ctx, r))
	w.close(buyer)
	c := must(w.buyer().Wait(w.ctx, ref))
	if sends := len(events(c, conversation.EventRequest)); sends != 4 || c.State != failure {
		t.Errorf("%s after %d sends, want failure after 4", c.State, sends)
	}
	hubtest.AwaitResultMail(t, w.URL(), "seller")

	seller := w.open(app.config("seller", nil))
	w.ends(ref, failure, seller)
	app.want(t, 0, 0)
	if theirs := must(seller.Get(ref)); len(events(theirs, conversation.EventRequest)) != 4 || len(events(theirs, conversation.EventAck)) != 0 {
		t.Errorf("the seller's timeline is %v, want four requests and no Ack", theirs.Timeline)
	}
}

func TestARequestIsNotProcessedAfterItsFailure(t *testing.T) {
	slow(t, "it waits for time limits on the wall clock")
	w, app := newWorld(t), new(erp)
	seller, release := w.open(app.config("seller", nil)), make(chan struct{})
	buyer := w.open(conversation.Config{Party: "buyer", Disturb: func(conversation.Envelope) int {
		<-release
		return 1
	}})
	r := orderRequest()
	r.TimeToAck = time.Millisecond // the delivery's own bound ends it
	ref := must(buyer.Send(w.ctx, r)).Ref
	w.ends(ref, failure, seller)
	close(release)

	// The lane keeps its order, so the seller has read the late request once it has answered this one.
	w.ends(must(buyer.Send(w.ctx, invoiceRequest())).Ref, success, seller)
	app.want(t, 1, 1)
	if c := must(seller.Get(ref)); c.Request.Digest != "" || !strings.Contains(c.Reason, "could not be delivered") {
		t.Errorf("the seller has %+v", c)
	}
}

func TestAStoredRejectionOutlastsAValidatorThatWouldAccept(t *testing.T) {
	slow(t, "it waits for a standby to take over")
	w, app := newWorld(t), new(erp)
	link := w.Link()
	cut := link.At(hubtest.Cut, func(m hubtest.Message) bool {
		return hubtest.Publishing("outcome.seller")(m) && bytes.Contains(m.Data, []byte(`"failure"`))
	})
	config := app.config("seller", func(*conversation.Received) error { return conversation.Reject("the sum is wrong") })
	config.Logger = hubtest.Logger(t)
	killed := must(conversation.Open(w.ctx, link.Connect(), config))
	defer w.close(killed)
	buyer := w.buyer()
	ref := must(buyer.Start(w.ctx, invoiceRequest()))
	hubtest.Receive(t, "the seller's death between its verdict and its outcome", cut)

	seller := w.open(app.config("seller", nil))
	if c := must(buyer.Wait(w.ctx, ref)); !strings.Contains(c.Reason, "the sum is wrong") || !c.Overruled {
		t.Errorf("the buyer has %+v", c)
	}
	w.ends(ref, failure, seller)
	app.want(t, 1, 0)
}

func TestAConversationKeepsTheLimitsThatItBeganWith(t *testing.T) {
	slow(t, "it starts several managers, one after another")
	w, app := newWorld(t), new(erp)
	buyer, r := w.buyer(), orderRequest()
	r.TimeToAck = 7 * time.Hour
	ref := must(buyer.Start(w.ctx, r))
	w.close(buyer)

	r.TimeToAck, r.TimeToPerform = time.Millisecond, time.Millisecond
	buyer = w.buyer()
	must(buyer.Start(w.ctx, r))
	seller := w.open(app.config("seller", nil))
	for _, m := range []*conversation.Manager{buyer, seller} {
		if c := must(m.Wait(w.ctx, ref)); !c.Succeeded() || c.Limits.TimeToAck != 7*time.Hour || c.Limits.TimeToPerform != 24*time.Hour {
			t.Errorf("%s with the limits %+v", c.State, c.Limits)
		}
	}
}
