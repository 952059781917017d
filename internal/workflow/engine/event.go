package engine

import (
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
)

// Post stores an event, unless it is a repeat, and has it delivered. n is its number in its topic, or 0 to look that up.
func (s *step) Post(e eventlog.Event, n int) {
	at, awaited := eventlog.Append(s, &e, n)
	if at == nil {
		return
	}
	if e.ID != "" && eventlog.FeedOf(e.Type) != "" {
		s.clearRequests(eventlog.TopicOf(e.Type, e.Key, e.ID))
	}
	if awaited || len(repository.OnEvent(e.Type).Processes(s)) > 0 {
		s.send(machine.Key{}, message{Kind: msgFanOut, Event: at})
	}
}

func (s *step) fanOut(at *store.Address) {
	e := eventlog.Get(s, at.Key())
	if e == nil {
		return
	}
	for _, t := range e.Topics() {
		s.fanOutPage(at, t, 0)
	}
	for _, name := range repository.OnEvent(e.Type).Processes(s) {
		s.send(machine.Key{}, message{Kind: msgTrigger, From: name, Event: at})
	}
}

// startedBy returns the instance of a process that an event is to start, if the process selects the event.
// If the instance's id cannot be computed, it returns the error, and an instance with the event's key as its id.
func (r *Reader) startedBy(name string, e *eventlog.Event) (ref Ref, selected bool, err error) {
	d := r.Current(name)
	if d == nil || d.Start == nil || d.Start.Event == nil || e.Error != "" {
		return ref, false, nil
	}
	vars := func(string) expr.Value { return expr.Read(e.Value()) }
	selector := d.Start.Event
	key, keyErr := selector.Key.Text(vars, eventlog.AnyKey)
	source, sourceErr := selector.Source.Text(vars, "")
	onTopic := e.Type == selector.Type && (key == eventlog.AnyKey || key == e.Key)
	if keyErr != nil || sourceErr != nil || !onTopic || !selects(selector, source, e, vars) {
		return ref, false, nil
	}
	id, err := d.Start.ID.Text(vars, e.Key)
	if err == nil {
		id, err = agreement.ParseID(id)
	}
	ref = Ref{ID: id, Process: name}
	if err != nil {
		ref.ID = e.Key
	}
	if e.From != r.Party {
		ref.From = e.From
	}
	return ref, true, err
}

// startedByEvent lists the instances that an event is to start, whether or not they exist already.
func (r *Reader) startedByEvent(e *eventlog.Event) (instances []Ref) {
	for _, name := range repository.OnEvent(e.Type).Processes(r) {
		if ref, selected, _ := r.startedBy(name, e); selected {
			instances = append(instances, ref)
		}
	}
	return instances
}

// startOnEvent starts the instance that an event calls for. If one with that id exists, it does nothing.
func (s *step) startOnEvent(name string, at *store.Address) {
	e := eventlog.Get(s, at.Key())
	if e == nil {
		return
	}
	ref, selected, err := s.startedBy(name, e)
	if !selected || e.At < repository.Get(s, name).Since || store.Has(s, ref.Key()) {
		return
	}
	if err == nil {
		err = s.start(Start{Ref: ref, Input: e.Data})
	}
	if err != nil {
		s.failAtStart(ref, e.Data, "the event cannot start it: "+err.Error())
	}
}

// selects reports whether an event has the source, unless that is empty, and passes the selector's condition.
func selects(selector *plan.Selector, source string, e *eventlog.Event, vars expr.Vars) bool {
	if source != "" && source != e.Source {
		return false
	}
	return selector.If == nil || holds(selector.If, map[string]expr.Value{"event": expr.Read(e.Value())}, vars)
}

// warnOfTakenIDs records that an event will start no instance, because another source has used its key before.
// Two sources may well report the same thing, so the event is stored all the same.
func (s *step) warnOfTakenIDs(e *eventlog.Event) {
	var taken []string
	for _, ref := range s.startedByEvent(e) {
		if store.Has(s, ref.Key()) {
			taken = append(taken, ref.Process)
		}
	}
	if len(taken) == 0 {
		return
	}
	if first := eventlog.Get(s, eventlog.TopicOf(e.Type, e.Key).EventKey(1)); first == nil || first.Source == e.Source {
		return
	}
	s.receipt.Warning = store.Clip(fmt.Sprintf("the event is stored, but starts no instance of %.100s: "+
		"another source has used its key. If they mean different things, say which party each is from, "+
		`or give start an id such as '=event.source + "/" + event.key'`, strings.Join(taken, ", ")))
	kept := agreement.Refusal{Code: agreement.CodeConflict, Message: s.receipt.Warning, ID: e.Key, Party: s.Party}
	deadletter.Keep(s.tx, s.position, kept)
}

// fanOutPage notifies one page of a topic's waiters, and leaves the next page to a step of its own.
func (s *step) fanOutPage(event *store.Address, t eventlog.Topic, n int) {
	waiters, next := eventlog.Waiters(s, t, n)
	for _, w := range waiters {
		s.send(w.To.Key(), message{Kind: msgEvent, Task: w.Task, Event: event, Topic: t})
	}
	if next != 0 {
		s.send(machine.Key{}, message{Kind: msgPage, Event: event, Topic: t, Page: next})
	}
}
