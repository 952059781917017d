package dispatch

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/patterns"
	"github.com/synservice/synservice/internal/workflow/plan"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A firm is one party on a hub of its own.
type firm struct {
	t   *testing.T
	ctx context.Context
	hub *hubtest.Hub
}

func newFirm(t *testing.T) firm {
	t.Parallel()
	return firm{t, hubtest.Context(t), hubtest.Start(t)}
}

func (f firm) open(role host.Role, config Config) *host.Host {
	config.Host = host.Config{Role: role, Manager: conversation.Config{Party: "firm", Logger: hubtest.Logger(f.t)}}
	h := must(Open(f.ctx, f.hub.Connect(), config))
	f.t.Cleanup(func() { must(0, h.Close()) })
	return h
}

func (f firm) start(h *host.Host, id string) engine.Ref {
	ref := engine.Ref{ID: id, Process: "p"}
	must(0, h.Do(f.ctx, engine.Command{Start: &engine.Start{Ref: ref}}))
	return ref
}

func (f firm) gives(h *host.Host, ref engine.Ref, want string) {
	f.t.Helper()
	must(h.Runner().AwaitEntry(f.ctx, ref.Key(), engine.AtRest))
	if n := h.Peek().Frame(ref.Key()).View(0); string(n.Output) != want {
		f.t.Errorf("%s gives %s%s, want %s", ref.ID, n.Output, n.Reason, want)
	}
}

func define(rest string) []*plan.Definition {
	return []*plan.Definition{must(plan.Compile([]plan.File{{Name: "p.yaml", Text: "{process: p, " + rest + "}"}}))}
}

// answering makes handlers that all return one text.
func answering(text string, names ...string) calls.Handlers {
	handlers := calls.Handlers{}
	for _, name := range names {
		handlers[name] = func(context.Context, engine.Call) ([]byte, error) { return fmt.Appendf(nil, "%q", text), nil }
	}
	return handlers
}

func TestACallPrefersItsOwnHandlerThenAWorkerThenTheCatchAll(t *testing.T) {
	f := newFirm(t)
	definitions := define(`tasks: {a: {call: a}, b: {call: b}, c: {call: c}}, output: "=[a.output, b.output, c.output]"`)
	h := f.open(host.Permanent, Config{Definitions: definitions, Handlers: answering("catch-all", calls.Any)})
	f.open(host.Permanent, Config{Handlers: answering("own", "A")})
	ctx, stop := context.WithCancel(f.ctx)
	nc, stopped := f.hub.Connect(), make(chan error)
	worker := &calls.Worker{Handlers: answering("worker", "a", "b"), Slots: 1, Log: hubtest.Logger(t)}
	go func() { stopped <- host.Work(ctx, nc, conversation.Config{Party: "firm"}, worker) }()
	hubtest.Eventually(t, "the replica and the worker are known", func() bool {
		return h.Runner().AnyReplicaTakes(engine.CallKind("a")) && h.Workers().Capacity("b").Slots > 0
	})
	f.gives(h, f.start(h, "A"), `["own","worker","catch-all"]`)
	stop()
	must(0, <-stopped)
}

func TestAFallbackTakesOnlyItsInstancesCallsThatNothingElseTakes(t *testing.T) {
	f := newFirm(t)
	h := f.open(host.Temporary, Config{
		Definitions: define(`tasks: {a: {call: a}, b: {call: b}}, output: "=[a.output, b.output]"`), Handlers: answering("own", "a"),
		Fallback: &Fallback{Instance: engine.Ref{ID: "mine", Process: "p"}, Handlers: answering("fallback", calls.Any), Slots: 1},
	})
	other := f.start(h, "other")
	f.gives(h, f.start(h, "mine"), `["own","fallback"]`)
	f.open(host.Permanent, Config{Handlers: answering("later", "b")})
	f.gives(h, other, `["own","later"]`)
}

func TestAConfiguredDefinitionBecomesCurrentOnlyWhenItIsNewOrEdited(t *testing.T) {
	f := newFirm(t)
	version := func(n int) []*plan.Definition { return define(fmt.Sprintf("tasks: {a: {set: %d}}", n)) }
	h := f.open(host.Temporary, Config{Definitions: version(1)})
	stores := func(n, wantCurrent int) {
		t.Helper()
		if got, current, err := Store(f.ctx, h, version(n)[0]); got != n || current != wantCurrent || err != nil {
			t.Errorf("version %d is %d, the current one is %d, and should be %d: %v", n, got, current, wantCurrent, err)
		}
	}
	stores(2, 2)
	stores(1, 2)
	f.open(host.Temporary, Config{Definitions: version(1)})
	stores(1, 2)
	f.open(host.Temporary, Config{Definitions: version(3)})
	stores(1, 3)
	must(0, h.Do(f.ctx, engine.Command{Remove: new("p")}))
	stores(1, 1)
	_, _, err := Store(f.ctx, h, define("tasks: {a: {send: {pip: 9Z9, to: b, document: 1}}}")[0])
	if !strings.Contains(fmt.Sprint(err), "9Z9") {
		t.Errorf("an unknown PIP gives %v", err)
	}
}

func TestAnotherPartyMayStartOnlyWhatIsAcceptedFromIt(t *testing.T) {
	d := &dispatcher{host: newFirm(t).open(host.Temporary, Config{})}
	d.Gateways = map[agreement.Party]patterns.Gateway{"beta": {Accept: []string{"audit"}, Hand: []string{"pay"}}}
	for ref, want := range map[engine.Ref]string{
		{ID: "A", Process: "audit", From: "beta"}:  "",
		{ID: "A", Process: "pay", From: "beta"}:    "firm does not accept pay from beta",
		{ID: "A", Process: "audit", From: "gamma"}: "firm does not accept audit from gamma",
	} {
		if got := must(d.admit(t.Context(), ref.Key(), machine.Work{})).Failure; got != want {
			t.Errorf("%+v gives %q", ref, got)
		}
	}
}

func TestAChainHasTheSlotsOfItsNarrowestHandler(t *testing.T) {
	d := &dispatcher{Config: Config{Handlers: answering("", "a", "b", "c"), Slots: map[string]int{"a": 4, "b": 2}}}
	for chain, want := range map[string]int{"a": 4, "a b c": 2, "c": calls.MaxSlots} {
		if got := d.slots(engine.CallKind(strings.Fields(chain)...)); got != want {
			t.Errorf("%s has %d slots, want %d", chain, got, want)
		}
	}
}

func TestLatencyFollowsRecentCalls(t *testing.T) {
	d := &dispatcher{latency: map[string]time.Duration{}}
	d.measure([]string{"a", "b"}, 8*time.Second)
	d.measure([]string{"a"}, 8*time.Second)
	d.measure([]string{"b"}, 0) // a call that no worker took
	if got := fmt.Sprint(d.latency); got != "map[a:5s b:4s]" {
		t.Errorf("got %s", got)
	}
}

func TestHandlersNamesAreChecked(t *testing.T) {
	spaced := " " + calls.Any
	for want, handlers := range map[string]map[string]int{
		"map[*:2 book:1] <nil>": {"Book": 1, spaced: 2},
		"book is given twice":   {"Book": 1, "book": 2},
		`"a b" is not a name`:   {"a b": 1},
	} {
		if got := fmt.Sprint(Canonical(handlers)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
