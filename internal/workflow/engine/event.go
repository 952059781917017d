package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
)

// onPublished takes an event from the party's subject, and returns its key.
func (s *step) onPublished(data []byte) (string, error) {
	e, err := eventlog.Parse(data)
	if err != nil {
		return e.Key, err
	}
	return e.Key, s.postForUser(e, nil)
}

// postForUser stores an event. instances are those that have its key as their id, as far as the sender has looked them up.
func (s *step) postForUser(e eventlog.Event, instances []Ref) error {
	if err := e.Check(); err != nil {
		return err
	}
	if eventlog.FeedOf(e.Type) != "" || e.Type == eventlog.TypeObject {
		return store.Refuse(agreement.CodeForbidden, "only the engine posts events of type %s: choose another", e.Type)
	}
	e.At = s.now
	s.receipt.Repeat = eventlog.IsRepeat(s, &e)
	if s.receipt.Repeat {
		return nil
	}
	if err := s.checkType(&e, instances); err != nil {
		return err
	}
	s.warnOfTakenIDs(&e)
	s.Post(e, 0)
	return nil
}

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
		s.create(ref, &Scope{Input: e.Data, Began: s.now}, fmt.Errorf("the event cannot start it: %w", err))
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
	if len(taken) == 0 || cmp.Or(eventlog.Get(s, eventlog.TopicOf(e.Type, e.Key).EventKey(1)), e).Source == e.Source {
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

// Restrict makes a Post exclusive to the party whose instances it is for, and refuses one that could be for several.
// group has the entries, open and closed, under the event's key. The warning is for a From that matches no instance.
func (r *Reader) Restrict(post *Command, group []machine.Change) (warning string, err error) {
	e := post.Post
	var starters, candidates []agreement.Party
	for _, c := range group {
		if _, outermost := RefOf(c.Key); !outermost {
			continue
		}
		f := r.Frame(c.Key)
		if f == nil {
			return "", r.Err
		}
		if !c.Entry.Closed {
			post.Instances = append(post.Instances, f.Ref())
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
		warning = fmt.Sprintf("the event is stored, but no instance %s is from %s, only from %s", e.Key, e.From, list(starters))
		return warning, r.Err
	}
	post.Exclusive = &eventlog.Exclusive{Party: cmp.Or(candidates...)}
	if slices.ContainsFunc(candidates, func(p agreement.Party) bool { return p != post.Exclusive.Party }) {
		return "", store.Refuse(agreement.CodeConflict,
			"several parties have started an instance %s, so say which the event is from: %s", e.Key, list(candidates))
	}
	return "", r.Err
}

// mayWaitFor reports whether a definition has a wait that could take the event, whoever has started the instance.
func mayWaitFor(d *plan.Definition, e *eventlog.Event) bool {
	for _, t := range d.Tasks {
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

// restricts reports whether the event's being exclusive applies to a wait of this scope.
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

// claimEvent gives an exclusive event that has no party yet to the party that has started this instance.
func (r *run) claimEvent(s *plan.Selector, e *eventlog.Event, at machine.Key) {
	if r.restricts(s, e) && e.Exclusive.Party == "" {
		store.PutClosed(r, ownerKey(at), new(r.home()))
	}
}
