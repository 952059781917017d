package patterns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// A Gateway is what a party's configuration says of another party's engine.
type Gateway struct {
	// Accept has the patterns and processes that it may start here, and Hand the patterns that may go there.
	Accept, Hand []string
	// Patterns means that its patterns are used here.
	Patterns bool
	// Timeout is when a map-reduce takes a part back.
	Timeout time.Duration
}

// Canonical checks the names that a user gave.
func (g Gateway) Canonical() (_ Gateway, err error) {
	g.Accept, g.Hand = slices.Clone(g.Accept), slices.Clone(g.Hand)
	for _, names := range [][]string{g.Accept, g.Hand} {
		for i := 0; i < len(names) && err == nil; i++ {
			names[i], err = plan.ParseName(names[i])
		}
	}
	if i := slices.IndexFunc(g.Accept, func(name string) bool { return builtins[name] != nil }); i >= 0 {
		err = fmt.Errorf("%s would let that party call every handler: accept a pattern of your own that uses it", g.Accept[i])
	}
	return g, err
}

// Resources are what a gateway has at one moment.
type Resources struct {
	Handlers []string
	// Slots is how many calls of some handlers can run at once, each in one place. It is zero if no place has them all.
	Slots func(handlers ...string) int
	// Workers counts the live ones. Busy of their WorkerSlots are taken.
	Workers, WorkerSlots, Busy int
	// Latency is the time that a handler's calls have taken of late.
	Latency  map[string]time.Duration
	Gateways map[agreement.Party]Gateway
}

// Values holds large values by reference.
type Values interface {
	Resolve(ctx context.Context, data engine.Data) (engine.Data, error)
	Shrink(ctx context.Context, data engine.Data, limit int) (engine.Data, error)
}

// A Chooser expands patterns for one task.
type Chooser struct {
	// Registry is all that the party sees. It uses its own patterns, and those of the gateways that it has said it does.
	Registry Registry
	Party    agreement.Party
	Resources
	Values Values
	// Via has the parties that have handed the task on, to which it cannot go back.
	Via []agreement.Party
	// Expanding has the choices that are being carried out around the task on the same input, the outermost first.
	Expanding []engine.Choice

	input   engine.Data
	trusted Registry
	fitted  map[fitKey]*fit
}

type fitKey struct {
	pattern    string
	inputKnown bool
}

// A trail says how the search has reached a pattern.
type trail struct {
	// path has the patterns whose implementations lead to it, the outermost first.
	path []string
	// sameInput has the patterns around it that have the same input as it has.
	sameInput []string
	// inputKnown means that it is certain to run, on the input of the task itself.
	inputKnown bool
}

// A Misfit is the verdict that a pattern cannot be carried out. Absent means that a handler's coming would mend it.
type Misfit struct {
	Reason string
	Absent bool
}

func (m *Misfit) Error() string { return m.Reason }

func cycle(path []string, joint string) error {
	return &Misfit{Reason: "cycle: " + strings.Join(path, joint)}
}

func mismatch(what string, err error) error {
	return &Misfit{Reason: fmt.Sprintf("type mismatch: %s: %s", what, strings.TrimPrefix(err.Error(), "type error: "))}
}

// A fit is an implementation whose parts all fit.
type fit struct {
	// general is the pattern that was asked for, and pattern the one that has the implementation.
	general, pattern *Pattern
	*Implementation
	handlers []string
}

// Authors lists those whose patterns count, in the order in which they are tried.
func (c *Chooser) Authors() []agreement.Party {
	authors := []agreement.Party{c.Party}
	for _, party := range slices.Sorted(maps.Keys(c.Gateways)) {
		if c.Gateways[party].Patterns {
			authors = append(authors, party)
		}
	}
	return authors
}

