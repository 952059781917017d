package agreement_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestEveryoneGetsTheSameBytesLiveByLookUpAndFromTheFeed(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t)
	buyer, seller := join(t, hub.Connect(), "buyer"), join(t, hub.Connect(), "seller")
	o := notifying("shipper", success(`PO <&> "ü" \ 😀`))
	o.Reason = "line\n\u2028break"
	submitted := buyer.submit(o)
	live := seller.agree(o, agreement.Agreed)
	sameBytes(t, live, buyer.await(submitted, agreement.Agreed), join(t, hub.Connect(), "shipper").feed(0, 1)[0].Result)
	if live.Key != submitted.Key() || live.Outcomes["buyer"].Reason != o.Reason {
		t.Errorf("got %s", live.Bytes())
	}
}

func TestConcurrentCallsShareAMessage(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t)
	buyer := join(t, hub.Connect(), "buyer")
	var calls sync.WaitGroup
	for i := range 200 {
		calls.Go(func() {
			if id := fmt.Sprint(i); buyer.agree(failure(id), agreement.Refused).ID != id {
				t.Errorf("call %s got another's result", id)
			}
		})
	}
	calls.Wait()
	log := must(must(jetstream.New(hub.Connect())).Stream(buyer.ctx, "syn_hub_input"))
	if messages := log.CachedInfo().State.Msgs; messages > 100 {
		t.Errorf("200 calls took %d messages", messages)
	}
}

func TestWaitThatEndsIsPendingAndCanBeTakenUpAgain(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t)
	buyer := join(t, hub.Connect(), "buyer")
	submitted := buyer.submit(within(2*time.Hour, success("PO-1")))
	_, err := submitted.Check(buyer.ctx)
	status := as[*agreement.PendingError](t, err).Status
	if status == nil || status.Deadline.Sub(status.Outcomes["buyer"].At) != 2*time.Hour || !strings.Contains(err.Error(), "waiting for seller until") {
		t.Errorf("got %v", err)
	}

	ended, cancel := context.WithCancel(buyer.ctx)
	cancel()
	if _, err = submitted.Wait(ended); !errors.Is(as[*agreement.PendingError](t, err), context.Canceled) {
		t.Errorf("%v lacks its cause", err)
	}
	buyer.Close()
	if _, err = submitted.Wait(buyer.ctx); as[*agreement.PendingError](t, err).Key != submitted.Key() {
		t.Errorf("%v lacks its key", err)
	}

	result := join(t, hub.Connect(), "seller").agree(success("PO-1"), agreement.Agreed)
	sameBytes(t, result, join(t, hub.Connect(), "buyer").agree(success("PO-1"), agreement.Agreed))
}

func TestOutcomeThatIsNotKnownToBeStoredIsNeitherPendingNorRefused(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t)
	link := hub.Link()
	buyer := join(t, link.Connect(), "buyer")
	cut := link.At(hubtest.Cut, hubtest.Publishing("outcome.buyer"))
	ctx, cancel := context.WithCancel(buyer.ctx)
	go func() { <-cut; cancel() }()
	_, err := buyer.Agree(ctx, success("PO-1"))
	_, pending := errors.AsType[*agreement.PendingError](err)
	_, refused := errors.AsType[*agreement.Refusal](err)
	if err == nil || pending || refused {
		t.Errorf("got %#v", err)
	}
}

func TestWithoutAServiceTheErrorSaysHowToStartOne(t *testing.T) {
	slow(t, "the client retries for a second")
	t.Parallel()
	hub := hubtest.Start(t)
	buyer := join(t, hub.Connect(), "buyer", agreement.WithNamespace("other"))
	_, err := buyer.Agree(buyer.ctx, success("PO-1"))
	if !errors.Is(err, agreement.ErrNoService) || !strings.Contains(err.Error(), hub.URL()) || !strings.Contains(hint.Of(err), "synservice serve") {
		t.Errorf("got %v, with the hint %q", err, hint.Of(err))
	}
}

func TestClosedConnectionEndsTheWaitAsPending(t *testing.T) {
	t.Parallel()
	nc := hubtest.Start(t).Connect()
	buyer := join(t, nc, "buyer")
	submitted := buyer.submit(success("PO-1"))
	nc.Close()
	_, err := submitted.Wait(buyer.ctx)
	as[*agreement.PendingError](t, err)
	if buyer.ctx.Err() != nil {
		t.Error("waited until the context ended")
	}
}

