package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/pip"
)

// A firm is one party's engine. Its work stands for package host.
type firm struct {
	*queue
	engine  engine.Machine
	hub     *service
	manager *party // nil if it holds no conversations

	resource *resource
	// pattern is the implementation of whatever it is asked for.
	pattern string
	// confirmed has the writes that blocked work has not yet learnt of.
	confirmed map[string]bool
	// watch sees each commit.
	watch func()
}

func newFirm(hub *service, name agreement.Party, definition string) *firm {
	w := hub.w
	f := &firm{engine: engine.Machine{Party: name}, hub: hub, resource: newResource(w), confirmed: map[string]bool{}, watch: func() {}}
	f.queue = w.addQueue(program{
		name: string(name) + "'s engine", layout: ns.EngineQueue(string(name), 1), machine: f.engine, work: f.do, judge: func(commit) { f.watch() },
	}, pick(w, 1, 1, 2, 2, 3))
	if definition != "" {
		f.append(f.self, engine.Command{Define: files(definition)}.Encode())
	}
	return f
}

func files(definition string) []plan.File { return []plan.File{{Name: "p.yaml", Text: definition}} }

// command is a user who repeats until the write is confirmed.
func (f *firm) command(at time.Duration, commands ...engine.Command) {
	var elements [][]byte
	for _, c := range commands {
		elements = append(elements, c.Encode())
	}
	f.w.after(at, func() { f.submit(f.self, elements...) })
}

// read sees the journal without any lag.
func (f *firm) read() *engine.Reader { return f.engine.Read(f.truth) }

// instance has no state if it never began.
func (f *firm) instance(ref engine.Ref) engine.Node {
	if frame := f.read().Frame(ref.Key()); frame != nil {
		return frame.View(0)
	}
	return engine.Node{}
}

// states is an instance in one line.
func states(instance engine.Node) string {
	line := instance.State + " (" + instance.Reason + ")"
	for _, n := range instance.Tasks {
		line += ", " + n.Name + " " + n.State
	}
	return line
}

func isDone(instance engine.Node, task string) bool {
	return slices.ContainsFunc(instance.Tasks, func(n engine.Node) bool { return n.Name == task && n.State == "done" })
}

// wrote reports whether a write is confirmed. If not it makes it, and the task is resumed after the broker's answer.
func (f *firm) wrote(t task, to *queue, subject string, data []byte) bool {
	key := subject + string(data)
	if f.confirmed[key] {
		delete(f.confirmed, key)
		return true
	}
	f.w.request(func() { to.append(subject, data) }, func(confirmed bool) {
		f.confirmed[key] = f.confirmed[key] || confirmed
		t.resume()
	})
	return false
}

func (f *firm) do(t task) []byte {
	r, kind := f.engine.Read(t.state), t.Entry.Work.Kind
	if feed, ok := strings.CutPrefix(kind, engine.WorkFollow); ok {
		news, source := f.news(r, eventlog.Feed(feed))
		if news == nil && source != nil {
			source.readers = append(source.readers, t.resume)
		}
		if news == nil {
			return blocked
		}
		return news
	}
	var answer engine.Answer
	var ready bool
	if strings.HasPrefix(kind, engine.WorkErrand) {
		answer, ready = f.errand(t, r.Errand(t.Key))
	} else {
		answer, ready = f.job(t, r.Job(t.Key, t.Entry.Work))
	}
	check(r.Err)
	if !ready {
		return blocked
	}
	return answer.For(t.Key, t.Entry.Work).Encode()
}

func (f *firm) job(t task, j *engine.Job) (answer engine.Answer, ready bool) {
	switch kind := t.Entry.Work.Kind; kind {
	case engine.WorkAdmit:
		if f.w.oneIn(20) {
			answer.Failure = "not admitted"
		}
		return answer, true
	case engine.WorkChoose:
		return engine.Answer{Files: files(f.pattern)}, true
	case engine.WorkCatchUp:
		return answer, f.caughtUp(t, j)
	case engine.WorkSend:
		var s engine.Sending
		check(json.Unmarshal(j.State.Input, &s))
		ref, limits := protocol.Ref(*j.State.Talk), pip.Limits{TimeToAck: 3 * time.Second, TimeToValidate: 8 * time.Second, Retries: 2}
		if ref.PIP != "3C3" {
			limits.TimeToPerform = 12 * time.Second
		}
		start := protocol.Command{Verb: protocol.Start, Ref: ref, Terms: new(protocol.NewTerms(protocol.Full, limits))}
		return engine.Answer{Event: f.ended(ref)}, f.wrote(t, f.manager.queue, f.manager.self, encode(start, string(s.Document)))
	default:
		call, _ := j.Call()
		call.Handler = engine.HandlersOf(kind)[0]
		return f.resource.call(call), true
	}
}

// caughtUp waits for the ends of conversations, and for a request that came in time.
func (f *firm) caughtUp(t task, j *engine.Job) bool {
	r := f.engine.Read(t.state)
	if news, _ := f.news(r, eventlog.Conversations); news != nil && !f.wrote(t, f.queue, f.self, news) {
		return false
	}
	c := f.conversation(protocol.Ref(*j.State.Talk))
	if c == nil || c.End != "" || codec.At(c.Began()) >= j.State.Deadline || r.Offered(*j.State.Talk) {
		return true
	}
	f.w.note(offerAwaited, f.name)
	f.w.after(500*time.Millisecond, t.resume)
	return false
}

