package agreement_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// These are failures that users of other tools have reported, retold for this one.
// A service is killed by cutting its link first, so that it cannot shut down cleanly.

func startKillable(hub *hubtest.Hub) (link *hubtest.Link, kill func()) {
	link = hub.Link()
	stop := hub.StartServiceOn(link.Connect())
	return link, func() { link.Cut(); stop() }
}

// Seata 4628
func TestSuccessAfterTheDeadlineIsStoredAndGetsFailure(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t)
	first := join(t, hub.Connect(), "buyer").agree(within(50*time.Millisecond, success("PO-1")), agreement.Timeout)
	seller := join(t, hub.Connect(), "seller")
	sameBytes(t, first, seller.await(seller.submit(success("PO-1")), agreement.Timeout))
	if status := must(seller.Status(seller.ctx, "PO-1"))[0]; status.Late["seller"].Outcome != agreement.Success {
		t.Errorf("not recorded as late: %+v", status)
	}
}

// Seata 279
func TestServiceKilledBetweenCommitAndAnnouncementLosesNoResult(t *testing.T) {
	slow(t, "it waits for look-ups, in place of the live results that are lost")
	t.Parallel()
	hub := hubtest.Broker(t)
	link, kill := startKillable(hub)
	buyer, seller := join(t, hub.Connect(), "buyer"), join(t, hub.Connect(), "seller")
	submitted := buyer.submit(notifying("shipper", success("PO-1")))
	cut := link.At(hubtest.Cut, func(m hubtest.Message) bool { return strings.HasPrefix(m.Subject, "syn.result.") })
	waited := make(chan agreement.Result)
	go func() { waited <- seller.agree(success("PO-1"), agreement.Agreed) }()
	hubtest.Receive(t, "the announcement", cut)
	kill()

	hub.StartService()
	sameBytes(t, <-waited, buyer.await(submitted, agreement.Agreed), seller.agree(success("PO-1"), agreement.Agreed),
		join(t, hub.Connect(), "shipper").feed(0, 1)[0].Result)
}

// Narayana 1530
func TestWhenAnOutcomeWasStoredDecidesAndNotWhenItIsRead(t *testing.T) {
	slow(t, "it waits for a deadline on the wall clock")
	t.Parallel()
	hub := hubtest.Broker(t)
	_, kill := startKillable(hub)
	buyer, seller := join(t, hub.Connect(), "buyer"), join(t, hub.Connect(), "seller")
	buyer.submit(within(2*time.Second, success("in time")))
	deadline := buyer.deadline(buyer.submit(within(2*time.Second, success("too late"))))
	kill()
	inTime := seller.submit(success("in time"))
	pass(deadline)
	tooLate := seller.submit(success("too late"))

	hub.StartService()
	seller.await(inTime, agreement.Agreed)
	seller.await(tooLate, agreement.Timeout)
}

// Spring Integration 3334
func TestDeadlineOutlastsARestartWithNoFurtherTraffic(t *testing.T) {
	slow(t, "it waits for a deadline on the wall clock")
	t.Parallel()
	hub := hubtest.Broker(t)
	_, kill := startKillable(hub)
	buyer := join(t, hub.Connect(), "buyer")
	deadline := buyer.deadline(buyer.submit(within(time.Second, notifying("shipper", success("PO-1")))))
	buyer.Close()
	kill()
	hub.StopNode(0)
	hub.StartNode(0)

	// Only listening, since a query would make the service look at its clock.
	nc := hub.Connect()
	live := must(nc.SubscribeSync("syn.result.buyer"))
	must(0, nc.Flush())
	hub.StartService()
	result := must(agreement.ParseResult(must(live.NextMsg(hubtest.Timeout)).Data))
	if result.Reason != agreement.Timeout || !result.DecidedAt.Equal(deadline) {
		t.Errorf("got %s, want a timeout at %v", result.Bytes(), deadline)
	}
	sameBytes(t, result, join(t, nc, "shipper").feed(0, 1)[0].Result)
}

// Spring Integration 3576
func TestTwoServicesAndSimultaneousOutcomesLoseNoAgreement(t *testing.T) {
	slow(t, "it stores thousands of outcomes")
	t.Parallel()
	for name, lease := range map[string]hubtest.Fault{"one stands by": hubtest.Pass, "both think that they lead": hubtest.Drop} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hub := hubtest.Start(t)
			link := hub.Link()
			link.Filter(func(m hubtest.Message) hubtest.Fault {
				if strings.HasSuffix(m.Subject, ".members") {
					return lease
				}
				return hubtest.Pass
			})
			hub.StartServiceOn(link.Connect())
			buyer, seller := join(t, hub.Connect(), "buyer"), join(t, hub.Connect(), "seller")
			var calls sync.WaitGroup
			results := make([][2]agreement.Result, 1000)
			for id := range results {
				for i, p := range []party{buyer, seller} {
					calls.Go(func() { results[id][i] = p.agree(within(30*time.Second, success(fmt.Sprint(id))), agreement.Agreed) })
				}
			}
			calls.Wait()
			for _, pair := range results {
				sameBytes(t, pair[0], pair[1])
			}
			buyer.agree(failure("last"), agreement.Refused)
			if id := buyer.feed(1000, 1)[0].Result.ID; id != "last" {
				t.Errorf("%s is in the feed twice", id)
			}
		})
	}
}

