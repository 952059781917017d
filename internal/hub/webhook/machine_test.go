package webhook_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A world is the webhooks' part of a hub, in memory. A hook named "shipper" is set.
type world struct {
	*machine.Memory
	t    *testing.T
	now  time.Time
	next func(*machine.Tx)
}

func (w *world) Step(tx *machine.Tx, _ machine.Input)   { w.next(tx) }
func (w *world) Expire(tx *machine.Tx, key machine.Key) { webhook.Expire(tx, key) }

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)}
	w.Memory = machine.NewMemory(w)
	must(0, w.set("shipper", webhook.Hook{URL: "https://user:password@shipper.example/in?token=t", Secret: "secret"}))
	return w
}

func (w *world) send(data []byte) (refused error) {
	w.next = func(tx *machine.Tx) { refused = webhook.Step(tx, data) }
	must(w.Append(w.now, "in", []byte("{}")))
	return refused
}

func (w *world) command(c webhook.Command) error { return w.send(must(json.Marshal(&c))) }

func (w *world) set(name agreement.Party, hook webhook.Hook) error {
	return w.command(webhook.Command{Verb: webhook.Set, Name: name, Hook: &hook})
}

func (w *world) enqueue(name agreement.Party, key agreement.Key, terms agreement.Terms) {
	w.next = func(tx *machine.Tx) { webhook.Enqueue(tx, name, terms, key) }
	must(w.Append(w.now, "in", []byte("{}")))
}

func (w *world) result(key agreement.Key) {
	w.enqueue("shipper", key, agreement.Terms{ID: "id-" + string(key), Rule: agreement.All})
}

// report sends a command about one of shipper's deliveries. By default it answers an attempt.
func (w *world) report(key agreement.Key, c webhook.Command) {
	c.Name, c.Key = "shipper", key
	if c.Verb == "" {
		c.Verb = webhook.Answered
	}
	must(0, w.command(c))
}

func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	must(w.Control(w.now, machine.Tick))
}

// expect compares the open deliveries, and then the number of times that one was given up.
func (w *world) expect(want ...string) {
	w.t.Helper()
	var got []string
	for c := range w.State.Snapshot(machine.Key{}) {
		if !webhook.IsDelivery(c.Key) {
			continue
		}
		if d := must(webhook.ReadDelivery(w.State, c)); c.Entry.Work.Kind == "webhook/"+string(d.Name) {
			got = append(got, fmt.Sprint(d.Key, " posts ", c.Entry.Work.ID))
		} else {
			got = append(got, fmt.Sprint(d.Key, " waits ", d.Next.Sub(w.now)))
		}
	}
	if n := webhook.GivenUp(w.State); n > 0 {
		got = append(got, fmt.Sprint(n, " given up"))
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("got %q, want %q", got, want)
	}
}

func (w *world) since() codec.Time { return w.hook("shipper").Since }

func TestAHookGetsOnlyTheResultsThatItWants(t *testing.T) {
	plain, byRule := agreement.Terms{Rule: agreement.All}, agreement.Terms{Rule: agreement.Any}
	own := agreement.Terms{Rule: agreement.Any, Parties: []agreement.Party{"shipper"}}
	interim := agreement.Terms{Parties: []agreement.Party{"a", "b"}, Rule: agreement.All, Scope: "pip/3C3/a/full/communication"}
	for i, c := range []struct {
		hook   webhook.Hook
		terms  agreement.Terms
		wanted bool
	}{
		{webhook.Hook{}, plain, true}, {webhook.Hook{}, byRule, false}, {webhook.Hook{}, own, true},
		{webhook.Hook{EveryRule: true}, byRule, true}, {webhook.Hook{}, interim, true},
		{webhook.Hook{Final: true}, interim, false}, {webhook.Hook{Final: true}, plain, true},
	} {
		w := newWorld(t)
		must(0, w.set("shipper", c.hook))
		before := w.State.OpenCount()
		w.enqueue("shipper", "k", c.terms)
		w.enqueue("without-hook", "k", c.terms)
		if added := w.State.OpenCount() - before; added > 1 || (added == 1) != c.wanted {
			t.Errorf("case %d: %d deliveries", i, added)
		}
	}
}

func TestADeliveryIsTriedTwelveTimesOverThreeDays(t *testing.T) {
	w := newWorld(t)
	w.result("k")
	pauses := strings.Fields("1s 5s 30s 5m0s 30m0s 2h0m0s 5h0m0s 10h0m0s 14h0m0s 20h0m0s 24h0m0s")
	for i, pause := range pauses {
		w.expect(fmt.Sprint("k posts ", i))
		w.report("k", webhook.Command{Attempt: i, Error: "down"})
		w.expect("k waits " + pause)
		w.wait(must(time.ParseDuration(pause)))
	}
	w.report("k", webhook.Command{Attempt: 11, Error: "down"})
	w.expect("1 given up")

	w.report("k", webhook.Command{Verb: webhook.Retry})
	w.expect("k posts 12", "1 given up")
	w.report("k", webhook.Command{Attempt: 12, Error: "down"})
	w.expect("k waits 1s", "1 given up")
}

