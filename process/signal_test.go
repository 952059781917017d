package process_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/process"
)

// A shop has one instance with the id 1 for each buyer that orders. It waits for the event "paid".
type shop struct {
	*world
	*process.Engine
}

func newShop(t *testing.T, wait string, others ...string) shop {
	w := newWorld(t)
	sell := "{process: sell, start: {event: ordered}, output: =x.output.data, tasks: {x: {wait: " + wait + "}}}"
	return shop{w, w.open(process.Config{}, append(others, sell)...)}
}

func orderOf(buyer agreement.Party) process.Ref {
	return process.Ref{ID: "1", Process: "sell", From: buyer}
}

func (s shop) order(buyer agreement.Party) {
	s.t.Helper()
	if receipt := must(s.Signal(s.ctx, process.Event{Type: "ordered", Key: "1", From: buyer})); receipt.Warning != "" {
		s.t.Errorf("%s's order: %s", buyer, receipt.Warning)
	}
}

func (s shop) pay(e process.Event) (process.Receipt, error) {
	e.Type, e.Key, e.Data = "paid", "1", []byte("7")
	return s.Signal(s.ctx, e)
}

func (s shop) paid(buyer agreement.Party) { s.ends(s.Engine, orderOf(buyer), "done 7") }

// unpaid shows that the buyer's instance has taken no earlier event, by giving it a later one.
func (s shop) unpaid(buyer agreement.Party) {
	s.t.Helper()
	s.ok(s.Post(s.ctx, process.Event{Type: "paid", Key: "1", From: buyer, Data: []byte("8")}))
	s.ends(s.Engine, orderOf(buyer), "done 8")
}

func (s shop) ambiguous(e process.Event, parties string) {
	s.t.Helper()
	_, err := s.pay(e)
	refusal, ok := errors.AsType[*agreement.Refusal](err)
	if !ok || refusal.Code != agreement.CodeConflict || !strings.HasSuffix(refusal.Message, ": "+parties) {
		s.t.Errorf("want a conflict among %s, got %v", parties, err)
	}
}

func TestASignalIsKeptForTheOnlyPartyWithItsKey(t *testing.T) {
	s := newShop(t, "paid")
	s.order("acme")
	must(s.pay(process.Event{ID: "pay-1"}))
	s.order("globex")
	if !must(s.pay(process.Event{ID: "pay-1"})).Repeat {
		t.Error("the same id again is no repeat")
	}
	s.paid("acme")
	s.unpaid("globex")
}

func TestASignalIsKeptForAnInstanceThatDoesNotWaitYet(t *testing.T) {
	const slow = "{process: slow, output: =x.output.data, tasks: {go: {wait: go}, x: {wait: paid, when: go.done}}}"
	s := newShop(t, "paid", slow)
	own := s.start(s.Engine, "slow", "1", "")
	must(s.pay(process.Event{}))
	s.order("globex")
	s.unpaid("globex")
	s.ok(s.Post(s.ctx, process.Event{Type: "go", Key: "1"}))
	s.ends(s.Engine, own, "done 7")
}

func TestASignalBeforeAnyInstanceGoesToTheFirstParty(t *testing.T) {
	s := newShop(t, "paid")
	must(s.pay(process.Event{}))
	s.order("acme")
	s.paid("acme")
	s.order("globex")
	s.unpaid("globex")
}

func TestASignalForSeveralPartiesIsRefused(t *testing.T) {
	s := newShop(t, "paid")
	s.order("acme")
	s.order("globex")
	s.ambiguous(process.Event{}, "acme, globex")
	s.ambiguous(process.Event{Source: "acme"}, "acme, globex")
	must(s.pay(process.Event{From: "acme"}))
	s.paid("acme")
	s.ambiguous(process.Event{}, "acme, globex")
	s.unpaid("globex")
}

func TestThePartysOwnInstanceCountsIfItWaitsForTheSignal(t *testing.T) {
	s := newShop(t, "paid", "{process: other, tasks: {x: {wait: shipped}}}", "{process: own, tasks: {x: {wait: paid}}}")
	s.order("acme")
	s.start(s.Engine, "other", "1", "")
	must(s.pay(process.Event{}))
	s.paid("acme")
	s.start(s.Engine, "own", "1", "")
	s.ambiguous(process.Event{}, "acme, firm")
}

func TestASignalReachesInstancesWithOtherIDs(t *testing.T) {
	s := newShop(t, "paid", `{process: book, output: =x.output.data, tasks: {x: {wait: {event: paid, key: "1"}}}}`)
	s.order("acme")
	ledger := s.start(s.Engine, "book", "ledger", "")
	must(s.pay(process.Event{}))
	s.paid("acme")
	s.ends(s.Engine, ledger, "done 7")
}

func TestAWaitThatChecksTheSenderMakesItsOwnChoice(t *testing.T) {
	for _, wait := range []string{"{event: paid, source: =sender}", "{event: paid, if: event.source == sender}"} {
		t.Run(wait, func(t *testing.T) {
			s := newShop(t, wait)
			s.order("acme")
			must(s.pay(process.Event{Source: "globex"}))
			s.order("globex")
			s.order("initech")
			must(s.pay(process.Event{Source: "initech"}))
			s.paid("globex")
			s.paid("initech")
			s.unpaid("acme")
		})
	}
}

func TestASignalFromAPartyWithNoInstanceIsWarnedOf(t *testing.T) {
	s := newShop(t, "paid")
	if early := must(s.pay(process.Event{From: "initech"})); early.Warning != "" {
		t.Errorf("before any instance: %s", early.Warning)
	}
	s.order("acme")
	if typo := must(s.pay(process.Event{From: "acmee"})); !strings.Contains(typo.Warning, "from acmee, only from acme") {
		t.Errorf("the warning is %q", typo.Warning)
	}
	if right := must(s.pay(process.Event{From: "acme"})); right.Warning != "" {
		t.Errorf("with the right name: %s", right.Warning)
	}
}

func TestAVersionThatIsNotStoredDoesNotStart(t *testing.T) {
	s := newShop(t, "paid")
	for _, version := range []int{-1, 2} {
		_, err := s.Start(s.ctx, process.Request{Process: "sell", ID: "1", Version: version})
		if !errors.Is(err, process.ErrUnknown) {
			t.Errorf("version %d: %v", version, err)
		}
	}
}
