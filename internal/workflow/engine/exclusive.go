package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// Restrict makes an event exclusive to the party whose instances it is for, and refuses one that could be for several.
// group has the entries, open and closed, under the event's key. The warning is for a From that matches no instance.
func (r *Reader) Restrict(e *eventlog.Event, group []machine.Change) (warning string, err error) {
	var starters, candidates []agreement.Party
	for _, c := range group {
		if _, outermost := RefOf(c.Key); !outermost {
			continue
		}
		f := r.Frame(c.Key)
		if f == nil {
			return "", r.Err
		}
		starters = append(starters, f.home())
		if f.block != nil && mayWaitFor(r.definition(f.Definition), e) {
			candidates = append(candidates, f.home())
		}
	}
	list := func(parties []agreement.Party) string {
		return text.Clip(text.Join(slices.Compact(slices.Sorted(slices.Values(parties))), ", "), 400)
	}
	if e.From != "" {
		if len(starters) == 0 || slices.Contains(starters, e.From) || len(r.startedByEvent(e)) > 0 {
			return "", r.Err
		}
		return fmt.Sprintf("the event is stored, but no instance %s is from %s, only from %s", e.Key, e.From, list(starters)), r.Err
	}
	e.Exclusive = &eventlog.Exclusive{Party: cmp.Or(candidates...)}
	if slices.ContainsFunc(candidates, func(p agreement.Party) bool { return p != e.Exclusive.Party }) {
		return "", store.Refuse(agreement.CodeConflict,
			"several parties have started an instance %s, so say which the event is from: %s", e.Key, list(candidates))
	}
	return "", r.Err
}

// mayWaitFor reports whether a definition has a wait that could take the event, whoever has started the instance.
func mayWaitFor(d *plan.Definition, e *eventlog.Event) bool {
	for t := range d.Walk {
		if t.Kind == plan.Pattern && e.Source == "" { // its implementation is not known yet
			return true
		}
		for _, s := range t.Selectors {
			if s.Type == e.Type && !checksSender(&s) && cmp.Or(s.Source.Constant(), e.Source) == e.Source {
				return true
			}
		}
	}
	return false
}

// checksSender reports whether a wait tells the parties' events apart by itself, as with "source: =sender".
func checksSender(s *plan.Selector) bool {
	computedSource := s.Source != nil && s.Source.Constant() == ""
	return computedSource || s.If != nil && slices.Contains(s.If.Reads, "sender")
}

// ownerKey holds the party whose instance was the first to take an exclusive event.
func ownerKey(event machine.Key) machine.Key {
	return machine.Key{Group: "\x00f" + store.Hash(event.Group, event.Name)}
}

// restricts reports whether a wait of this scope can take the event only if that is its party's.
func (f *Frame) restricts(s *plan.Selector, e *eventlog.Event) bool {
	return e.Exclusive != nil && e.Key == f.Key.Group && !checksSender(s)
}

// concerns reports whether the event stored at a key may reach a wait of this scope.
func (f *Frame) concerns(s *plan.Selector, e *eventlog.Event, at machine.Key) bool {
	owner := e.From
	if f.restricts(s, e) {
		owner = *cmp.Or(store.Load[agreement.Party](f.reader, ownerKey(at)), &e.Exclusive.Party)
	}
	return owner == "" || owner == f.home()
}

// claimEvent keeps an exclusive event that has no party yet from the instances of all other parties.
func (r *run) claimEvent(s *plan.Selector, e *eventlog.Event, at machine.Key) {
	if r.restricts(s, e) && e.Exclusive.Party == "" {
		store.PutClosed(r, ownerKey(at), new(r.home()))
	}
}
