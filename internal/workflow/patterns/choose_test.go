package patterns

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

func authored(t *testing.T, author agreement.Party, source string) Registry {
	t.Helper()
	all, err := Parse([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range all {
		p.Author = author
	}
	return all
}

// chooser is for the party "firm", which has these patterns, and two slots for each handler. Its values are all small.
func chooser(t *testing.T, source string, handlers ...string) *Chooser {
	t.Helper()
	slots := func(needed ...string) int {
		if slices.ContainsFunc(needed, func(name string) bool { return !slices.Contains(handlers, name) }) {
			return 0
		}
		return 2
	}
	return &Chooser{
		Party: "firm", Registry: authored(t, "firm", source), Values: calls.Values{},
		Resources: Resources{Handlers: handlers, Slots: slots},
	}
}

// chooses checks a part of the choice, or of the verdict after "never: " or "not yet: ".
func chooses(t *testing.T, c *Chooser, pattern, input, want string) engine.Answer {
	t.Helper()
	answer, err := c.Choose(t.Context(), pattern, engine.Data(input), nil)
	got := answer.Choice.String()
	if verdict, ok := errors.AsType[*NoFitError](err); ok {
		got = map[bool]string{false: "never: ", true: "not yet: "}[verdict.Absent] + verdict.Reason
	} else if err != nil {
		t.Fatal(err)
	}
	start, rest, _ := strings.Cut(want, "…")
	if !strings.HasPrefix(got, start) || !strings.Contains(got, rest) {
		t.Errorf("%s on %s:\n got %s\nwant %s", pattern, input, got, want)
	}
	return answer
}

func TestTheFirstImplementationThatFitsIsChosen(t *testing.T) {
	const source = `
- {pattern: sort, implementations: [{name: small, if: size < 4, set: =input}, {name: quick, call: quick}]}
- {pattern: bubble, is: [sort], implementations: [{name: slow, call: slow}]}`
	chooses(t, chooser(t, source, "quick", "slow"), "sort", "[1]", "sort, as small by firm")
	chooses(t, chooser(t, source, "quick", "slow"), "sort", "[2,1]", "sort, as quick by firm")
	chooses(t, chooser(t, source, "slow"), "sort", "[2,1]", "sort, as bubble/slow by firm")
	chooses(t, chooser(t, source, "slow"), "slow", "[2,1]", "slow, as the handler of that name")
	chooses(t, chooser(t, source), "sort", "[2,1]", "not yet: …sort/small: it needs size < 4; sort/quick: no handler quick is there")
}

func TestOnlyMissingResourcesAreWorthWaitingFor(t *testing.T) {
	c := chooser(t, `
- {pattern: small, implementations: [{if: size < 2, set: 1}]}
- {pattern: wide, implementations: [{if: workers > 8, set: 1}]}
- {pattern: typed, input: {n: int}, returns: int, implementations: [{set: 1}]}`)
	chooses(t, c, "small", "100", "never: …it needs size < 2")
	chooses(t, c, "typed", "{}", "never: type mismatch: pattern typed: input.n is missing")
	chooses(t, c, "wide", "1", "not yet: …it needs workers > 8")
	chooses(t, c, "other", "1", "not yet: unknown pattern other")
	if _, err := c.Choose(t.Context(), "typed", engine.Data(`{"n":1}`), expr.String); !strings.Contains(fmt.Sprint(err), "its output") {
		t.Errorf("an output of another type gives %v", err)
	}
}

func TestAConditionSeesTheResources(t *testing.T) {
	c := chooser(t, `
pattern: p
implementations:
  - name: seen
    set: 1
    if: >
      input.n == 1.50 && size == 10 && handlers == ["a", "b"] && latency.a == 1.5 && latency.b == 0 &&
      workers == 2 && slots == 3 && load == 0.333 && gateways == ["beta"]`, "a", "b")
	c.Workers, c.WorkerSlots, c.Busy = 2, 3, 1
	c.Latency, c.Gateways = map[string]time.Duration{"a": 1500 * time.Microsecond}, map[agreement.Party]Gateway{"beta": {}}
	chooses(t, c, "p", `{"n":1.50}`, "p, as seen")
	const none = `{pattern: p, implementations: [{name: seen, set: 1, if: "handlers + gateways == [] && load == 0"}]}`
	chooses(t, chooser(t, none), "p", "1", "p, as seen")
}

func TestAnImplementationThatWouldComeBackOnTheSameInputIsPassedOver(t *testing.T) {
	for name, c := range map[string]struct{ first, want string }{
		"directly":           {"pattern: p", "here"},
		"in a compound task": {"tasks: {x: {tasks: {y: {pattern: p}}}}", "here"},
		"after another task": {"tasks: {a: {call: sum}, x: {when: a.done, pattern: p, with: =input}}", "here"},
		"through another":    {"pattern: back", "here"},
		"with no other way":  {"pattern: back-or-large", "here"},
		"at its own gateway": {"gateway: firm", "here"},
		"on another input":   {"pattern: p, with: [1]", "first"},
		"on an output":       {"tasks: {a: {call: sum}, x: {when: a.done, pattern: p}}", "first"},
		"inside, on another": {"with: [1], tasks: {x: {pattern: p}}", "first"},
		"on each item":       {"each: =input, pattern: p, with: =item", "first"},
		"behind a gate":      {"tasks: {x: {when: size(input) > 9, pattern: back-or-large, with: =input}}", "first"},
	} {
		t.Run(name, func(t *testing.T) {
			source := `
- {pattern: p, implementations: [{name: first, if: size > 3, ` + c.first + `}, {name: here, call: sum}]}
- {pattern: back, implementations: [{if: size > 3, pattern: p}]}
- {pattern: back-or-large, implementations: [{if: size > 3, pattern: p}, {if: size > 100, call: sum}]}`
			chooses(t, chooser(t, source, "sum"), "p", "[1,2]", "p, as "+c.want)
		})
	}
}

func TestAnImplementationThatIsRunningOnTheSameInputIsNotChosenAgain(t *testing.T) {
	c := chooser(t, `{pattern: p, implementations: [{name: hidden, pattern: '="p"'}, {name: here, call: sum}]}`, "sum")
	c.Expanding = append(c.Expanding, *chooses(t, c, "p", "1", "p, as hidden").Choice)
	chooses(t, c, "p", "1", "p, as here")
}

func TestWorkGoesOnlyToGatewaysThatTheConfigurationAllows(t *testing.T) {
	c := chooser(t, `{pattern: p, implementations: [{name: abroad, gateway: beta}]}`)
	chooses(t, c, "p", "1", "never: …the configuration does not hand p to beta")
	c.Gateways = map[agreement.Party]Gateway{"beta": {Hand: []string{"p"}}}
	chooses(t, c, "p", "1", "p, as abroad")
	c.Via = []agreement.Party{"beta"}
	chooses(t, c, "p", "1", "never: …it would go back to beta")
}

func TestAnotherPartysPatternsCountOnlyIfTheConfigurationSaysSo(t *testing.T) {
	c := chooser(t, `{pattern: both, implementations: [{name: ours, set: 1}]}`)
	c.Registry = slices.Concat(authored(t, "beta", `
- {pattern: both, implementations: [{name: theirs, set: 1}]}
- {pattern: only, implementations: [{name: theirs, set: 1}]}
- {pattern: leak, implementations: [{gateway: =input}]}`), c.Registry)
	chooses(t, c, "only", "1", "never: unknown pattern only: beta has one")
	c.Gateways = map[agreement.Party]Gateway{"beta": {Patterns: true}}
	chooses(t, c, "only", "1", "only, as theirs by beta")
	chooses(t, c, "both", "1", "both, as ours by firm")
	chooses(t, c, "leak", `"gamma"`, "never: …it computes what it hands to whom")
}

func TestALostHandlerDiffersFromAnInputThatNothingFits(t *testing.T) {
	const source = `
- {pattern: outer, implementations: [{pattern: picky, with: =input + 1}]}
- {pattern: picky, implementations: [{if: size < 2, call: work}, {call: absent}]}`
	for lost, handlers := range map[bool][]string{false: {"work"}, true: nil} {
		c := chooser(t, source, handlers...)
		chooses(t, c, "picky", "100", "not yet: ")
		if got := c.LostHandler(c.Registry[0].Implementations[0].Definition.Root.Tasks[0]); got != lost {
			t.Errorf("with the handlers %q, LostHandler is %v", handlers, got)
		}
	}
}

func TestBuiltInPatternsKeepEveryItemInOrder(t *testing.T) {
	const items = `"items":[1,2,3,4,5,6,7,8,9,10]`
	c := chooser(t, "{pattern: unused}", "a", "b")
	splits := func(pattern, parameters, want string, handlers ...string) {
		t.Helper()
		answer := chooses(t, c, pattern, "{"+items+","+parameters+"}", pattern+": "+want)
		if joined, err := Join(t.Context(), engine.Call{Input: answer.Output}); err != nil || `"items":`+string(joined) != items {
			t.Errorf("the parts are %s: %v", answer.Output, err)
		}
		if d, err := plan.Compile(answer.Files); err != nil || !slices.Equal(d.Handlers(), handlers) {
			t.Errorf("the definition is %s: %v", answer.Files, err)
		}
	}
	const stages = `"stages":["a","b"]`
	splits("map-reduce", `"map":"a","reduce":"b"`, "10 items in 8 parts, for 2 slots", "a", "b")
	splits("map-reduce", `"map":"a","reduce":"b","batch":4`, "10 items in 3 parts", "a", "b")
	splits("map-reduce", fmt.Sprint(`"map":"a","reduce":"b","batch":`, math.MaxInt), "10 items in 1 parts", "a", "b")
	splits("pipeline", stages, "10 items in 8 batches, 4 at a time, all stages together", "a", "b", JoinHandler)
	splits("pipeline", stages+`,"placement":"apart"`, "…the stages apart", "a", "b", JoinHandler)
	c.Workers, c.Latency = 2, map[string]time.Duration{"a": hopTime / 2}
	splits("pipeline", stages, "…all stages together", "a", "b", JoinHandler)
	c.Latency["b"] = hopTime
	splits("pipeline", stages, "…the stages apart", "a", "b", JoinHandler)

	batches := func(n int) string { return `{"batch":1,` + stages + `,"items":[0` + strings.Repeat(",0", n-1) + "]}" }
	chooses(t, c, "pipeline", batches(maxParts), "pipeline: 256 items in 256 batches")
	chooses(t, c, "pipeline", batches(maxParts+1), "never: …the limit is 256")
	chooses(t, c, "pipeline", "{"+items+`,"map":"a"}`, "never: type mismatch: pattern pipeline: its input must be")
}

func TestGatewaysCanDoAllOfAMapping(t *testing.T) {
	const input = `{"items":[1,2],"map":"far","reduce":"b"}`
	c := chooser(t, "{pattern: unused}", "b")
	chooses(t, c, "map-reduce", input, "not yet: unknown pattern far")
	c.Gateways = map[agreement.Party]Gateway{"beta": {Hand: []string{"far"}, Timeout: time.Minute}}
	const want = `[{"gateway":"beta","timeout":"1m0s","items":[1]},{"gateway":"beta","timeout":"1m0s","items":[2]}]`
	if parts := chooses(t, c, "map-reduce", input, "map-reduce: …gateway beta").Output; string(parts) != want {
		t.Errorf("the parts are %s", parts)
	}
}

func TestAGatewayMayNotStartABuiltInPattern(t *testing.T) {
	if g, err := (Gateway{Accept: []string{" Audit"}, Hand: []string{"Pipeline"}}).Canonical(); err != nil || g.Accept[0] != "audit" {
		t.Errorf("got %+v, %v", g, err)
	}
	if _, err := (Gateway{Accept: []string{"Pipeline"}}).Canonical(); !strings.Contains(fmt.Sprint(err), "every handler") {
		t.Errorf("got %v", err)
	}
}
