package syntest_test

import (
	"errors"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/syntest"
)

const day = 24 * time.Hour

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func success(id string) agreement.Outcome {
	return agreement.Outcome{ID: id, Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Success, Timeout: 7 * day}
}

func TestAnAgreementFailsAtItsDeadline(t *testing.T) {
	hub, ctx := syntest.NewHub(t), t.Context()
	buyer, seller := hub.Client("buyer"), hub.Client("seller")
	deadline := hub.Now().Add(7 * day)
	inTime, late := must(buyer.Submit(ctx, success("in-time"))), must(buyer.Submit(ctx, success("late")))
	hub.Skip(7*day - time.Minute)
	must(seller.Submit(ctx, success("in-time")))
	hub.Skip(30 * day)
	must(seller.Submit(ctx, success("late")))

	if r := must(inTime.Check(ctx)); r.Result != agreement.Success {
		t.Errorf("the agreement that was in time is a %s (%s)", r.Result, r.Reason)
	}
	if r := must(late.Check(ctx)); r.Result != agreement.Failure || r.DecidedAt.Sub(deadline).Abs() > time.Minute {
		t.Errorf("the late one is a %s at %v, want a failure at %v", r.Result, r.DecidedAt, deadline)
	}
}

func TestASkipLeavesOtherHubsAlone(t *testing.T) {
	skipped, other := syntest.NewHub(t), syntest.NewHub(t)
	submission := must(other.Client("buyer").Submit(t.Context(), success("PO-1")))
	skipped.Skip(30 * day)
	other.Skip(0)
	_, err := submission.Check(t.Context())
	if _, pending := errors.AsType[*agreement.PendingError](err); !pending || time.Until(other.Now()) > time.Minute {
		t.Errorf("the other hub's time is %v, and its agreement gives %v", other.Now(), err)
	}
}

func TestAPartyThatIsAwayReadsItsMailWithTheTimeOfArrival(t *testing.T) {
	hub := syntest.NewHub(t)
	hub.Skip(100 * day)
	sent := hub.Now()
	hub.Counterpart("buyer").Send("seller", "3C3", "INV-1", `{}`)
	hub.Skip(time.Hour)
	c := hub.Counterpart("seller").Conversation("3C3", "INV-1")
	if c.Began.Sub(sent).Abs() > time.Minute {
		t.Errorf("it began at %v, and was sent at %v", c.Began, sent)
	}
}

func TestACounterpartAcceptsASingleAction(t *testing.T) {
	hub := syntest.NewHub(t)
	buyer := hub.Counterpart("buyer").Answer("3C3", "")
	hub.Counterpart("seller").Send("buyer", "3C3", "INV-1", `{"total": 5}`)
	if document := must(buyer.Conversation("3C3", "INV-1").Agreed(t.Context())); string(document) != `{"total": 5}` {
		t.Errorf("the buyer has agreed on %s", document)
	}
}

func TestSkipUntilStopsWhenAnUnansweredOrderFails(t *testing.T) {
	hub := syntest.NewHub(t)
	hub.Counterpart("seller")
	buyer, began := hub.Manager(conversation.Config{Party: "buyer"}), hub.Now()
	ref := must(buyer.Start(t.Context(), conversation.Request{ID: "PO-1", To: "seller", PIP: "3A4", Document: []byte(`{}`)}))
	failed := hub.SkipUntil(func() bool { return must(buyer.Get(ref)).State == agreement.StateFailure })
	if took := hub.Now().Sub(began); !failed || (took-day).Abs() > time.Minute {
		t.Errorf("failed is %t after %v, want true after a day", failed, took)
	}
	if hub.SkipUntil(func() bool { return false }) {
		t.Error("SkipUntil reports true for a condition that never holds")
	}
}
