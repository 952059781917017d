package patterns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// A Gateway is what a party's configuration says of another party's engine.
type Gateway struct {
	// Accept has the patterns and processes that it may start here, and Hand the patterns that may be handed to it.
	Accept, Hand []string
	// Patterns means that its patterns in the registry are used here.
	Patterns bool
	// Timeout is how long a map-reduce waits for a part that it has handed there, before it runs the part itself.
	Timeout time.Duration
}

// Canonical checks the names that a user gave, and returns them in lower case.
func (g Gateway) Canonical() (_ Gateway, err error) {
	g.Accept, g.Hand = slices.Clone(g.Accept), slices.Clone(g.Hand)
	for _, names := range [][]string{g.Accept, g.Hand} {
		for i := 0; i < len(names) && err == nil; i++ {
			names[i], err = plan.ParseName(names[i])
		}
	}
	if i := slices.IndexFunc(g.Accept, isBuiltin); i >= 0 {
		err = fmt.Errorf("%s would let that party call every handler: accept a pattern of your own that uses it", g.Accept[i])
	}
	return g, err
}

// Resources are what a party's engine has at one moment.
type Resources struct {
	Handlers []string
	// Slots is how many calls can run at once in the places that have all of these handlers. It is zero if there is none.
	Slots func(handlers ...string) int
	// Workers counts the live workers, WorkerSlots their slots, and Busy the slots that are in use.
	Workers, WorkerSlots, Busy int
	// Latency is how long each handler's recent calls have taken.
	Latency  map[string]time.Duration
	Gateways map[agreement.Party]Gateway
}

// A Chooser picks the implementation for one task that names a pattern.
type Chooser struct {
	// Registry is all that the party sees. Only the patterns of [Chooser.Authors] are used.
	Registry Registry
	Party    agreement.Party
	Resources
	Values calls.Values
	// Via has the parties that have handed the task on, to which it cannot go back.
	Via []agreement.Party
	// Expanding has the choices that are being carried out around the task on the same input, the outermost first.
	Expanding []engine.Choice

	input   engine.Data
	trusted Registry
	fitted  map[fitKey]*fit
}

// A NoFitError is the verdict that a pattern cannot be carried out.
type NoFitError struct {
	Reason string
	// Absent means that a handler or a worker is missing, so that the pattern may fit later.
	Absent bool
}

func (m *NoFitError) Error() string { return m.Reason }

func noFit(format string, args ...any) error { return &NoFitError{fmt.Sprintf(format, args...), false} }
func noFitYet(format string, args ...any) error {
	return &NoFitError{fmt.Sprintf(format, args...), true}
}

func isAbsent(err error) bool {
	verdict, ok := errors.AsType[*NoFitError](err)
	return ok && verdict.Absent
}

func cycle(path []string, link string) error { return noFit("cycle: %s", strings.Join(path, link)) }

// mismatch wraps a type error. It returns nil for nil.
func mismatch(what string, err error) error {
	if err == nil {
		return nil
	}
	return noFit("type mismatch: %s: %s", what, strings.TrimPrefix(err.Error(), "type error: "))
}

// Authors lists the parties whose patterns are used, in the order in which they are tried: this party, and then its gateways.
func (c *Chooser) Authors() []agreement.Party {
	return slices.Insert(c.gateways(func(party agreement.Party) bool { return c.Gateways[party].Patterns }), 0, c.Party)
}

// gateways lists the configured gateways that pass a test, sorted.
func (c *Chooser) gateways(keep func(agreement.Party) bool) []agreement.Party {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Gateways)), func(party agreement.Party) bool { return !keep(party) })
}

func (c *Chooser) mayHand(pattern string, to agreement.Party) bool {
	return slices.Contains(c.Gateways[to].Hand, pattern) && to != c.Party && !slices.Contains(c.Via, to)
}

func (c *Chooser) gatewaysFor(pattern string) []agreement.Party {
	return c.gateways(func(party agreement.Party) bool { return c.mayHand(pattern, party) })
}

// Choose returns the definition to run for a task that names a pattern, and needs an output of type returns.
// If nothing fits, the error is a [*NoFitError].
func (c *Chooser) Choose(ctx context.Context, name string, input engine.Data, returns *expr.Type) (_ engine.Answer, err error) {
	c.trusted, c.fitted = c.Registry.Of(c.Authors()...), map[fitKey]*fit{}
	if c.input, err = c.Values.Resolve(ctx, input); err != nil {
		return engine.Answer{}, err
	}
	if isBuiltin(name) {
		return c.expand(ctx, name)
	}
	at := trail{inputKnown: true}
	for _, outer := range c.Expanding {
		at.sameInput = append(at.sameInput, outer.Pattern)
	}
	f, err := c.fit(name, at)
	if err == nil {
		err = cmp.Or(f.general.checkInput(c.input), mismatch("pattern "+name, returns.Accepts("its output", f.general.Returns)))
	}
	if err != nil {
		return engine.Answer{}, err
	}
	return engine.Answer{Choice: new(f.choice()), Files: f.Definition.Files}, nil
}

// LostHandler explains why nothing fits a task inside a chosen implementation. That implementation was chosen because the
// task's pattern fitted for some input. If it now fits for none, a handler has gone since, and LostHandler is true.
// Otherwise it is only the task's own input that nothing fits. Call it after Choose.
func (c *Chooser) LostHandler(t *plan.Task) bool {
	name, err := plan.ParseName(t.Value.Constant())
	return err == nil && slices.ContainsFunc(patternsOf(t, name), func(needed string) bool {
		_, err := c.fit(strings.ToLower(needed), trail{})
		return err != nil
	})
}

// checkCondition fails unless an implementation's condition holds. One that needs an input which is not known yet passes.
func (c *Chooser) checkCondition(i *Implementation, inputKnown bool) error {
	if i.If == nil || !inputKnown && i.readsInput() {
		return nil
	}
	switch holds, err := i.If.Holds(c.variable); {
	case err != nil:
		return noFit("%v", err)
	case !holds:
		return &NoFitError{"it needs " + i.If.Source, !i.readsInput()}
	}
	return nil
}

// variable gives the value of one of conditionEnv's variables.
func (c *Chooser) variable(name string) expr.Value {
	if name == "input" {
		return expr.Read(c.input)
	}
	thousandths := func(f float64) float64 { return math.Round(f*1000) / 1000 }
	latency := map[string]float64{}
	for _, handler := range c.Handlers {
		latency[handler] = thousandths(float64(c.Latency[handler]) / float64(time.Millisecond))
	}
	data, _ := json.Marshal(map[string]any{ // names and finite numbers cannot fail
		"size": len(c.input), "handlers": c.Handlers, "latency": latency, "gateways": slices.Sorted(maps.Keys(c.Gateways)),
		"workers": c.Workers, "slots": c.WorkerSlots, "load": thousandths(float64(c.Busy) / float64(max(c.WorkerSlots, 1))),
	}[name])
	return expr.Read(data)
}