// Choose returns the answer to a task that names a pattern, whose output must have a type. A verdict is a [*Misfit].
func (c *Chooser) Choose(ctx context.Context, name string, input engine.Data, returns *expr.Type) (answer engine.Answer, err error) {
	c.trusted, c.fitted = c.Registry.Of(c.Authors()...), map[fitKey]*fit{}
	if c.input, err = c.Values.Resolve(ctx, input); err != nil {
		return answer, err
	}
	if builtins[name] != nil {
		return c.expand(ctx, name, c.input)
	}
	at := trail{inputKnown: true}
	for _, outer := range c.Expanding {
		at.sameInput = append(at.sameInput, outer.Pattern)
	}
	f, err := c.fit(name, at)
	if err != nil {
		return answer, err
	}
	if err := f.general.takes(c.input); err != nil {
		return answer, err
	}
	if err := returns.Accepts("its output", f.general.Returns); err != nil {
		return answer, mismatch("pattern "+name, err)
	}
	return engine.Answer{Choice: new(f.choice()), Files: f.Definition.Files}, nil
}

// choice is f as the engine stores it.
func (f *fit) choice() engine.Choice {
	name := f.Name
	if f.pattern.Name != f.general.Name {
		name = text.Clip(f.pattern.Name+"/"+f.Name, agreement.MaxNameLength)
	}
	return engine.Choice{Pattern: f.general.Name, Implementation: name, Author: f.pattern.Author}
}

// takes says why an input is not of the pattern's type.
func (p *Pattern) takes(input engine.Data) error {
	if p.Input == nil {
		return nil
	}
	if err := p.Input.Check("input", expr.Read(input)); err != nil {
		return mismatch("pattern "+p.Name, err)
	}
	return nil
}

// Vouched reports whether the choice of the pattern around a task has counted on handlers that have gone since.
// If what is there would do for that choice still, then it is the task's input that nothing fits. Call it after Choose.
func (c *Chooser) Vouched(t *plan.Task) bool {
	name, err := plan.ParseName(t.Value.Constant())
	if err != nil {
		return false
	}
	return slices.ContainsFunc(partsOf(t, name), func(part string) bool {
		_, err := c.fit(strings.ToLower(part), trail{})
		return err != nil
	})
}

// partsOf lists the patterns that a task is known to need before it runs.
func partsOf(t *plan.Task, name string) []string {
	if builtins[name] == nil {
		return []string{name}
	}
	return slices.Concat(t.With.Names("map"), t.With.Names("reduce"), t.With.Names("stages"))
}

// fit finds the first implementation of a pattern, or of one that is a kind of it, that can run here.
func (c *Chooser) fit(name string, at trail) (*fit, error) {
	if slices.Contains(at.path, name) {
		return nil, cycle(append(slices.Clip(at.path), name), " needs ")
	}
	key := fitKey{name, at.inputKnown}
	if f := c.fitted[key]; f != nil {
		return f, nil
	}
	named := c.trusted.Named(name)
	if len(named) == 0 && (len(c.trusted.Kinds(name)) == 0 || slices.Contains(c.Handlers, name)) {
		return c.handler(name)
	}
	candidates, err := c.kinds(name, []string{name})
	if err != nil {
		return nil, err
	}
	var reasons []string
	absent := false
	for _, p := range slices.Concat(named, candidates) {
		for _, i := range p.Implementations {
			// A name that only others say they are has no types of its own, so each of those brings its own.
			f := &fit{general: &Pattern{Name: name, Input: p.Input, Returns: p.Returns}, pattern: p, Implementation: i}
			var err error
			if len(named) > 0 {
				f.general, err = named[0], p.standsFor(named[0])
			} else if at.inputKnown {
				err = p.takes(c.input)
			}
			err = cmp.Or(err, c.holds(i, at.inputKnown))
			// This ends a recursion that the definitions do not show, such as one through a computed name or input.
			if err == nil && at.inputKnown && slices.Contains(c.Expanding, f.choice()) {
				err = sameInputCycle(name)
			}
			if err == nil {
				err = c.fitParts(f, at)
			}
			if err == nil {
				c.fitted[key] = f
				return f, nil
			}
			misfit, _ := errors.AsType[*Misfit](err)
			reasons, absent = append(reasons, fmt.Sprintf("%s/%s: %v", p.Name, i.Name, err)), absent || misfit.Absent
		}
	}
	if len(named) == 0 {
		if c.Slots(name) > 0 { // the handler for all other names
			return c.handler(name)
		}
		absent = true
	}
	if len(reasons) == 0 {
		reasons = []string{"it has none, and neither has a pattern that is a " + name}
	}
	return nil, &Misfit{text.Clip(fmt.Sprintf("no implementation of pattern %s fits: %s", name, strings.Join(reasons, "; ")), 2000), absent}
}

