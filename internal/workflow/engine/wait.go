package engine

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// subscribeToEnd waits for the one event that ends an agreement or a conversation, which may have come already.
func (s *step) subscribeToEnd(to machine.Key, task int, w *eventlog.Wait) {
	eventlog.Follow(s, eventlog.FeedOf(w.Type))
	eventlog.Subscribe(s, to, task, w)
	if at := eventlog.Find(s, w.Topic()); at != nil {
		s.send(to, message{Kind: msgEvent, Task: task, Event: at, Topic: w.Topic()})
	}
}

func (r *run) subscribe(task int, w *eventlog.Wait) { r.subscribeToEnd(r.Key, task, w) }

func (r *run) unsubscribe(task int, w *eventlog.Wait) { eventlog.Unsubscribe(r, r.Key, task, w) }

func (r *run) dropWaits(t *plan.Task) {
	state := &r.Tasks[t.Index]
	for i := range state.Waits {
		r.unsubscribe(t.Index, &state.Waits[i])
		state.Waits[i].Got = nil
	}
	r.releaseConversation(t, state)
}

// waitFor computes what a selector waits for.
func (f *Frame) waitFor(selector *plan.Selector) (w eventlog.Wait, err error) {
	w.Type = selector.Type
	if w.Key, err = selector.Key.Text(f.vars, f.Key.Group); err == nil {
		w.Key, err = parseKey(w.Type, w.Key)
	}
	if err == nil {
		w.Source, err = selector.Source.Text(f.vars, "")
	}
	return w, err
}

func (r *run) beginWait(t *plan.Task, state *Task) error {
	for _, selector := range t.Selectors {
		w, err := r.waitFor(&selector)
		if err = cmp.Or(err, r.fits(w.Size())); err != nil {
			return err
		}
		state.Waits = append(state.Waits, w)
	}
	state.Since = r.now
	try := state.Run
	for i := range t.Selectors {
		if state.State != plan.Executing || state.Stage != active || state.Run != try {
			break // an earlier event has ended this try
		}
		if !r.lookBack(t, i, r.now) {
			eventlog.Subscribe(r, r.Key, t.Index, &state.Waits[i])
		}
	}
	return nil
}

// parseKey checks a wait's key. That of an object is type/id, in which the id alone may have the full length of an id.
func parseKey(eventType, key string) (string, error) {
	if objectType, id, ok := strings.Cut(key, "/"); ok && eventType == eventlog.TypeObject {
		ref, err := objectstore.Ref{Type: objectType, ID: id}.Canonical()
		return ref.String(), err
	}
	return agreement.ParseID(key)
}

// lookBack takes the oldest stored event that a selector wants, and that had not expired at a time.
// A wait for any key sees only the events that have come since it subscribed.
func (r *run) lookBack(t *plan.Task, selector int, since codec.Time) bool {
	w := r.Tasks[t.Index].Waits[selector]
	take := func(key machine.Key) bool {
		e := eventlog.Get(r, key)
		return e != nil && e.Expires() > since && r.take(t, selector, e, key)
	}
	if w.Key == eventlog.AnyKey {
		return w.Page != 0 && slices.ContainsFunc(eventlog.Since(r, w.Type, since), take)
	}
	for key := range r.untaken(w.Topic()) {
		if take(key) {
			return true
		}
	}
	return false
}

// untaken yields the keys of a topic's latest events that the instance has not taken, oldest first.
func (f *Frame) untaken(topic eventlog.Topic) iter.Seq[machine.Key] {
	return func(yield func(machine.Key) bool) {
		count := eventlog.Count(f.reader, topic)
		if count == 0 {
			return
		}
		taken := f.taken(topic.EventKey(0))
		for n := max(count-eventlog.MaxLookBack, 0) + 1; n <= count; n++ {
			if !slices.Contains(taken, n) && !yield(topic.EventKey(n)) {
				return
			}
		}
	}
}