func TestRepeatedAndStrayCommandsChangeNothing(t *testing.T) {
	w := newWorld(t)
	w.report("unknown", webhook.Command{Verb: webhook.Retry})
	must(0, w.command(webhook.Command{Verb: webhook.Resume, Name: "unknown"}))
	must(0, w.command(webhook.Command{Verb: webhook.Set, Name: "unknown"}))
	if hooks := must(webhook.Hooks(w.State, w.now)); len(hooks) != 1 {
		t.Errorf("the hooks are %v", hooks)
	}
	w.result("k")
	w.report("k", webhook.Command{Error: "down"})
	w.report("k", webhook.Command{Attempt: 1, Error: "while none is asked for"})
	w.expect("k waits 1s")
	w.wait(time.Second)
	w.report("k", webhook.Command{Error: "a repeat"})
	w.report("k", webhook.Command{Verb: "unknown", Attempt: 1})
	w.report("k", webhook.Command{Verb: webhook.Retry, Attempt: 1})
	w.expect("k posts 1")
	w.report("k", webhook.Command{Attempt: 1, Error: "down"})
	w.expect("k waits 5s")
	w.report("k", webhook.Command{Verb: webhook.Retry})
	w.expect("k posts 2")
	w.report("k", webhook.Command{Attempt: 2})
	w.report("k", webhook.Command{Verb: webhook.Retry})
	w.expect()
}

func TestRetryAfterDelaysOneDeliveryAndAPauseAllOfThem(t *testing.T) {
	w := newWorld(t)
	for _, key := range []agreement.Key{"a", "b", "c", "d"} {
		w.result(key)
	}
	w.report("a", webhook.Command{Error: "500", RetryAfter: 90, HookSince: w.since()})
	w.report("b", webhook.Command{Verb: webhook.Skipped})
	w.expect("a waits 1m30s", "b posts 0", "c posts 0", "d posts 0")
	w.report("b", webhook.Command{Error: "429", RetryAfter: 60, Pause: true, HookSince: w.since()})
	w.report("c", webhook.Command{Error: "429", RetryAfter: 10, Pause: true, HookSince: w.since()})
	w.report("d", webhook.Command{Verb: webhook.Skipped})
	w.wait(time.Minute - 1)
	w.result("e")
	w.expect("a waits 30.000000001s", "b waits 1ns", "c waits 1ns", "d waits 1ns", "e waits 1ns")
	if got := must(webhook.Hooks(w.State, w.now))[0]; !got.PausedUntil.Equal(w.now.Add(1)) || got.Stopped {
		t.Errorf("during the pause: %+v", got)
	}
	w.wait(1)
	w.expect("a waits 30s", "b posts 1", "c posts 1", "d posts 0", "e posts 0")
	if got := must(webhook.Hooks(w.State, w.now))[0]; !got.PausedUntil.IsZero() {
		t.Errorf("after the pause: %+v", got)
	}
}

func TestGoneStopsTheHookUntilItIsResumed(t *testing.T) {
	w := newWorld(t)
	for _, key := range []agreement.Key{"a", "b", "c"} {
		w.result(key)
	}
	gone := webhook.Command{Error: "410", Gone: true, Stop: true, HookSince: w.since()}
	w.report("a", gone)
	w.report("b", webhook.Command{Error: "429", RetryAfter: 60, Pause: true, HookSince: w.since()})
	w.result("d")
	w.expect("b waits 1m0s", "c posts 0", "2 given up")
	if !must(webhook.Hooks(w.State, w.now))[0].Stopped {
		t.Error("the hook is not listed as stopped")
	}
	w.wait(time.Second)
	must(0, w.command(webhook.Command{Verb: webhook.Resume, Name: "shipper"}))
	w.report("c", gone) // the attempt began before the operator resumed
	w.result("e")
	w.expect("b waits 59s", "e posts 0", "3 given up")
}

func TestAHubHasAtMostMaxHooks(t *testing.T) {
	w := newWorld(t)
	remove := func(name agreement.Party) { must(0, w.command(webhook.Command{Verb: webhook.Remove, Name: name})) }
	full := func() {
		t.Helper()
		r, refused := errors.AsType[*agreement.Refusal](w.set("more", webhook.Hook{}))
		if !refused || r.Code != agreement.CodeLimit || w.hook("more") != nil {
			t.Errorf("one too many gives %v", r)
		}
	}
	for i := range webhook.MaxHooks - 1 {
		must(0, w.set(agreement.Party(fmt.Sprint("n", i)), webhook.Hook{}))
	}
	full()
	must(0, w.set("shipper", webhook.Hook{URL: "replaced"}))
	remove("absent")
	full()
	remove("shipper")
	must(0, w.set("another", webhook.Hook{}))
	full()
	if hook := w.hook("shipper"); hook != nil {
		t.Errorf("a removed hook is %+v", hook)
	}
}