func (f *firm) errand(t task, e *engine.Errand) (answer engine.Answer, ready bool) {
	ready, succeeds := true, false
	switch e.Verb {
	case engine.Say:
		var o agreement.Outcome
		check(o.UnmarshalJSON(e.Outcome))
		answer.Until, succeeds = epoch.Add(25*time.Hour), o.Outcome == agreement.Success
		ready = f.wrote(t, f.hub.queue, ns.Outcome(string(f.engine.Party)), e.Outcome)
	case engine.Respond:
		c, decision, response := f.conversation(protocol.Ref(*e.Talk)), protocol.Accepted, string(e.Document)
		succeeds = e.Reason == ""
		if !succeeds {
			decision, response = protocol.Refused, ""
		}
		command := f.manager.decide(c, protocol.Handled, decision)
		command.Reason = e.Reason
		ready = f.wrote(t, f.manager.queue, f.manager.self, encode(command, response))
	case engine.Ask:
		answer.Event = f.ended(protocol.Ref(*e.Talk))
	}
	if f.w.bugs.ownWord && succeeds {
		answer.Event = &eventlog.Event{Type: e.Wait.Type, Key: e.Wait.Key, ID: e.Wait.ID}
	}
	return answer, ready
}

// receive is the manager's handler: it accepts a response, and leaves a request to its process.
func (f *firm) receive(t task, c *protocol.Conversation) []byte {
	decision := protocol.Accepted
	if !c.Initiates() {
		offer := engine.Offer{Conversation: engine.Conversation(c.Ref), Digest: string(c.In.Digest), Document: engine.Data(f.manager.document(c.In.Document)), At: codec.At(c.Began())}
		if !f.wrote(t, f.queue, f.self, engine.Command{Offer: &offer}.Encode()) {
			return blocked
		}
		decision = protocol.Parked
	}
	return encode(f.manager.decide(c, protocol.Handled, decision), "")
}

// conversation returns nil for one that the manager has not seen.
func (f *firm) conversation(ref protocol.Ref) *protocol.Conversation {
	entry, ok, err := f.manager.truth.Get(ref.Key())
	if !must(ok, err) {
		return nil
	}
	return must(protocol.Load(f.engine.Party, ref.Key(), entry))
}

// ended returns nil while the manager has no end.
func (f *firm) ended(ref protocol.Ref) *eventlog.Event {
	c := f.conversation(ref)
	if c == nil || c.End == "" {
		return nil
	}
	data := engine.ConversationData{Conversation: engine.Conversation(ref)}
	wait := data.Wait()
	e := &eventlog.Event{Type: wait.Type, Key: wait.Key, ID: wait.ID, At: c.Events[len(c.Events)-1].At, Error: c.Why}
	if c.End == agreement.Success && c.In.Digest != "" {
		data.Document = engine.Data(f.manager.document(c.In.Document))
	}
	e.Data = must(json.Marshal(&data))
	return e
}

// news returns the command that brings the rest of a feed, or nil, and the queue that has the feed.
func (f *firm) news(r *engine.Reader, feed eventlog.Feed) ([]byte, *queue) {
	source, name := f.hub.queue, string(f.engine.Party)
	if feed == eventlog.Conversations {
		if f.manager == nil {
			return nil, nil
		}
		source, name = f.manager.queue, protocol.FeedEnded
	}
	from := eventlog.CursorOf(r, feed).Position
	news := eventlog.Batch{Feed: feed, From: from, To: from}
	check(source.truth.Feed(name, from, func(position uint64, c machine.Change) bool {
		news.To = position
		if feed == eventlog.Conversations {
			ref, _ := protocol.RefOf(c.Key)
			news.Events = append(news.Events, *f.ended(ref))
		} else if result := must(agreement.ParseResult(must(decide.Result(c.Entry)))); !subject.IsConversation(result.Scope) {
			news.Events = append(news.Events, eventlog.Event{
				Type: eventlog.TypeResult, Key: result.ID, ID: string(result.Key), Error: protocol.Explain(result), At: codec.At(result.DecidedAt),
			})
		}
		return true
	}))
	if news.To == from {
		return nil, source
	}
	return engine.Command{Follow: &news}.Encode(), source
}

// finish checks that only definitions, positions in feeds and unlocked objects are left.
func (f *firm) finish() {
	for c := range f.truth.Snapshot(machine.Key{}) {
		ref, isObject := objectstore.RefOf(c.Key)
		lasting := slices.Contains([]string{repository.ProcessGroup, "\x00trigger", "\x00follow", "\x00clock"}, c.Key.Group)
		if !lasting && (!isObject || objectstore.Get(f.read(), ref).Lock != nil) {
			instance, _ := engine.RefOf(c.Key)
			itEnds.broken("%s is left with %q, awaiting %q", f.name, c.Key, f.instance(instance).Awaiting)
		}
	}
}
