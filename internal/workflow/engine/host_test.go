package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

// work does what package host would, and reports whether it has answered.
func (p *party) work(c machine.Change) bool {
	w, r, work := p.w, p.read(), c.Entry.Work
	if entry, _, _ := p.State.Get(c.Key); entry.Work != work {
		return false
	}
	if feed, ok := strings.CutPrefix(work.Kind, WorkFollow); ok {
		return !p.feedsLag && p.feed(eventlog.Feed(feed))
	}
	var answer *Answer
	switch {
	case c.Key.Group == requestGroup:
		answer = p.answerRequest(r.Request(c.Key))
	case work.Kind == wfstate.WorkNotify:
		answer = &Answer{Fault: p.refuses}
		if wf := wfstate.Get(r, c.Key.Name); p.refuses == "" {
			p.observed = append(p.observed, fmt.Sprint(c.Key.Name, " ", wf.State, " ", wf.Succeeded))
		}
	default:
		j := r.WorkItem(c.Key, work)
		if j == nil {
			w.Fatalf("%q asks for %v, and its scope does not", c.Key, work)
		}
		answer = p.answerWork(j, work.Kind)
	}
	if answer != nil {
		p.input("", answer.For(c.Key, work).Encode())
	}
	return answer != nil
}

func callOf(j *WorkItem, kind string) Call {
	call, _ := j.Call()
	call.Handler = strings.Join(HandlersOf(kind), "+")
	return call
}

func (p *party) answerWork(j *WorkItem, kind string) *Answer {
	w := p.w
	switch kind {
	case WorkSend:
		return p.begin(j)
	case WorkCatchUp:
		for p.feed(eventlog.Results) || p.feed(eventlog.Conversations) {
		}
		return &Answer{}
	case WorkAdmit:
		if p.refuses == "to say" {
			return nil
		}
		return &Answer{Failure: p.refuses}
	case WorkChoose:
		name := j.State.Choice.Pattern
		if text := w.patterns[string(p.Party)+" "+name]; text != "" {
			return &Answer{Files: definition(text).Define, Choice: &Choice{Pattern: name, Implementation: "local"}}
		}
		return &Answer{Failure: "nothing fits " + name}
	case WorkPage:
		list := w.stored[string(j.Input)]
		return &Answer{Items: list[j.List.Started:min(j.List.Started+3, len(list))], Total: len(list)}
	case WorkGather:
		ref := jsondata.Refer(fmt.Sprintf("%064x", len(w.stored)), p.Party)
		for i := range j.List.Total {
			w.stored[string(ref)] = append(w.stored[string(ref)], p.read().Frame(j.ItemKey(i)).Output)
		}
		return &Answer{Output: ref}
	}
	return w.handle(p, callOf(j, kind))
}

// feed brings the next event of a feed, if there is one.
func (p *party) feed(f eventlog.Feed) bool {
	at := eventlog.CursorOf(p.read(), f)
	if at == nil || at.Position == uint64(len(p.feeds[f])) {
		return false
	}
	batch := eventlog.Batch{Feed: f, From: at.Position, To: at.Position + 1, Events: p.feeds[f][at.Position:][:1]}
	p.input("", Command{Follow: &batch}.Encode())
	return true
}

func (p *party) known(wait eventlog.Wait) *eventlog.Event {
	for _, e := range slices.Concat(p.feeds[eventlog.Results], p.feeds[eventlog.Conversations]) {
		if e.Key == wait.Key && e.ID == wait.ID {
			return &e
		}
	}
	return nil
}

func (p *party) answerRequest(e *Request) *Answer {
	switch w := p.w; {
	case e.Verb == Submit && w.hubAway:
		return nil
	case e.Verb == Submit && w.hubFaulty:
		return &Answer{Fault: "no responders"}
	case e.Verb == Submit:
		w.announced(w.hub.Append(w.now, ns.Outcome(string(p.Party)), e.Outcome))
		return &Answer{Event: p.known(e.Wait), Until: w.now.Add(plan.MaxWait)}
	case e.Verb == Respond && w.conversations[*e.Conversation] != nil:
		w.conversations[*e.Conversation].response = e.Document
		if e.Reason != "" || !w.hubAway {
			w.endConversation(*e.Conversation, e.Reason)
		}
	}
	return &Answer{Event: p.known(e.Wait)}
}

// announced puts the hub's results into the parties' feeds.
func (w *world) announced(effects machine.Effects, err error) {
	w.check(err)
	for _, a := range effects.Announcements {
		name, ok := strings.CutPrefix(a.Subject, ns.Result(""))
		if !ok {
			continue
		}
		r, err := agreement.ParseResult(a.Data)
		w.check(err)
		if p := w.party(agreement.Party(name)); p.known(eventlog.Wait{Key: r.ID, ID: string(r.Key)}) == nil {
			p.feeds[eventlog.Results] = append(p.feeds[eventlog.Results], eventlog.Event{Type: eventlog.TypeResult, Key: r.ID,
				ID: string(r.Key), Error: protocol.Explain(r), At: codec.At(r.DecidedAt)})
		}
	}
}

// mockConversation is both managers' view of a conversation, which succeeds as soon as its responder accepts.
type mockConversation struct {
	request, response Data
	ended             bool
}

func (p *party) begin(j *WorkItem) *Answer {
	w, c := p.w, *j.State.Conversation
	if p.refuses != "" {
		return &Answer{Failure: p.refuses}
	}
	if w.conversations[c] == nil {
		var s SendInput
		w.check(json.Unmarshal(j.State.Input, &s))
		w.request(c, s.Document)
	}
	return &Answer{Event: p.known(c.Wait())}
}

func (w *world) request(c Conversation, document Data) {
	w.conversations[c] = &mockConversation{request: document}
	if claimed, _ := w.party(c.Responder).read().Claims(c); claimed {
		digest := string(protocol.Sum(document))
		w.check(w.party(c.Responder).command(Command{Offer: &Offer{c, digest, document, codec.At(w.now)}}))
	}
}

func (w *world) endConversation(c Conversation, failure string) {
	t := w.conversations[c]
	if t.ended {
		return
	}
	t.ended = true
	for name, document := range map[agreement.Party]Data{c.Initiator: t.response, c.Responder: t.request} {
		p, wait := w.party(name), c.Wait()
		p.feeds[eventlog.Conversations] = append(p.feeds[eventlog.Conversations], eventlog.Event{
			Type: wait.Type, Key: wait.Key, ID: wait.ID, Error: failure, At: codec.At(w.now),
			Data: jsondata.Marshal(ConversationData{Conversation: c, Document: document}),
		})
	}
}
