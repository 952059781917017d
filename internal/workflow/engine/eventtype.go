package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// maxTypeChecks bounds the instances that one event is checked against before it is stored.
const maxTypeChecks = 16

// typeError returns why an event's data is not what a wait needs. An event with an error fails the wait whatever its data.
func typeError(t *plan.Task, e *eventlog.Event) error {
	if t.Data == nil || e.Error != "" {
		return nil
	}
	return t.Data.Check("data", expr.Read(e.Data))
}

func describeEvent(e *eventlog.Event) string {
	description := e.Type
	if e.ID != "" && eventlog.FeedOf(e.Type) == "" {
		description += " " + e.ID
	}
	if e.Source != "" {
		description += " from " + e.Source
	}
	return strings.TrimSpace(description + " " + cmp.Or(e.Error, excerpt(e.Data)))
}

// turnAway records a stored event of the wrong type. Another wait of the instance may still take it.
func (r *run) turnAway(t *plan.Task, e *eventlog.Event, at machine.Key, err error) {
	r.Tasks[t.Index].TurnedAway = store.Clip(err.Error())
	once := machine.Key{Group: "\x00t" + store.Hash(r.Key.Group, r.Key.Name, t.Name, at.Group, at.Name)}
	if r.spent < stepBudget && !store.Has(r, once) {
		r.Put(once, machine.Entry{Closed: true})
		r.recordTask(t, turnedAway, err.Error()+"; "+describeEvent(e))
	}
}

// checkType refuses an event that each wait which could take it would turn away. Its sender then learns why, and can use
// its id again. If any doubt remains, the event is stored, and each wait judges it.
func (s *step) checkType(e *eventlog.Event, instances []Ref) error {
	all := s.turningAway(e, instances)
	for _, one := range all {
		s.record(one.instance, Record{What: turnedAway, Detail: one.reason.Error() + "; " + describeEvent(e)})
	}
	return eventRefusal(all)
}

// An objection is why an instance would turn an event away.
type objection struct {
	instance Ref
	reason   error
}

func eventRefusal(all []objection) error {
	if len(all) == 0 {
		return nil
	}
	return store.Refuse(agreement.CodeInvalid, "the event is turned away: %v", all[0].reason)
}

// turningAway returns each instance's objection, or none if the event may be of use to any.
func (r *Reader) turningAway(e *eventlog.Event, instances []Ref) (all []objection) {
	waiters, more := eventlog.Waiters(r, eventlog.TopicOf(e.Type, e.Key), 0)
	anyKey, moreOfAnyKey := eventlog.Waiters(r, eventlog.TopicOf(e.Type, eventlog.AnyKey), 0)
	if more+moreOfAnyKey+len(anyKey) > 0 || len(waiters)+len(instances) > maxTypeChecks {
		return nil
	}
	var scopes []machine.Key
	for _, w := range waiters {
		scopes = append(scopes, w.To.Key())
	}
	for _, ref := range instances {
		scopes = append(scopes, ref.Key())
	}
	for _, key := range scopes {
		f := r.frame(key, store.LoadOpen[Scope](r, key))
		if f == nil || f.block == nil || cmp.Or(e.From, f.home()) != f.home() {
			continue
		}
		accepted, reason := judgeType(r.definition(f.Definition), e)
		if accepted {
			return nil
		} else if reason != nil && !slices.ContainsFunc(all, func(o objection) bool { return o.instance == f.Ref() }) {
			all = append(all, objection{f.Ref(), reason})
		}
	}
	if len(all) == 0 || len(r.startedByEvent(e)) > 0 {
		return nil
	}
	return all
}

// judgeType returns why a definition's waits for an event's type would turn it away, or that one of them would not.
func judgeType(d *plan.Definition, e *eventlog.Event) (accepted bool, reason error) {
	for _, t := range d.Tasks {
		if slices.ContainsFunc(t.Selectors, func(s plan.Selector) bool { return s.Type == e.Type }) {
			err := typeError(t, e)
			if err == nil {
				return true, nil
			}
			reason = fmt.Errorf("for task %s of %s, %w", t.Name, d.Name, err)
		}
	}
	return false, reason
}