func TestAMalformedCommandIsRefusedWithoutBeingQuoted(t *testing.T) {
	const valid = `{"webhook": "resume"}`
	padded := func(size int) string { return valid + strings.Repeat(" ", size-len(valid)) }
	for data, accepted := range map[string]bool{padded(16384): true, padded(16385): false, `{"hook": "whsec_x"}`: false} {
		if err := newWorld(t).send([]byte(data)); (err == nil) != accepted || strings.Contains(fmt.Sprint(err), "whsec_x") {
			t.Errorf("%.30s (%d bytes): got %v", data, len(data), err)
		}
	}
}

func TestHooksAreListedWithoutSecrets(t *testing.T) {
	w := newWorld(t)
	must(0, w.set("bank", webhook.Hook{URL: "://", EveryRule: true}))
	must(0, w.set("zoo", webhook.Hook{URL: "http://zoo.example", Final: true}))
	w.result("k")
	want := []webhook.Listed{
		{Name: "bank", URL: "(not a URL)", EveryRule: true}, {Name: "shipper", URL: "https://shipper.example/in"},
		{Name: "zoo", URL: "http://zoo.example", Final: true},
	}
	if got := must(webhook.Hooks(w.State, w.now)); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestFailuresListsEachFailedDeliveryOnceHoweverItIsPaged(t *testing.T) {
	w := newWorld(t)
	digits := agreement.Key(strings.Repeat("9", 64)) // as a cursor, it must not be taken for a position
	for _, key := range []agreement.Key{"1", digits, "posting", "delivered", "gone", "twice", "retried", "cured"} {
		w.result(key)
	}
	w.report("1", webhook.Command{Error: "two\nlines"})
	w.report(digits, webhook.Command{Error: strings.Repeat("x", 200)})
	w.report("delivered", webhook.Command{})
	w.report("gone", webhook.Command{Error: strings.Repeat("x", 201), Gone: true})
	for _, key := range []agreement.Key{"twice", "retried", "cured"} {
		w.report(key, webhook.Command{Error: "first", Gone: true})
		w.report(key, webhook.Command{Verb: webhook.Retry})
	}
	w.report("cured", webhook.Command{Attempt: 1})
	w.report("twice", webhook.Command{Attempt: 1, Error: "second", Gone: true, Stop: true, HookSince: w.since()})
	w.result("stopped")
	w.report("stopped", webhook.Command{Verb: webhook.Retry})

	want := []string{"id-1 1 false 9", "id-999999 1 false 200", "id-retrie 1 false 5", "id-gone 1 true 200",
		"id-twice 2 true 6", "id-stoppe 0 true 52"}
	for _, pageSize := range []int{1, 100} {
		var got []string
		for cursor, more := "", true; more; {
			n := 0
			must(0, webhook.Failures(w.State, cursor, func(d webhook.Delivery, next string) bool {
				got = append(got, fmt.Sprintf("%.9s %d %v %d", d.ID, d.Attempts, d.GivenUp, len(d.Error)))
				cursor, n = next, n+1
				return n < pageSize
			}))
			more = n > 0 && len(got) < 20
			if n > pageSize {
				t.Errorf("a page of %d has %d", pageSize, n)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("in pages of %d: got %q", pageSize, got)
		}
	}
	if webhook.Failures(w.State, "no cursor", nil) == nil {
		t.Error("a wrong cursor is accepted")
	}
}

// hook returns nil if there is none.
func (w *world) hook(name agreement.Party) *webhook.Hook {
	hook, found, err := webhook.Find(w.State, name)
	if !must(found, err) {
		return nil
	}
	return hook
}

func TestDamagedEntriesAreReportedAndNotLeftOut(t *testing.T) {
	w := newWorld(t)
	w.result("k")
	w.next = func(tx *machine.Tx) {
		for c := range w.State.Snapshot(machine.Key{}) {
			tx.Put(c.Key, machine.Entry{Value: []byte{1}})
		}
	}
	must(w.Append(w.now, "in", []byte("{}")))
	_, hooksErr := webhook.Hooks(w.State, w.now)
	if err := webhook.Failures(w.State, "", nil); !errors.Is(err, machine.ErrDamaged) || !errors.Is(hooksErr, machine.ErrDamaged) {
		t.Errorf("got %v and %v", err, hooksErr)
	}
}
