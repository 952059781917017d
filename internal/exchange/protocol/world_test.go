package protocol_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
)

const (
	hub  = "hub"
	self = "self"
)

var ns subject.Namespace

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A node is a machine with a mailbox, which fills while the node is stopped.
type node struct {
	*machine.Memory
	name    string
	stopped bool
	idle    bool // it reads its mail, and does no work
	mailbox []input
	read    [][]byte
	ended   agreement.Verdict
}

type input struct {
	at      time.Time
	subject string
	data    []byte
}

// A world is a buyer, a seller and the service, with one conversation between them.
type world struct {
	now   time.Time
	nodes map[string]*node
	ref   protocol.Ref
	log   []string

	losing, holding map[string]bool // by sender and type
	undeliverable   bool
	held            []input
	last            map[string]input
}

func newWorld() *world {
	w := &world{
		now: time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC), nodes: map[string]*node{},
		losing: map[string]bool{}, holding: map[string]bool{}, last: map[string]input{},
	}
	w.nodes[hub] = &node{Memory: machine.NewMemory(decide.Machine{}), name: hub}
	for _, party := range []agreement.Party{"buyer", "seller"} {
		w.nodes[string(party)] = &node{Memory: machine.NewMemory(protocol.Machine{Party: party}), name: string(party)}
	}
	return w
}

func (w *world) all() []*node { return []*node{w.nodes["buyer"], w.nodes["seller"], w.nodes[hub]} }

func (w *world) logf(format string, args ...any) { w.log = append(w.log, fmt.Sprintf(format, args...)) }

func (w *world) post(to string, data []byte) {
	n := w.nodes[hub]
	if party, _, mail := ns.ParseMail(to); mail {
		n = w.nodes[party]
	}
	n.mailbox = append(n.mailbox, input{w.now, to, data})
}

func (w *world) command(n *node, c protocol.Command, document string) {
	var body []byte
	c.Ref = w.ref
	if document != "" {
		body = []byte(document)
		c.Digest, c.Size = protocol.Sum(body), len(body)
	}
	n.mailbox = append(n.mailbox, input{w.now, self, c.Encode(body)})
}

func (w *world) conversation(n *node) *protocol.Conversation {
	entry, ok, err := n.State.Get(w.ref.Key())
	if !must(ok, err) {
		return &protocol.Conversation{}
	}
	return must(protocol.Load(agreement.Party(n.name), w.ref.Key(), entry))
}

// settle runs every node until nothing moves. As in production, work waits until the mailbox is empty.
func (w *world) settle() {
	for moved := true; moved; {
		moved = false
		for _, n := range w.all() {
			if due, ok := n.State.NextDue(); !n.stopped && len(n.mailbox) == 0 && ok && !due.After(w.now) {
				n.mailbox = append(n.mailbox, input{at: w.now})
			}
			for !n.stopped && (len(n.mailbox) > 0 || w.work(n)) {
				w.step(n)
				moved = true
			}
		}
	}
}

func (w *world) step(n *node) {
	l := n.mailbox[0]
	n.mailbox, n.read = n.mailbox[1:], append(n.read, l.data)
	refusals := n.State.FeedLength("REFUSED")
	var effects machine.Effects
	if l.subject == "" {
		effects = must(n.Control(l.at, machine.Tick))
	} else {
		effects = must(n.Append(l.at, l.subject, l.data))
	}
	must(0, n.State.Feed("REFUSED", refusals, func(_ uint64, c machine.Change) bool {
		w.logf("%s refuses input: %s", n.name, strings.Split(string(c.Entry.Value), `"`)[3])
		return true
	}))
	for _, a := range effects.Announcements {
		if listener := strings.TrimPrefix(a.Subject, ns.Result("")); w.nodes[listener] == nil {
			w.logf("%s gets %s", listener, describeResult(a.Data))
		}
	}
	for _, out := range effects.Outputs {
		w.relay(n, out)
	}
	if n.name == hub {
		return
	}
	if c := w.conversation(n); c.End != n.ended {
		n.ended = c.End
		w.logf("%s", strings.TrimSuffix(fmt.Sprintf("%s ends with %s: %s", n.name, c.End, c.Why), ": "))
	}
}

func describeResult(data []byte) string {
	r := must(agreement.ParseResult(data))
	return fmt.Sprintf("%s %s (%s)", path.Base(r.Scope), r.Result, r.Reason)
}

func (w *world) relay(n *node, out machine.Output) {
	data := must(protocol.Prepare(out.Data, func(at machine.Position) ([]byte, error) { return n.read[at.Sequence-1], nil }))
	var kind, line string
	switch _, _, mail := ns.ParseMail(out.Subject); {
	case n.name == hub:
		line = "result: " + describeResult(data)
		if slices.Contains(w.log, line) {
			line = ""
		}
	case mail:
		m := must(protocol.ParseMessage(data))
		kind, line = string(m.Type), strings.TrimSpace(fmt.Sprintf("%s > %s %d %s%s", n.name, m.Type, m.Attempt, must(protocol.Inline(data)), m.Reason))
		if w.undeliverable {
			return
		}
	default:
		var o agreement.Outcome
		must(0, o.UnmarshalJSON(data))
		kind, line = "outcome", fmt.Sprintf("%s submits %s %s", n.name, path.Base(o.Scope), o.Outcome)
	}
	class, l := n.name+" "+kind, input{w.now, out.Subject, data}
	switch w.last[class] = l; {
	case w.losing[class]:
		line += " (lost)"
	case w.holding[class]:
		w.held, line = append(w.held, l), line+" (held)"
	default:
		w.post(l.subject, l.data)
	}
	if line != "" {
		w.logf("%s", line)
	}
	if out.Receipt != nil {
		n.mailbox = append(n.mailbox, input{w.now, self, out.Receipt})
	}
}

// work does base validation and takes the end. Content validation is the story's.
func (w *world) work(n *node) bool {
	if n.name == hub || n.idle {
		return false
	}
	switch c := w.conversation(n); c.Work() {
	case protocol.WorkBaseValidation:
		command := protocol.Command{Verb: protocol.BaseVerdict, About: c.In.Digest, Decision: protocol.Accepted}
		switch document := string(must(protocol.Inline(n.read[c.In.Sequence-1]))); {
		case strings.HasPrefix(document, "malformed"):
			command.Decision, command.Reason = protocol.Rejected, "not XML"
		case document == "unwanted":
			command.Decision, command.Reason = protocol.Refused, "not with you"
		}
		w.command(n, command, "")
	case protocol.WorkEnd:
		w.command(n, protocol.Command{Verb: protocol.EndTaken}, "")
	default:
		return false
	}
	return true
}

// wait moves time on, stopping at each deadline of a running node.
func (w *world) wait(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); w.settle() {
		next := end
		for _, n := range w.all() {
			if due, ok := n.State.NextDue(); ok && !n.stopped && due.Before(next) {
				next = due
			}
		}
		w.now = next
	}
}
