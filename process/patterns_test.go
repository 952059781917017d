package process_test

import (
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/process"
)

func TestGatewaysThatShareAPatternDoNotHandItInACircle(t *testing.T) {
	w := newWorld(t)
	names := []string{"self", "round", "endless"}
	open := func(party agreement.Party, handlers ...string) *process.Engine {
		g := process.Gateway{Accept: names, Hand: names, Patterns: true}
		all := gateways{"firm": g, "beta": g, "gamma": g}
		config := process.Config{Party: party, Handlers: new(tally).handlers(handlers...), Gateways: all}
		return w.open(config, "{process: p, tasks: {a: {pattern: =id}}}")
	}
	e := open("firm", "sum")
	open("beta", "sum")
	open("gamma", "sum", "last")
	w.ok(e.AddPatterns(w.ctx, []byte(`
- pattern: self
  input: [any]
  implementations:
    - {name: abroad, if: size > 3, gateway: beta}
    - {name: here, call: sum}
- pattern: round
  implementations:
    - {if: size > 3, gateway: firm}
    - {if: size > 3, gateway: beta}
    - {if: size > 3, gateway: gamma}
    - {call: last}
- {pattern: endless, implementations: [{if: size > 3, gateway: beta}, {if: size > 3, gateway: firm}]}`)))
	w.ends(e, w.start(e, "p", "self", "[1,2]"), `done "sum"`)
	w.ends(e, w.start(e, "p", "round", "[1,2]"), `done "last"`)
	w.ends(e, w.start(e, "p", "endless", "[1,2]"), "at gateway beta: beta: cycle: pattern endless")
}

func TestAPatternDoesNotComeBackToItselfWithTheSameInput(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{Handlers: new(tally).handlers("hatch", "lay")}, "{process: p, tasks: {a: {pattern: =id}}}")
	w.ok(e.AddPatterns(w.ctx, []byte(`
- {pattern: again, implementations: [{if: size > 0, pattern: again, with: =input}, {call: lay}]}
- {pattern: computed, implementations: [{if: size > 0, gateway: '="fi" + "rm"'}, {call: lay}]}
- {pattern: hen, implementations: [{pattern: egg}, {call: lay}]}
- {pattern: egg, implementations: [{pattern: hen}, {call: hatch}]}
- {pattern: down, implementations: [{if: input > 0, pattern: down, with: =input - 1}, {set: =input}]}
- {pattern: nested, implementations: [{if: size > 0, tasks: {x: {pattern: nested}}}, {call: lay}]}
- {pattern: there, implementations: [{if: size > 0, pattern: back}, {call: lay}]}
- {pattern: back, implementations: [{if: size > 0, pattern: there}]}
- {pattern: hidden, implementations: [{if: size > 0, pattern: hidden, with: =input + 0}, {call: lay}]}
- {pattern: up, implementations: [{if: input > 0, tasks: {x: {pattern: up, with: =input + 1}}}]}`)))
	for name, want := range map[string]string{
		"again": `"lay"`, "computed": `"lay"`, "hen": `"hatch"`, "down": "0", "nested": `"lay"`, "there": `"lay"`, "hidden": `"lay"`,
	} {
		w.ends(e, w.start(e, "p", name, "3"), "done "+want)
	}
	w.ends(e, w.start(e, "p", "up", "3"), "does a process or a pattern call itself without end?")
}

func TestAPatternServesForWhatItSaysItIsEvenIfThatIsNotRegistered(t *testing.T) {
	w := newWorld(t)
	for party, handlers := range map[agreement.Party][]string{"named": {"sum", "count"}, "all": {"sum", "count", "*"}} {
		e := w.open(process.Config{Party: party, Handlers: new(tally).handlers(handlers...)}, uses("total"))
		w.ok(e.AddPatterns(w.ctx, []byte(`
- {pattern: add-up, is: [total], input: [any], implementations: [{name: small, if: size < 20, call: sum}]}
- {pattern: letters, is: [add-up], implementations: [{name: all, call: count}]}`)))
		chosen := w.ends(e, w.start(e, "p", "list", "[1,2]"), `done "sum"`).Tasks[0].Chosen
		if chosen != "total, as add-up/small by "+string(party) {
			t.Errorf("the choice is %q", chosen)
		}
		w.ends(e, w.start(e, "p", "text", `"abc"`), `done "count"`)
	}
}