// Camel 6830
func TestServiceFrozenBeforeItsCommitAddsNoSecondResult(t *testing.T) {
	slow(t, "it waits for a standby to take over")
	t.Parallel()
	hub := hubtest.Broker(t)
	link, nc := hub.Link(), hub.Connect()
	stale := link.Connect()
	stopStale := hub.StartServiceOn(stale)
	stopSuccessor := hub.StartService()
	received := make(chan *nats.Msg, 99)
	must(nc.ChanSubscribe("syn.result.*", received))
	buyer, seller := join(t, nc, "buyer"), join(t, nc, "seller")

	buyer.deadline(buyer.submit(success("PO-1")))
	frozen := link.At(hubtest.Freeze, hubtest.Publishing(".journal"))
	submitted := seller.submit(success("PO-1"))
	hubtest.Receive(t, "the commit to freeze", frozen)
	buyer.submit(success("PO-2")) // so that the two commits differ
	result := seller.await(submitted, agreement.Agreed)

	recommitted := link.At(hubtest.Pass, func(m hubtest.Message) bool { return !m.Inbound && strings.Contains(string(m.Data), `"id":"PO-2"`) })
	link.Heal()
	stopSuccessor()
	hubtest.Eventually(t, "the thawed service works again", func() bool {
		seller.agree(success("PO-2"), agreement.Agreed)
		select {
		case <-recommitted:
			return true
		default:
			return false
		}
	})
	stopStale()
	hub.StartService()
	must(0, stale.Flush())
	must(0, nc.Flush())

	announcements := 0
	for len(received) > 0 {
		if r := must(agreement.ParseResult((<-received).Data)); r.ID == "PO-1" {
			announcements++
			sameBytes(t, result, r)
		}
	}
	if feed := buyer.feed(0, 2); announcements < 2 || feed[0].Result.ID != "PO-1" || feed[1].Result.ID != "PO-2" {
		t.Errorf("%d announcements, and the feed has %s and %s", announcements, feed[0].Result.ID, feed[1].Result.ID)
	}
}

// MicroProfile LRA 302
func TestPartyCutOffPastTheDeadlineStaysInDoubtAndThenLearnsOfSuccess(t *testing.T) {
	slow(t, "it waits for a deadline on the wall clock")
	t.Parallel()
	hub := hubtest.Start(t)
	link := hub.Link()
	buyer, seller := join(t, hub.Connect(), "buyer"), join(t, link.Connect(), "seller")
	submitted := seller.submit(within(2*time.Second, success("PO-1")))
	link.Cut()
	result := buyer.agree(success("PO-1"), agreement.Agreed)
	waited := make(chan agreement.Result, 1)
	go func() { waited <- seller.await(submitted, agreement.Agreed) }()

	longAfter, cancel := context.WithDeadline(seller.ctx, result.Deadline.Add(500*time.Millisecond))
	defer cancel()
	_, err := submitted.Wait(longAfter)
	as[*agreement.PendingError](t, err)
	link.Heal()
	sameBytes(t, result, <-waited)
}

// Oxalis 86. Keeping the buyer off the seller's subject is a matter of credentials.
func TestSenderIsTheSubjectsAndAListenerCannotSubmit(t *testing.T) {
	t.Parallel()
	nc := hubtest.Start(t).Connect()
	refusals := must(nc.SubscribeSync("syn.refused.*"))
	join(t, nc, "buyer").submit(notifying("shipper", success("PO-1")))
	for _, c := range []struct{ sender, extra, code string }{{"buyer", `, "party": "seller"`, "unknown-field"}, {"shipper", "", "not-a-party"}} {
		must(nc.Request("syn.outcome."+c.sender,
			[]byte(`{"id": "PO-1", "parties": ["buyer", "seller"], "outcome": "failure"`+c.extra+`}`), hubtest.Timeout))
		if msg := must(refusals.NextMsg(hubtest.Timeout)); msg.Subject != "syn.refused."+c.sender ||
			!strings.Contains(string(msg.Data), c.code) {
			t.Errorf("got %s on %s, want %s", msg.Data, msg.Subject, c.code)
		}
	}
	join(t, nc, "seller").agree(success("PO-1"), agreement.Agreed)
}

// nats.go 968
func TestFiveThousandWaitingAgreementsHoldUpNoOther(t *testing.T) {
	slow(t, "it stores thousands of outcomes")
	t.Parallel()
	hub := hubtest.Start(t)
	buyer, seller := join(t, hub.Connect(), "buyer"), join(t, hub.Connect(), "seller")
	waiting := make([]string, 5000)
	for i := range waiting {
		waiting[i] = string(must(within(24*time.Hour, success(fmt.Sprint(i))).MarshalJSON()))
	}
	must(hub.Connect().Request("syn.outcome.buyer", []byte("["+strings.Join(waiting, ",")+"]"), hubtest.Timeout))
	buyer.submit(success("one more"))
	seller.agree(success("one more"), agreement.Agreed)
	if last := must(buyer.Status(buyer.ctx, "4999")); len(last) != 1 || last[0].State != agreement.StateOpen {
		t.Errorf("the last of those that wait: %+v", last)
	}
}
