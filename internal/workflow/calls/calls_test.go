package calls

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/jsondata"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func valuesOf(t *testing.T, hub *hubtest.Hub, party agreement.Party) Values {
	v := Values{must(endpoint.New(hub.Connect(), party, "", nil))}
	must(0, v.Provision(hubtest.Context(t), true))
	return v
}

func returning(output string, err error) Handler {
	return func(context.Context, engine.Call) ([]byte, error) { return []byte(output), err }
}

var dangling = jsondata.Refer(strings.Repeat("a", 64), "firm")

func TestOnlyAFailureIsAVerdict(t *testing.T) {
	for want, handler := range map[string]Handler{
		`output {"n":1}`:                  returning(`{ "n": 1 }`, nil),
		"failure no stock":                returning("", fmt.Errorf("wrapped: %w", &Failure{"no stock"})),
		"failure no reason was given":     returning("", &Failure{}),
		"fault the disk is full":          returning("", errors.New("the disk is full")),
		"fault an error without a text":   returning("", errors.New("")),
		"fault the output is ":            returning("{", nil),
		"fault output.n must be int":      returning(`{"n": "one"}`, nil),
		"fault the output holds a refere": returning(string(dangling), nil),
		"fault panic: a bug":              func(context.Context, engine.Call) ([]byte, error) { panic("a bug") },
		"fault handler work is not here":  nil,
	} {
		chain := Chain{Handlers: []string{"work"}, Returns: expr.ObjectOf(map[string]*expr.Type{"n": expr.Int})}
		a := Handlers{"work": handler}.Run(t.Context(), Values{}, chain, 0)
		kind, text, _ := strings.Cut(want, " ")
		got := map[string]string{"output": string(a.Output), "failure": a.Failure, "fault": a.Fault}[kind]
		if !strings.HasPrefix(got, text) || got != string(a.Output)+a.Failure+a.Fault {
			t.Errorf("got %+v, want %s", a, want)
		}
	}
}

func TestEachHandlerOfAChainGetsTheLastOutputAndItsOwnKey(t *testing.T) {
	trace := func(name string) Handler {
		return func(_ context.Context, c engine.Call) ([]byte, error) {
			return fmt.Appendf(nil, `[%s,"%s as %s, %s"]`, c.Input, name, c.Handler, c.Key), nil
		}
	}
	handlers := Handlers{"a": trace("a"), Any: trace("any")}
	got := handlers.Run(t.Context(), Values{}, Chain{Call: engine.Call{Key: "K"}, Handlers: []string{"a", "b"}}, 0)
	if string(got.Output) != `[[null,"a as a, K"],"any as b, K-2"]` {
		t.Errorf("got %+v", got)
	}
}

func TestALargeValueGoesByReferenceAndOnlyToThoseItIsSharedWith(t *testing.T) {
	t.Parallel()
	ctx, hub := hubtest.Context(t), hubtest.Start(t)
	firm, other := valuesOf(t, hub, "firm"), valuesOf(t, hub, "other")
	const value = `"0123456789"`
	if got := must(firm.Shrink(ctx, engine.Data(value), len(value))); string(got) != value {
		t.Errorf("at the limit, it became %s", got)
	}
	ref := Handlers{Any: returning(value, nil)}.Run(ctx, firm, Chain{Handlers: []string{"a"}}, len(value)-1).Output
	if !jsondata.Reference.Match(ref) {
		t.Fatalf("past the limit, the output is %s", ref)
	}
	twice := engine.Data(fmt.Sprintf(`[%s,1,%[1]s]`, ref))
	if got := must(firm.Resolve(ctx, twice)); string(got) != "["+value+",1,"+value+"]" {
		t.Errorf("it resolves to %s", got)
	}
	if got, err := other.Resolve(ctx, ref); err == nil {
		t.Errorf("another party has read %s", got)
	}
	must(0, firm.Share(ctx, "other", fmt.Appendf(nil, "[%s,%s]", dangling, ref)))
	if got, err := other.Resolve(ctx, ref); string(got) != value {
		t.Errorf("once it is shared, the other party gets %s, %v", got, err)
	}
}
