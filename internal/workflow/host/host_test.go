package host

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// open opens a replica of the party "firm".
func open(t *testing.T, hub *hubtest.Hub, config Config) *Host {
	config.Manager.Party, config.Manager.Logger = "firm", hubtest.Logger(t)
	h := must(Open(hubtest.Context(t), hub.Connect(), config))
	t.Cleanup(func() { must(0, h.Close()) })
	return h
}

// start stores a process with one task, and starts its instance "A".
func start(ctx context.Context, h *Host, task string) engine.Ref {
	ref := engine.Ref{ID: "A", Process: "p"}
	must(0, h.Do(ctx, engine.Command{Define: []plan.File{{Name: "p.yaml", Text: "{process: p, tasks: {a: " + task + "}}"}}}))
	must(0, h.Do(ctx, engine.Command{Start: &engine.Start{Ref: ref}}))
	return ref
}

func end(ctx context.Context, h *Host, ref engine.Ref) string {
	must(h.Runner().AwaitEntry(ctx, ref.Key(), engine.AtRest))
	n := h.Peek().Frame(ref.Key()).View(0)
	return fmt.Sprintf("%s %s%s", n.State, n.Output, n.Reason)
}

func TestACommandReturnsTheEnginesAnswer(t *testing.T) {
	t.Parallel()
	ctx, hub := hubtest.Context(t), hubtest.Start(t)
	existing := Config{Manager: conversation.Config{Party: "firm"}, Existing: true}
	for range 2 { // the first try must not create the engine
		if _, err := Open(ctx, hub.Connect(), existing); !errors.Is(err, ErrNeverRan) {
			t.Fatalf("a party without an engine gives %v", err)
		}
	}
	h := open(t, hub, Config{})
	err := Public(h.Do(ctx, engine.Command{Start: &engine.Start{Ref: engine.Ref{ID: "A", Process: "absent"}}}))
	if refusal, ok := errors.AsType[*agreement.Refusal](err); !ok || !strings.Contains(refusal.Message, "absent") {
		t.Errorf("starting an unknown process gives %v", err)
	}
	for _, repeat := range []bool{false, true} {
		paid := engine.Command{Post: &eventlog.Event{Type: "paid", Key: "A", ID: "1"}}
		if got := must(h.Submit(ctx, paid)); got.Repeat != repeat {
			t.Errorf("got %+v, want that Repeat is %v", got, repeat)
		}
	}
	must(hub.Connect().Request("syn.event.firm", []byte(`{"type": "paid"}`), hubtest.Timeout))
	var refused []string
	for refusal, err := range open(t, hub, existing).Refused(ctx) {
		refused = append(refused, must(refusal, err).Message)
	}
	if len(refused) != 1 || !strings.Contains(refused[0], "needs a key") {
		t.Errorf("the refused input is %q", refused)
	}
}

func TestAServiceIsAskedAgainAfterAFaultAndAnnouncesItsHandlers(t *testing.T) {
	t.Parallel()
	ctx, hub := hubtest.Context(t), hubtest.Start(t)
	client := open(t, hub, Config{})
	ref := start(ctx, client, "{call: work}")
	if !client.absent(ref, "work") {
		t.Error("the handler is there before its replica")
	}
	var tries atomic.Int32
	work := func(context.Context, machine.Key, machine.Work) (engine.Answer, error) {
		if tries.Add(1) == 1 {
			return engine.Answer{Fault: "not yet"}, nil
		}
		return engine.Answer{Output: engine.Data("7")}, nil
	}
	kinds := []string{engine.CallKind("work"), Has("work"), ForInstance(ref, Has("own"))}
	open(t, hub, Config{Services: []Service{{Kinds: kinds, Prefix: engine.WorkCall, Work: work}}})
	if got := end(ctx, client, ref); got != "done 7" || tries.Load() != 2 {
		t.Errorf("it is %s after %d tries", got, tries.Load())
	}
	hubtest.Eventually(t, "the handler is announced", func() bool { return client.Serves("work") })
	if client.Serves("work", "own") || client.absent(ref, "own") || !client.absent(engine.Ref{ID: "B", Process: "p"}, "own") {
		t.Error("a handler for one instance does not count for exactly that one")
	}
}

func TestAFollowerBringsTheEngineAResultThatCameBeforeIt(t *testing.T) {
	t.Parallel()
	ctx, hub := hubtest.Context(t), hubtest.Start(t)
	client := open(t, hub, Config{})
	ref := start(ctx, client, "{wait: result}")
	other := must(agreement.NewClient(hub.Connect(), "other"))
	defer other.Close()
	outcome := agreement.Outcome{ID: "A", Parties: []agreement.Party{"firm", "other"}, Outcome: agreement.Failure, Reason: "sold out"}
	must(must(other.Submit(ctx, outcome)).Wait(ctx))
	open(t, hub, Config{Role: Follower})
	if got := end(ctx, client, ref); !strings.HasPrefix(got, "failed") || !strings.Contains(got, "sold out") {
		t.Errorf("it is %s", got)
	}
}

func TestAHostWhoseFirstStepFailsIsClosed(t *testing.T) {
	t.Parallel()
	ctx, failure := hubtest.Context(t), errors.New("an invalid definition")
	h := must(New(ctx, hubtest.Start(t).Connect(), Config{Manager: conversation.Config{Party: "firm"}, Role: Permanent}))
	if _, err := h.Start(ctx, func(context.Context) error { return failure }); !errors.Is(err, failure) || h.Manager() != nil {
		t.Errorf("got %v, and the manager %v", err, h.Manager())
	}
	hubtest.Receive(t, "the host's end", h.Done())
}

func TestADocumentBecomesDataAndComesBackUnchanged(t *testing.T) {
	reference := string(jsondata.Refer(strings.Repeat("a", 64), "firm"))
	for document, want := range map[string]string{
		`{"total":10.50}`: `{"total":10.50}`,
		"<Order/>":        `"<Order/>"`,
		"M\xfcller":       `{"$bytes":"TfxsbGVy"}`,
		reference:         fmt.Sprintf("%q", reference), // or its sender could read the value that it names
	} {
		data := dataOf([]byte(document))
		if back, err := new(Host).documentOf(t.Context(), data); string(data) != want || string(back) != document {
			t.Errorf("%q became %s, and then %q, %v", document, data, back, err)
		}
	}
}

func TestAnUnknownErrorMatchesItsSentinelWithoutItsText(t *testing.T) {
	sentinel := errors.New("unknown")
	if err := Unknown(sentinel, "there is no order 100%"); !errors.Is(err, sentinel) || err.Error() != "there is no order 100%" {
		t.Errorf("got %v", err)
	}
}