// handler lets a handler stand for the pattern of its name, where the registry has none.
func (c *Chooser) handler(name string) (*fit, error) {
	if c.Slots(name) > 0 {
		d, err := define(fmt.Sprintf("{process: %q, tasks: {run: {call: %[1]q}}}", name))
		p := &Pattern{Name: name}
		return &fit{p, p, &Implementation{Name: "handler", Definition: d}, []string{name}}, err
	}
	if others := c.Registry.Named(name); len(others) > 0 {
		return nil, &Misfit{Reason: fmt.Sprintf("unknown pattern %s: %s has one, which is used here only with patterns: true under its name in gateways", name, others[0].Author)}
	}
	return nil, &Misfit{fmt.Sprintf("unknown pattern %s: it is not in the registry, and no handler here has that name", name), true}
}

// kinds lists the patterns that are a general one, at any remove.
func (c *Chooser) kinds(general string, path []string) (all Registry, err error) {
	for _, p := range c.trusted.Kinds(general) {
		if slices.Contains(path, p.Name) {
			return nil, cycle(append(path, p.Name), " has the kind ")
		}
		further, err := c.kinds(p.Name, append(slices.Clip(path), p.Name))
		all = append(append(all, p), further...)
		if err != nil || len(all) > len(c.trusted) {
			return all, err
		}
	}
	return all, nil
}

func (i *Implementation) readsInput() bool {
	return i.If != nil && (slices.Contains(i.If.Reads, "input") || slices.Contains(i.If.Reads, "size"))
}

// holds says why an implementation's condition does not.
func (c *Chooser) holds(i *Implementation, inputKnown bool) error {
	if i.If == nil || !inputKnown && i.readsInput() {
		return nil
	}
	holds, err := i.If.Holds(func(name string) expr.Value {
		if name == "input" {
			return expr.Read(c.input)
		}
		return c.variable(name, len(c.input))
	})
	if err != nil {
		return &Misfit{Reason: err.Error()}
	} else if !holds {
		return &Misfit{"it needs " + i.If.Source, !i.readsInput()}
	}
	return nil
}

func (c *Chooser) variable(name string, size int) expr.Value {
	texts := func(names []string) expr.Value {
		var list []expr.Value
		for _, name := range names {
			list = append(list, expr.Text(name))
		}
		return expr.List(list)
	}
	fraction := func(f float64) expr.Value { return expr.Read(strconv.AppendFloat(nil, f, 'f', 3, 64)) }
	switch name {
	case "handlers":
		return texts(c.Handlers)
	case "gateways":
		var names []string
		for _, party := range slices.Sorted(maps.Keys(c.Gateways)) {
			names = append(names, string(party))
		}
		return texts(names)
	case "workers":
		return expr.Whole(c.Workers)
	case "slots":
		return expr.Whole(c.WorkerSlots)
	case "load":
		return fraction(float64(c.Busy) / float64(max(c.WorkerSlots, 1)))
	case "latency":
		latency := map[string]expr.Value{}
		for _, handler := range c.Handlers {
			latency[handler] = fraction(float64(c.Latency[handler]) / float64(time.Millisecond))
		}
		return expr.Object(latency)
	}
	return expr.Whole(size)
}

func (c *Chooser) mayHand(pattern string, to agreement.Party) bool {
	return slices.Contains(c.Gateways[to].Hand, pattern) && to != c.Party && !slices.Contains(c.Via, to)
}

