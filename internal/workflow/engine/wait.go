package engine

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// pageBytes ends a page of those who wait on one topic.
const pageBytes = 4 << 10

// A Wait is for the next event of a type and key, or with an ID for exactly one.
type Wait struct {
	Type   string `cbor:"1,keyasint"`
	Key    string `cbor:"2,keyasint"`
	Source string `cbor:"3,keyasint,omitempty"`
	ID     string `cbor:"4,keyasint,omitempty"`
	// Page is where it is listed, plus one.
	Page int  `cbor:"5,keyasint,omitempty"`
	Got  Data `cbor:"6,keyasint,omitempty"`
}

func (w Wait) size() int {
	return len(w.Type) + len(w.Key) + len(w.Source) + len(w.ID) + len(w.Got) + 32
}

func (w Wait) topic() topic {
	if w.ID != "" {
		return topicOf(w.Type, w.Key, w.ID)
	}
	return topicOf(w.Type, w.Key)
}

// followed reports whether its events reach the engine only while that runs.
func (w Wait) followed() bool { return w.Type == TypeResult || w.Type == TypeConversation }

func (t topic) page(n int) machine.Key { return t.key("\x00w", n) }

type waiter struct {
	_    struct{} `cbor:",toarray"`
	To   address
	Task int
}

// A page lists waiters. Page 0 also knows the last page, and counts the waiters on all.
type page struct {
	Waiters []waiter `cbor:"1,keyasint,omitempty"`
	Last    int      `cbor:"2,keyasint,omitempty"`
	Count   int      `cbor:"3,keyasint,omitempty"`
}

func (s *step) page(t topic, n int) *page {
	return cmp.Or(loadOpen[page](s.Reader, t.page(n)), &page{})
}

func (s *step) putPage(t topic, n int, p *page) {
	if len(p.Waiters) == 0 && p.Count == 0 {
		s.delete(t.page(n))
	} else {
		s.put(t.page(n), machine.Entry{Value: codec.Encode(p)})
	}
}

// list makes sure that the events of a wait reach it from now on.
func (s *step) list(to machine.Key, task int, w *Wait) {
	t := w.topic()
	first := s.page(t, 0)
	last := first
	if first.Last > 0 {
		last = s.page(t, first.Last)
	}
	size := 0
	for _, other := range last.Waiters {
		size += len(other.To.Group) + len(other.To.Name) + 8
	}
	if size > pageBytes {
		first.Last, last = first.Last+1, &page{}
	}
	last.Waiters, w.Page = append(last.Waiters, waiter{To: addressOf(to), Task: task}), first.Last+1
	first.Count++
	if last != first {
		s.putPage(t, first.Last, last)
	}
	s.putPage(t, 0, first)
}

func (s *step) unlist(to machine.Key, task int, w *Wait) {
	if w.Page == 0 {
		return
	}
	t, n := w.topic(), w.Page-1
	first := s.page(t, 0)
	own := first
	if n > 0 {
		own = s.page(t, n)
	}
	if i := slices.IndexFunc(own.Waiters, func(other waiter) bool { return other.Task == task && other.To.key() == to }); i >= 0 {
		own.Waiters, first.Count = slices.Delete(own.Waiters, i, i+1), first.Count-1
	}
	w.Page = 0
	if own != first {
		s.putPage(t, n, own)
	}
	s.putPage(t, 0, first)
}

func (s *step) spreadPage(event address, t topic, n int) {
	for _, w := range s.page(t, n).Waiters {
		s.send(w.To.key(), note{Kind: noteEvent, Task: w.Task, Event: &event, Topic: t})
	}
	// A topic that always has a waiter leaves ever more empty pages behind.
	for last := s.page(t, 0).Last; n < last; n++ {
		if _, used := s.getOpen(t.page(n + 1)); used {
			s.send(machine.Key{}, note{Kind: notePage, Event: &event, Topic: t, Page: n + 1})
			return
		}
	}
}

// awaitEnd waits for the one event that ends an agreement or a conversation, which may be there already.
func (s *step) awaitEnd(to machine.Key, task int, w *Wait) {
	s.follow(map[string]Feed{TypeResult: Results, TypeConversation: Conversations}[w.Type])
	s.list(to, task, w)
	if at := load[address](s.Reader, w.topic().pointer()); at != nil {
		s.send(to, note{Kind: noteEvent, Task: task, Event: at, Topic: w.topic()})
	}
}

func (r *run) await(task int, w *Wait)  { r.awaitEnd(r.Key, task, w) }
func (r *run) unwait(task int, w *Wait) { r.unlist(r.Key, task, w) }

func (r *run) dropWaits(t *plan.Task) {
	state := &r.Tasks[t.Index]
	for i := range state.Waits {
		r.unwait(t.Index, &state.Waits[i])
		state.Waits[i].Got = nil
	}
	r.leaveTalk(t, state)
}

func (r *run) beginWait(t *plan.Task, state *Task) error {
	for _, selector := range t.Selectors {
		w := Wait{Type: selector.Type}
		var err error
		if w.Key, err = selector.Key.Text(r.vars, r.Key.Group); err == nil {
			w.Key, err = parseKey(w.Type, w.Key)
		}
		if err == nil {
			w.Source, err = selector.Source.Text(r.vars, "")
		}
		if err = cmp.Or(err, r.fits(w.size())); err != nil {
			return err
		}
		state.Waits = append(state.Waits, w)
	}
	state.Since = r.now
	for i, try := 0, state.Run; i < len(t.Selectors) && state.State == plan.Executing && state.Stage == active && state.Run == try; i++ {
		if !r.lookBack(t, i, r.now) {
			r.list(r.Key, t.Index, &state.Waits[i])
		}
	}
	return nil
}