// takeStoredInTime runs at a wait's deadline. It takes an event or a request that was stored in time, but whose message
// is still queued behind a burst of others. It reports whether that has ended the wait.
func (r *run) takeStoredInTime(t *plan.Task) bool {
	state := &r.Tasks[t.Index]
	if t.Kind == plan.Answer {
		r.takeOffer(t.Index)
		return state.Stage != catchingUp
	}
	for i := 0; t.Kind == plan.Wait && i < len(state.Waits); i++ {
		if state.Waits[i].Got == nil && r.lookBack(t, i, state.Since) && state.State != plan.Executing {
			return true
		}
	}
	return false
}

// takenKey holds the numbers of the events that the instance has taken, of the topic that an event's key belongs to.
func (f *Frame) takenKey(event machine.Key) machine.Key {
	root := f.Ref().Key()
	return machine.Key{Group: "\x00k" + store.Hash(root.Group, root.Name, event.Group)}
}

func (f *Frame) taken(event machine.Key) []int {
	return *cmp.Or(store.Load[[]int](f.reader, f.takenKey(event)), new([]int))
}

// markTaken keeps an event from reaching the instance again.
func (r *run) markTaken(at machine.Key) {
	taken := r.taken(at)
	n, _ := strconv.Atoi(at.Name)
	taken = append(taken[max(len(taken)-eventlog.MaxLookBack, 0):], n)
	slices.Sort(taken) // so that the numbers which are dropped are the oldest, which lookBack no longer reaches
	store.PutClosed(r, r.takenKey(at), &taken)
}

// take gives an event to one selector of a wait, and reports whether that wanted it. An instance takes each event once.
func (r *run) take(t *plan.Task, selector int, e *eventlog.Event, at machine.Key) bool {
	state, s := &r.Tasks[t.Index], &t.Selectors[selector]
	w, taken := &state.Waits[selector], r.taken(at)
	n, _ := strconv.Atoi(at.Name)
	tooLate := state.Deadline != 0 && e.At >= state.Deadline
	if w.Got != nil || slices.Contains(taken, n) || tooLate || !r.concerns(s, e, at) || cmp.Or(w.Source, e.Source) != e.Source {
		return false
	}
	if err := typeError(t, e); err != nil {
		r.turnAway(t, e, at, err)
		return false
	}
	if !selects(s, w.Source, e, r.vars) {
		return false
	}
	r.markTaken(at)
	r.recordTask(t, tookEvent, describeEvent(e))
	r.claimEvent(s, e, at)
	r.unsubscribe(t.Index, w)
	data := e.Value()
	if t.AnyOne && e.Error == "" {
		r.completeTask(t, data, false)
		return true
	}
	if err := r.fits(len(data)); err != nil || e.Error != "" {
		r.failTask(t, cmp.Or(e.Error, "the events are too large together"))
		return true
	}
	w.Got = data
	var all []Data
	for _, w := range state.Waits {
		if w.Got == nil {
			return true
		}
		all = append(all, w.Got)
	}
	r.dropWaits(t)
	r.completeTask(t, jsondata.Marshal(all), false)
	return true
}

// onEvent gives an event to the task or the scope that waits for it. If that no longer does, nothing happens.
func (r *run) onEvent(m *message) {
	e := eventlog.Get(r, m.Event.Key())
	listens := func(w eventlog.Wait) bool { return e != nil && w.Page != 0 && w.Topic() == m.Topic }
	if m.Task == noTask {
		if r.Part != nil && listens(r.Part.Wait) {
			r.onHandOverResult(e)
		} else if r.Decider != nil && listens(r.Decider.Wait) {
			r.onResult(e)
		}
		return
	}
	t, state := r.block.Tasks[m.Task], &r.Tasks[m.Task]
	for i, w := range state.Waits {
		switch {
		case !listens(w):
			continue
		case t.Kind == plan.Pattern:
			r.onPartResult(t, i, e)
		case t.Kind != plan.Wait:
			r.onConversationEnd(t, e)
		case !r.take(t, i, e, m.Event.Key()):
			continue
		}
		return
	}
}
