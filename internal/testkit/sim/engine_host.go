package sim

import (
	"fmt"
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

// An engineHost is one party's engine. Its work stands in for package host.
type engineHost struct {
	*queue
	engine    engine.Machine
	hub       *service
	manager   *party // nil if it holds no conversations
	resource  *resource
	pattern   string          // the implementation of whichever pattern it is asked for
	confirmed map[string]bool // the writes that blocked work has yet to learn of
}

func newEngineHost(hub *service, name agreement.Party, definition string) *engineHost {
	f := &engineHost{engine: engine.Machine{Party: name}, hub: hub, confirmed: map[string]bool{}}
	f.resource = &resource{w: hub.w, answers: map[string]engine.Answer{}, effects: map[string]*taskEffect{}}
	f.queue = hub.w.addQueue(queueConfig{
		name: string(name) + "'s engine", layout: ns.EngineQueue(string(name), 1), machine: f.engine,
		work: f.doWork, checkCommit: func(commit) {},
	}, pick(hub.w, 1, 1, 2, 2, 3))
	if definition != "" {
		f.append(f.self, engine.Command{Define: files(definition)}.Encode())
	}
	return f
}

func files(definition string) []plan.File { return []plan.File{{Name: "p.yaml", Text: definition}} }

// commandAt is a user who sends commands after a delay, and repeats them until the write is confirmed.
func (f *engineHost) commandAt(at time.Duration, commands ...engine.Command) {
	var elements [][]byte
	for _, c := range commands {
		elements = append(elements, c.Encode())
	}
	f.w.after(at, func() { f.submit(f.self, elements...) })
}

// read sees what the journal holds, without any replica's lag.
func (f *engineHost) read() *engine.Reader { return f.engine.Read(f.latest) }

// instance returns a node with no state for one that never began.
func (f *engineHost) instance(ref engine.Ref) engine.Node {
	if frame := f.read().Frame(ref.Key()); frame != nil {
		return frame.View(0)
	}
	return engine.Node{}
}

// summary is an instance in one line.
func summary(instance engine.Node) string {
	line := instance.State + " (" + instance.Reason + ")"
	for _, n := range instance.Tasks {
		line += ", " + n.Name + " " + n.State
	}
	return line
}

func isDone(instance engine.Node, task string) bool {
	return slices.ContainsFunc(instance.Tasks, func(n engine.Node) bool { return n.Name == task && n.State == "done" })
}

// wrote reports whether a write is confirmed. If not, it makes the write, and resumes the work after the broker's answer.
func (f *engineHost) wrote(t workItem, to *queue, subject string, data []byte) bool {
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

func (f *engineHost) doWork(t workItem) []byte {
	r, kind := f.engine.Read(t.state), t.Entry.Work.Kind
	if feed, ok := strings.CutPrefix(kind, engine.WorkFollow); ok {
		batch, source := f.nextBatch(r, eventlog.Feed(feed))
		if batch != nil {
			return batch
		} else if source != nil {
			source.readers = append(source.readers, t.resume)
		}
		return blocked
	}
	var answer engine.Answer
	var ready bool
	if strings.HasPrefix(kind, engine.WorkRequest) {
		answer, ready = f.doRequest(t, r.Request(t.Key))
	} else {
		answer, ready = f.doTaskWork(t, r.WorkItem(t.Key, t.Entry.Work))
	}
	check(r.Err)
	if !ready {
		return blocked
	}
	return answer.For(t.Key, t.Entry.Work).Encode()
}

func (f *engineHost) doTaskWork(t workItem, j *engine.WorkItem) (answer engine.Answer, ready bool) {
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
		var s engine.SendInput
		check(json.Unmarshal(j.State.Input, &s))
		ref := protocol.Ref(*j.State.Conversation)
		limits := pip.Limits{TimeToAck: 3 * time.Second, TimeToValidate: 8 * time.Second, Retries: 2}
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

// caughtUp reports whether the engine has all the ends of conversations, and the task's request if that came in time.
func (f *engineHost) caughtUp(t workItem, j *engine.WorkItem) bool {
	r := f.engine.Read(t.state)
	if batch, _ := f.nextBatch(r, eventlog.Conversations); batch != nil && !f.wrote(t, f.queue, f.self, batch) {
		return false
	}
	c := f.conversation(protocol.Ref(*j.State.Conversation))
	if c == nil || c.End != "" || codec.At(c.Began()) >= j.State.Deadline || r.Offered(*j.State.Conversation) {
		return true
	}
	f.w.record(offerAwaited, f.name)
	f.w.after(500*time.Millisecond, t.resume)
	return false
}

func (f *engineHost) doRequest(t workItem, e *engine.Request) (answer engine.Answer, ready bool) {
	ready, succeeds := true, false
	switch e.Verb {
	case engine.Submit:
		var o agreement.Outcome
		check(o.UnmarshalJSON(e.Outcome))
		answer.Until, succeeds = epoch.Add(25*time.Hour), o.Outcome == agreement.Success
		ready = f.wrote(t, f.hub.queue, ns.Outcome(string(f.engine.Party)), e.Outcome)
	case engine.Respond:
		c, decision, response := f.conversation(protocol.Ref(*e.Conversation)), protocol.Accepted, string(e.Document)
		succeeds = e.Reason == ""
		if !succeeds {
			decision, response = protocol.Refused, ""
		}
		command := f.manager.decide(c, protocol.ContentVerdict, decision)
		command.Reason = e.Reason
		ready = f.wrote(t, f.manager.queue, f.manager.self, encode(command, response))
	case engine.LookUp:
		answer.Event = f.ended(protocol.Ref(*e.Conversation))
	}
	if f.w.bugs.trustOwnOutcome && succeeds {
		answer.Event = &eventlog.Event{Type: e.Wait.Type, Key: e.Wait.Key, ID: e.Wait.ID}
	}
	return answer, ready
}

// receive is the manager's handler: it accepts a response, and leaves a request to its process.
func (f *engineHost) receive(t workItem, c *protocol.Conversation) []byte {
	decision := protocol.Accepted
	if !c.Initiates() {
		offer := engine.Offer{Conversation: engine.Conversation(c.Ref), Digest: string(c.In.Digest), At: codec.At(c.Began())}
		offer.Document = engine.Data(f.manager.document(c.In.Document))
		if !f.wrote(t, f.queue, f.self, engine.Command{Offer: &offer}.Encode()) {
			return blocked
		}
		decision = protocol.Parked
	}
	return encode(f.manager.decide(c, protocol.ContentVerdict, decision), "")
}

// conversation returns nil for one that the manager has not seen.
func (f *engineHost) conversation(ref protocol.Ref) *protocol.Conversation {
	entry, ok, err := f.manager.latest.Get(ref.Key())
	if !must(ok, err) {
		return nil
	}
	return must(protocol.Load(f.engine.Party, ref.Key(), entry))
}

// ended returns the event for a conversation's end, or nil while the manager has it open.
func (f *engineHost) ended(ref protocol.Ref) *eventlog.Event {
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

// nextBatch returns the command that brings the rest of a feed, or nil, and the queue that has the feed.
func (f *engineHost) nextBatch(r *engine.Reader, feed eventlog.Feed) ([]byte, *queue) {
	source, name := f.hub.queue, string(f.engine.Party)
	if feed == eventlog.Conversations {
		if f.manager == nil {
			return nil, nil
		}
		source, name = f.manager.queue, protocol.FeedEnded
	}
	from := eventlog.CursorOf(r, feed).Position
	batch := eventlog.Batch{Feed: feed, From: from, To: from}
	check(source.latest.Feed(name, from, func(position uint64, c machine.Change) bool {
		batch.To = position
		if feed == eventlog.Conversations {
			ref, _ := protocol.RefOf(c.Key)
			batch.Events = append(batch.Events, *f.ended(ref))
		} else if result := must(agreement.ParseResult(must(decide.Result(c.Entry)))); !subject.IsConversation(result.Scope) {
			batch.Events = append(batch.Events, eventlog.Event{
				Type: eventlog.TypeResult, Key: result.ID, ID: string(result.Key),
				Error: protocol.Explain(result), At: codec.At(result.DecidedAt),
			})
		}
		return true
	}))
	if batch.To == from {
		return nil, source
	}
	return engine.Command{Follow: &batch}.Encode(), source
}

// finish checks that the only open entries are definitions, cursors, the message clock and unlocked objects.
func (f *engineHost) finish() {
	lasting := []string{repository.ProcessGroup, repository.TriggerGroup, eventlog.CursorGroup, "\x00clock"}
	for c := range f.latest.Snapshot(machine.Key{}) {
		ref, isObject := objectstore.RefOf(c.Key)
		if !slices.Contains(lasting, c.Key.Group) && (!isObject || objectstore.Get(f.read(), ref).Lock != nil) {
			instance, _ := engine.RefOf(c.Key)
			itEnds.broken("%s is left with %q, awaiting %q", f.name, c.Key, f.instance(instance).Awaiting)
		}
	}
}

var (
	callRepeated = newProcessKind("call repeated under its key")
	callLate     = newProcessKind("call that comes after its caller has given up")
	answerLost   = newProcessKind("answer lost after the effect")
	triedAgain   = newProcessKind("effect at a further try")
	effectUndone = newProcessKind("effect undone")
)

// A resource is what a party's handlers work on. It is idempotent: it remembers each key with its answer.
// The handlers undo and commit settle an effect. Any other makes one, or now and then fails.
type resource struct {
	w       *world
	answers map[string]engine.Answer
	effects map[string]*taskEffect // by task: no scenario has a loop, or a second instance
	// skipped is set where operators repair. It reports whether they have skipped the task with this path.
	skipped func(path string) bool
}

type taskEffect struct {
	key     string
	settled string // by which handler
}

// stands reports whether a task has an effect that is not undone.
func (r *resource) stands(task string) bool {
	return r.effects[task] != nil && r.effects[task].settled != "undo"
}

func (r *resource) call(c engine.Call) engine.Answer {
	w := r.w
	if w.bugs.freshKeys && c.Handler != "undo" && c.Handler != "commit" {
		c.Key = fmt.Sprint(c.Key, w.scheduled)
	}
	if w.fault(2 * w.rates.handlerFault) {
		w.record(callLate, c.Task)
		w.after(w.outage(), func() { r.serve(c) })
		return engine.Answer{Fault: "no answer yet"}
	}
	answer := r.serve(c)
	if !w.fault(w.rates.handlerFault) {
		return answer
	}
	w.record(answerLost, c.Task)
	if w.bugs.faultFails {
		return engine.Answer{Failure: "the connection broke"}
	}
	return engine.Answer{Fault: "the connection broke"}
}

func (r *resource) serve(c engine.Call) engine.Answer {
	answer, known := r.answers[c.Key]
	task := c.Task[strings.LastIndexByte(c.Task, '/')+1:]
	switch e := r.effects[task]; {
	case known:
		r.w.record(callRepeated, task)
	case c.Handler == "undo" || c.Handler == "commit":
		var original struct {
			Key string `json:"key"`
		}
		check(json.Unmarshal(c.Input, &original))
		if (e == nil || e.key != original.Key) && r.skipped != nil && r.skipped(c.Task) {
			// The call was skipped while it was under way. If it still comes, it must have no effect.
			r.answers[original.Key] = engine.Answer{Failure: "it was undone before it came"}
			break
		}
		if e == nil || e.settled != "" || !strings.HasPrefix(e.key, original.Key) {
			repeatsAreSafe.broken("%s of %s, whose effect is %+v", c.Handler, task, e)
		}
		e.settled = c.Handler
		if c.Handler == "undo" {
			r.w.record(effectUndone, task)
		}
	case r.w.oneIn(5):
		answer.Failure = "not this time"
	case e != nil && (r.skipped == nil || r.stands(task)): // only a rerun may make an undone effect again
		repeatsAreSafe.broken("%s has a second effect", task)
	default:
		r.effects[task] = &taskEffect{key: c.Key}
		if e != nil {
			r.w.record(effectRedone, task)
		}
		if c.Attempt > 1 {
			r.w.record(triedAgain, task)
		}
	}
	r.answers[c.Key] = answer
	return answer
}