// parseKey leaves an object's id all of its length.
func parseKey(eventType, key string) (string, error) {
	if objectType, id, ok := strings.Cut(key, "/"); ok && eventType == TypeObject {
		ref, err := ObjectRef{objectType, id}.Canonical()
		return ref.String(), err
	}
	return agreement.ParseID(key)
}

// lookBack takes the oldest event that has come before the wait, and has not expired.
func (r *run) lookBack(t *plan.Task, selector int, since codec.Time) bool {
	topic := r.Tasks[t.Index].Waits[selector].topic()
	if r.Tasks[t.Index].Waits[selector].Key == anyKey {
		return r.Tasks[t.Index].Waits[selector].Page != 0 && r.lookAtRoll(t, selector, topic.roll(), since)
	}
	count := r.count(topic)
	if count == 0 {
		return false
	}
	taken := r.taken(topic.event(0))
	for n := max(count-lookBack, 0) + 1; n <= count; n++ {
		if slices.Contains(taken, n) {
			continue
		}
		if e := load[Event](r.Reader, topic.event(n)); e != nil && e.expires() > since && r.take(t, selector, e, topic.event(n)) {
			return true
		}
	}
	return false
}

// lookAtRoll takes the oldest event of any key that has come since the wait began.
func (r *run) lookAtRoll(t *plan.Task, selector int, roll topic, since codec.Time) bool {
	type rolled struct {
		*Event
		at machine.Key
	}
	var recent []rolled
	for n := r.count(roll); n > 0 && len(recent) < lookBack; n-- {
		at := cmp.Or(load[address](r.Reader, roll.event(n)), &address{}).key()
		e := load[Event](r.Reader, at)
		if e == nil || e.At < since {
			break
		}
		recent = append(recent, rolled{e, at})
	}
	slices.Reverse(recent)
	return slices.ContainsFunc(recent, func(e rolled) bool { return r.take(t, selector, e.Event, e.at) })
}

// lastLook takes what was stored in time, and is still on its way behind a burst of notes. It reports whether that ends the wait.
func (r *run) lastLook(t *plan.Task) bool {
	state := &r.Tasks[t.Index]
	if t.Kind == plan.Answer {
		r.offered(t.Index)
		return state.Stage != catchingUp
	}
	for i := 0; t.Kind == plan.Wait && i < len(state.Waits); i++ {
		if state.Waits[i].Got == nil && r.lookBack(t, i, state.Since) && state.State != plan.Executing {
			return true
		}
	}
	return false
}

// takenKey lists the events of one topic that an instance has taken.
func (f *Frame) takenKey(event machine.Key) machine.Key {
	root := f.Ref().Key()
	return machine.Key{Group: "\x00k" + hash(root.Group, root.Name, event.Group)}
}

func (f *Frame) taken(event machine.Key) []int {
	return *cmp.Or(load[[]int](f.reader, f.takenKey(event)), new([]int))
}

// take gives an event to one selector of a wait, if that wants it. An instance takes each event once.
func (r *run) take(t *plan.Task, selector int, e *Event, at machine.Key) bool {
	state := &r.Tasks[t.Index]
	w := &state.Waits[selector]
	if !r.concerns(&t.Selectors[selector], e, at) {
		return false
	}
	n, _ := strconv.Atoi(at.Name)
	taken := r.taken(at)
	if w.Got != nil || slices.Contains(taken, n) || state.Deadline != 0 && e.At >= state.Deadline || !selects(&t.Selectors[selector], w.Source, e, r.vars) {
		return false
	}
	taken = append(taken[max(len(taken)-lookBack, 0):], n)
	slices.Sort(taken) // so that those which are forgotten are out of reach
	r.put(r.takenKey(at), machine.Entry{Value: codec.Encode(&taken), Closed: true})
	r.claimEvent(&t.Selectors[selector], e, at)
	r.unwait(t.Index, w)
	data := e.data()
	if t.AnyOne && e.Error == "" {
		r.succeed(t, data, false)
		return true
	}
	if err := r.fits(len(data)); err != nil || e.Error != "" {
		r.fail(t, cmp.Or(e.Error, "the events are too large together"))
		return true
	}
	w.Got = data
	var all []Data
	for _, w := range state.Waits {
		all = append(all, w.Got)
		if w.Got == nil {
			return true
		}
	}
	r.dropWaits(t)
	r.succeed(t, marshal(all), false)
	return true
}

// deliver drops an event that nothing waits for any more.
func (r *run) deliver(n *note) {
	e := load[Event](r.Reader, n.Event.key())
	listens := func(w Wait) bool { return e != nil && w.Page != 0 && w.topic() == n.Topic }
	if n.Task == itself {
		if r.Part != nil && listens(r.Part.Wait) {
			r.handedOver(e)
		} else if r.Vote != nil && listens(r.Vote.Wait) {
			r.decide(e)
		}
		return
	}
	t, state := r.block.Tasks[n.Task], &r.Tasks[n.Task]
	for i, w := range state.Waits {
		switch {
		case !listens(w):
			continue
		case t.Kind == plan.Pattern:
			r.partResult(t, i, e)
		case t.Kind != plan.Wait:
			r.conversationEnded(t, e)
		case !r.take(t, i, e, n.Event.key()):
			continue
		}
		return
	}
}