// fitParts checks all that an implementation names, as far as that is known before it runs.
func (c *Chooser) fitParts(f *fit, at trail) error {
	tasks := slices.SortedFunc(f.Definition.Walk, func(a, b *plan.Task) int { return cmp.Or(a.Line-b.Line, cmp.Compare(a.Name, b.Name)) })
	for _, t := range tasks {
		if t.Kind == plan.Call && c.Slots(t.Handlers...) == 0 {
			return &Misfit{"no handler " + strings.Join(t.Handlers, " with ") + " is there", true}
		}
		f.handlers = append(f.handlers, t.Handlers...)
		name, _ := plan.ParseName(t.Value.Constant())
		gateway, _ := agreement.ParseParty(t.Party.Constant())
		inner := at.into(f, t)
		switch {
		case t.Kind == plan.Pattern && t.Party != nil && (name == "" || gateway == "") && f.pattern.Author != c.Party:
			return &Misfit{Reason: "it computes what it hands to whom, which only this party's own patterns may"}
		case t.Kind != plan.Pattern || name == "":
		case gateway != c.Party && slices.Contains(c.Via, gateway):
			return &Misfit{Reason: fmt.Sprintf("cycle: it would go back to %s, which has handed it on", gateway)}
		case gateway != "" && gateway != c.Party:
			if !c.mayHand(name, gateway) {
				return &Misfit{Reason: fmt.Sprintf("the configuration does not hand %s to %s", name, gateway)}
			}
		case t.Party != nil && gateway == "": // a computed gateway may be another party
		case slices.Contains(at.path, name) && !f.readsInput():
			return cycle(append(inner.path, name), " needs ")
		case slices.Contains(inner.sameInput, name), inner.sameInput != nil && name == f.pattern.Name:
			return sameInputCycle(name)
		case slices.Contains(inner.path, name) && f.readsInput(): // its condition ends the recursion
		default:
			if err := c.fitPart(f, t, name, inner); err != nil {
				return err
			}
		}
	}
	return nil
}

func sameInputCycle(pattern string) error {
	return &Misfit{Reason: fmt.Sprintf("cycle: it would run pattern %s here again, on the same input", pattern)}
}

// into returns the trail of the pattern that task t of implementation f names.
func (at trail) into(f *fit, t *plan.Task) trail {
	inner := trail{path: append(slices.Clip(at.path), f.general.Name)}
	if same, always := passesInput(f.Definition.Root, true, t); same {
		inner.sameInput, inner.inputKnown = append(slices.Clip(at.sameInput), f.general.Name), at.inputKnown && always
	}
	return inner
}

// passesInput reports whether a task in b, at any depth, gets the implementation's input unchanged, and whether it then runs
// with no gate on the way. blockHasInput says whether b itself has that input.
func passesInput(b *plan.Block, blockHasInput bool, target *plan.Task) (same, always bool) {
	for _, t := range b.Tasks {
		ungated := t.When.Source == ""
		hasInput := t.With == nil && blockHasInput && ungated || t.With != nil && t.With.IsInput()
		if t == target {
			return hasInput, ungated
		}
		if t.Kind != plan.Tasks {
			continue
		}
		if same, always := passesInput(t.Body, hasInput, target); same {
			return true, always && ungated
		}
	}
	return false, false
}

func (c *Chooser) fitPart(f *fit, t *plan.Task, name string, at trail) error {
	if builtins[name] != nil { // its parameters get other inputs than it does
		at = trail{path: at.path}
	}
	for _, partName := range partsOf(t, name) {
		part, err := c.fit(strings.ToLower(partName), at)
		if misfit, ok := errors.AsType[*Misfit](err); ok && misfit.Absent && slices.Contains(t.With.Names("map"), partName) && len(c.gatewaysFor(partName)) > 0 {
			continue
		} else if err != nil {
			return err
		}
		f.handlers = append(f.handlers, part.handlers...)
		if partName != name {
			continue
		}
		if err = t.Returns.Accepts("its output", part.general.Returns); err == nil && t.With != nil {
			err = part.general.Input.Accepts("its input", t.With.Type)
		}
		if err != nil {
			return mismatch(fmt.Sprintf("task %s uses pattern %s", t.Name, name), err)
		}
	}
	return nil
}

func (c *Chooser) gatewaysFor(pattern string) []agreement.Party {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Gateways)), func(party agreement.Party) bool { return !c.mayHand(pattern, party) })
}