func TestConflictIsARefusalBeforeAndAfterTheResult(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t)
	buyer := join(t, hub.Connect(), "buyer")
	conflicts := func() {
		_, err := buyer.Agree(buyer.ctx, failure("PO-1"))
		if r := as[*agreement.Refusal](t, err); r.Code != agreement.CodeConflict || !strings.Contains(r.Message, "already said success") {
			t.Errorf("got %v", r)
		}
	}
	first := buyer.submit(success("PO-1"))
	conflicts()
	join(t, hub.Connect(), "seller").agree(success("PO-1"), agreement.Agreed)
	conflicts()
	buyer.await(first, agreement.Agreed)
}

func TestRefusalThatOnlyTheServiceCanMakeReachesTheCaller(t *testing.T) {
	t.Parallel()
	buyer := join(t, hubtest.Start(t).Connect(), "buyer")
	o := success("PO-1")
	o.Deadline = time.Now().AddDate(2, 0, 0)
	if _, err := buyer.Agree(buyer.ctx, o); !strings.Contains(as[*agreement.Refusal](t, err).Message, "366 days") {
		t.Errorf("got %v", err)
	}
}

func TestLookAlikeUnderOtherTermsEndsNoWaitAndStatusShowsOnlyOnesOwn(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t)
	buyer, stranger := join(t, hub.Connect(), "buyer"), join(t, hub.Connect(), "stranger")
	submitted := buyer.submit(success("PO-1"))
	var waiting sync.WaitGroup
	waiting.Go(func() { buyer.agree(success("PO-1"), agreement.Agreed) })
	lookAlike := failure("PO-1")
	lookAlike.Parties = []agreement.Party{"buyer", "stranger"}
	stranger.agree(lookAlike, agreement.Refused)

	all, own := must(buyer.Status(buyer.ctx, " PO-1")), must(stranger.Status(buyer.ctx, "PO-1"))
	if len(all) != 2 || len(own) != 1 || own[0].Key == submitted.Key() {
		t.Errorf("the buyer sees %v, and the stranger %v", all, own)
	}
	join(t, hub.Connect(), "seller").agree(success("PO-1"), agreement.Agreed)
	waiting.Wait()
}

func TestPlainNATSClientTakesPart(t *testing.T) {
	t.Parallel()
	nc := hubtest.Start(t).Connect()
	results, refusals := must(nc.SubscribeSync("syn.result.shipper")), must(nc.SubscribeSync("syn.refused.seller"))
	object := func(data []byte) (v map[string]any) { return must(v, json.Unmarshal(data, &v)) }

	ack := must(nc.Request("syn.outcome.buyer",
		[]byte(
			`{"id": "PO/2026.17", "parties": ["buyer", "seller"], "outcome": "success", "timeout": "2h", "notify": ["shipper"]}`,
		), hubtest.Timeout))
	if object(ack.Data)["seq"] != 1.0 {
		t.Errorf("the broker said %s", ack.Data)
	}
	if err := nc.Publish("syn.outcome.seller", []byte(`[{"id": "PO-9", "outcom": "success"},
		{"id": "PO/2026.17", "parties": ["Seller", "buyer"], "outcome": "SUCCESS"}]`)); err != nil {
		t.Fatal(err)
	}

	if r := object(must(refusals.NextMsg(hubtest.Timeout)).Data); r["code"] != "unknown-field" || r["id"] != "PO-9" ||
		r["message"] == nil {
		t.Errorf("refusal: %v", r)
	}
	r := object(must(results.NextMsg(hubtest.Timeout)).Data)
	seller := r["outcomes"].(map[string]any)["seller"].(map[string]any)
	got := fmt.Sprintln(r["id"], r["parties"], r["rule"], r["result"], r["reason"], r["missing"], len(r["key"].(string)), seller["outcome"])
	if got != "PO/2026.17 [buyer seller] all success agreed [] 64 success\n" || r["decided_at"] == nil || r["decided_at"] != seller["at"] {
		t.Errorf("result: %v", r)
	}
}

func TestLargestNumberOfPartiesAgrees(t *testing.T) {
	slow(t, "it stores hundreds of outcomes")
	t.Parallel()
	nc := hubtest.Start(t).Connect()
	o := success("consortium")
	o.Parties = nil
	for i := range agreement.MaxParties {
		o.Parties = append(o.Parties, agreement.Party(fmt.Sprint("p", i)))
	}
	for _, name := range o.Parties[1:] {
		must(nc.Request("syn.outcome."+string(name), must(o.MarshalJSON()), hubtest.Timeout))
	}
	result := join(t, nc, o.Parties[0]).agree(o, agreement.Agreed)
	if len(result.Outcomes) != agreement.MaxParties || !slices.IsSorted(result.Parties) {
		t.Errorf("got %.300s", result.Bytes())
	}
	sameBytes(t, result, join(t, nc, o.Parties[agreement.MaxParties-1]).feed(0, 1)[0].Result)
}
