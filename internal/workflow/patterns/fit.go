package patterns

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// This file is the depth-first search for an implementation that can run here, together with all the patterns that it names.

// maxReason bounds the reasons of all implementations together, which nest.
const maxReason = 2000

// A fit is an implementation that can run here.
type fit struct {
	// general is the pattern that was asked for, and pattern the one that has the implementation: the same, or a kind of it.
	general, pattern *Pattern
	*Implementation
	// handlers are those that it calls, through other patterns too.
	handlers []string
}

type fitKey struct {
	pattern    string
	inputKnown bool
}

// choice is f as the engine stores it.
func (f *fit) choice() engine.Choice {
	name := f.Name
	if f.pattern.Name != f.general.Name {
		name = text.Clip(f.pattern.Name+"/"+f.Name, agreement.MaxNameLength)
	}
	return engine.Choice{Pattern: f.general.Name, Implementation: name, Author: f.pattern.Author}
}

// A trail says how the search has reached a pattern.
type trail struct {
	// path has the patterns whose implementations lead to it, the outermost first.
	path []string
	// sameInput has the patterns around it that have the same input as it has.
	sameInput []string
	// inputKnown means that it is certain to run, on the input that was given to Choose.
	inputKnown bool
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

// fit finds the first implementation that can run here: of the named pattern, and then of those that are kinds of it.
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
		return c.fitHandler(name)
	}
	kinds, err := c.kinds(name, []string{name})
	if err != nil {
		return nil, err
	}
	var reasons []string
	absent := len(named) == 0 // since a handler of that name would do
	for _, p := range slices.Concat(named, kinds) {
		// A name that appears only under "is" has no types of its own, and takes those of each pattern that is a kind of it.
		general := &Pattern{Name: name, Input: p.Input, Returns: p.Returns}
		var typeErr error
		if len(named) > 0 {
			general, typeErr = named[0], p.checkStandsFor(named[0])
		} else if at.inputKnown {
			typeErr = p.checkInput(c.input)
		}
		for _, i := range p.Implementations {
			f := &fit{general: general, pattern: p, Implementation: i}
			err := cmp.Or(typeErr, c.checkCondition(i, at.inputKnown))
			if err == nil {
				err = c.fitTasks(f, at)
			}
			if err == nil {
				c.fitted[key] = f
				return f, nil
			}
			reasons, absent = append(reasons, fmt.Sprintf("%s/%s: %v", p.Name, i.Name, err)), absent || isAbsent(err)
		}
	}
	if len(named) == 0 && c.Slots(name) > 0 { // the handler "*" takes it
		return c.fitHandler(name)
	}
	reason := cmp.Or(strings.Join(reasons, "; "), "it has none, and neither has a pattern that is a "+name)
	return nil, &NoFitError{text.Clip(fmt.Sprintf("no implementation of pattern %s fits: %s", name, reason), maxReason), absent}
}

// fitHandler lets a handler stand for the pattern of its name, where the registry has none.
func (c *Chooser) fitHandler(name string) (*fit, error) {
	if c.Slots(name) > 0 {
		d, err := define(fmt.Sprintf("{process: %q, tasks: {run: {call: %[1]q}}}", name))
		p := &Pattern{Name: name}
		return &fit{p, p, &Implementation{Name: "handler", Definition: d}, []string{name}}, err
	}
	if others := c.Registry.Named(name); len(others) > 0 {
		return nil, noFit("unknown pattern %s: %s has one, which is used here only with patterns: true "+
			"under its name in gateways", name, others[0].Author)
	}
	return nil, noFitYet("unknown pattern %s: it is not in the registry, and no handler here has that name", name)
}

// kinds lists the patterns that are kinds of a general one, directly or through others.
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

// fitTasks checks the handlers, gateways and patterns that an implementation names, as far as they are known before it runs.
func (c *Chooser) fitTasks(f *fit, at trail) error {
	// This ends a recursion that the definitions do not show, such as one through a computed name or input.
	if at.inputKnown && slices.Contains(c.Expanding, f.choice()) {
		return noFit(sameInputCycle, f.general.Name)
	}
	for _, t := range f.Definition.Tasks {
		if t.Kind == plan.Call && c.Slots(t.Handlers...) == 0 {
			return noFitYet("no handler %s is there", strings.Join(t.Handlers, " with "))
		}
		f.handlers = append(f.handlers, t.Handlers...)
		if t.Kind == plan.Pattern {
			if err := c.fitPatternTask(f, t, at); err != nil {
				return err
			}
		}
	}
	return nil
}

const sameInputCycle = "cycle: it would run pattern %s here again, on the same input"

func (c *Chooser) fitPatternTask(f *fit, t *plan.Task, at trail) error {
	// Both are empty if they are computed.
	name, _ := plan.ParseName(t.Value.Constant())
	gateway, _ := agreement.ParseParty(t.Party.Constant())
	inner, elsewhere := at.into(f, t), t.Party != nil && gateway != c.Party
	switch {
	case t.Party != nil && (name == "" || gateway == "") && f.pattern.Author != c.Party:
		return noFit("it computes what it hands to whom, which only this party's own patterns may")
	case name == "", elsewhere && gateway == "":
		return nil
	case elsewhere && slices.Contains(c.Via, gateway):
		return noFit("cycle: it would go back to %s, which has handed it on", gateway)
	case elsewhere && !c.mayHand(name, gateway):
		return noFit("the configuration does not hand %s to %s", name, gateway)
	case elsewhere:
		return nil
	case slices.Contains(at.path, name) && !f.readsInput():
		return cycle(append(inner.path, name), " needs ")
	case slices.Contains(inner.sameInput, name), inner.sameInput != nil && name == f.pattern.Name:
		return noFit(sameInputCycle, name)
	case slices.Contains(inner.path, name) && f.readsInput(): // its condition ends the recursion
		return nil
	case isBuiltin(name): // the patterns that it runs get other inputs than it does
		inner = trail{path: inner.path}
	}
	for _, needed := range patternsOf(t, name) {
		found, err := c.fit(strings.ToLower(needed), inner)
		if isAbsent(err) && slices.Contains(t.With.Names("map"), needed) && len(c.gatewaysFor(needed)) > 0 {
			continue // gateways can do all of the mapping
		}
		if err == nil && needed == name {
			err = mismatch(fmt.Sprintf("task %s uses pattern %s", t.Name, name), found.general.checkUse(t))
		}
		if err != nil {
			return err
		}
		f.handlers = append(f.handlers, found.handlers...)
	}
	return nil
}

// patternsOf lists the patterns that a task is known to need: the one that it names, or the parameters of a built-in one.
func patternsOf(t *plan.Task, name string) []string {
	if !isBuiltin(name) {
		return []string{name}
	}
	return slices.Concat(t.With.Names("map"), t.With.Names("reduce"), t.With.Names("stages"))
}
