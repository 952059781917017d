package sim

import (
	"bytes"
	"fmt"
	"math"
	"path"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	buyer = iota
	seller
	hub
)

var (
	nodeNames = [...]string{"buyer", "seller", "hub"}
	explored  = protocol.Ref{ID: "PO-1", PIP: "3A4", Initiator: "buyer", Responder: "seller"}
)

// A node is one state of one machine, with the moves that need no message from another.
type node struct {
	id      int
	entries []machine.Change
	effects map[*packet]effect

	conversation *protocol.Conversation
	exchanging   bool
	results      map[string]*result // by sync

	deadlines, answers   []*packet
	reminder, correction *packet
}

type packet struct {
	id      int
	to      int
	subject string
	data    []byte
	lossy   bool
}

type effect struct {
	node *node
	sent []*packet
}

// nodes runs each production step once, and caches it. Equal states are one object, and so are equal packets.
type nodes struct {
	proposed protocol.Terms
	machines [3]machine.Machine
	states   map[string]*node
	packets  map[string]*packet
}

func newNodes(terms protocol.Terms, b bugs) *nodes {
	n := &nodes{proposed: terms, states: map[string]*node{}, packets: map[string]*packet{}}
	for i, m := range []machine.Machine{protocol.Machine{Party: "buyer"}, protocol.Machine{Party: "seller"}, decide.Machine{}} {
		if b.wrap != nil {
			m = b.wrap(m)
		}
		n.machines[i] = frozenClock{m}
	}
	return n
}

// frozenClock lets a deadline pass as input, so that time stands still, and no two states differ only in time.
type frozenClock struct{ machine.Machine }

const deadlineSubject = "deadline"

func (m frozenClock) Step(tx *machine.Tx, in machine.Input) {
	if in.Subject == deadlineSubject {
		m.Expire(tx, machine.Key{Group: explored.ID, Name: string(in.Data)})
	} else {
		m.Machine.Step(tx, in)
	}
}

func (n *nodes) initial() [3]*node {
	return [3]*node{n.node(buyer, nil), n.node(seller, nil), n.node(hub, nil)}
}

func (n *nodes) step(from *node, p *packet) effect {
	if e, ok := from.effects[p]; ok {
		return e
	}
	journal := []*machine.Record{{Head: machine.Head{Sequence: 1, Cursor: machine.Position{Sequence: 1}}, Changes: from.entries}}
	state := machine.NewState(func(sequence uint64) (*machine.Record, error) { return journal[sequence-1], nil })
	check(state.Apply(journal[0]))
	batch := state.Begin(n.machines[p.to])
	must(batch.Read(machine.Message{Sequence: 1, Time: epoch, Subject: p.subject, Elements: [][]byte{p.data}}))
	record, _ := batch.Seal()
	journal = append(journal, record)
	check(state.Apply(record))

	e := effect{node: n.node(p.to, must(state.Group(explored.ID)))}
	if p.to != hub {
		checkProgress(from.conversation, e.node.conversation)
	}
	for sync, was := range from.results {
		if now := e.node.results[sync]; now == nil || !bytes.Equal(now.bytes, was.bytes) {
			oneResult.broken("the result %s has changed", was.bytes)
		}
	}
	for _, out := range state.Undelivered(0, math.MaxInt) {
		to := hub
		if name, _, ok := ns.ParseMail(out.Subject); ok {
			to = map[string]int{"buyer": buyer, "seller": seller}[name]
		}
		noDocument := func(machine.Position) ([]byte, error) { return []byte(`{"do":"start","document":""}`), nil }
		data := must(protocol.Prepare(out.Data, noDocument))
		e.sent = append(e.sent, n.packet(packet{to: to, subject: out.Subject, data: data, lossy: to != hub && p.to != hub}))
		if out.Receipt != nil {
			e.sent = append(e.sent, n.packet(packet{to: p.to, data: out.Receipt}))
		}
	}
	from.effects[p] = e
	return e
}

func (n *nodes) ignores(at *node, p *packet) bool {
	e := n.step(at, p)
	return e.node == at && len(e.sent) == 0
}

func (n *nodes) packet(p packet) *packet {
	key := fmt.Sprint(p.to, p.subject, string(p.data))
	if n.packets[key] == nil {
		p.id = len(n.packets)
		n.packets[key] = &p
	}
	return n.packets[key]
}

func (n *nodes) node(at int, entries []machine.Change) *node {
	made := &node{id: len(n.states), entries: entries, effects: map[*packet]effect{}, results: map[string]*result{}}
	made.conversation, made.exchanging = &protocol.Conversation{}, true
	var key strings.Builder
	key.WriteString(nodeNames[at])
	for i, c := range entries {
		if at != hub {
			// The timeline is for people, and would make every path end in a state of its own.
			made.conversation = must(protocol.Load(agreement.Party(nodeNames[at]), c.Key, c.Entry))
			made.conversation.Events = nil
			entries[i].Entry.Value = codec.Encode(made.conversation)
		}
		fmt.Fprintf(&key, " %q %q", c.Key.Name, entries[i].Entry.Value)
	}
	if old := n.states[key.String()]; old != nil {
		return old
	}
	n.states[key.String()] = made
	for _, c := range entries {
		if !c.Entry.Due.IsZero() {
			made.deadlines = append(made.deadlines, n.packet(packet{to: at, subject: deadlineSubject, data: []byte(c.Key.Name)}))
		}
		if at != hub {
			n.listAnswers(at, made)
		} else if data := must(decide.Result(c.Entry)); data != nil {
			r := parseResult(data)
			made.results[path.Base(r.Scope)] = r
		}
	}
	return made
}

// listAnswers gives a node all that the party's application could do next.
func (n *nodes) listAnswers(at int, made *node) {
	c := made.conversation
	answer := func(verb protocol.Verb, decision protocol.Decision, response string) *packet {
		command := protocol.Command{Verb: verb, Ref: explored, About: c.In.Digest, Decision: decision}
		return n.packet(packet{to: at, data: encode(command, response)})
	}
	switch response := "response"; c.Task() {
	case protocol.TaskCheck:
		made.answers = []*packet{answer(protocol.Checked, protocol.Accepted, ""), answer(protocol.Checked, protocol.Rejected, "")}
	case protocol.TaskHandle:
		if c.ReceivesLast() {
			response = ""
		}
		accept := answer(protocol.Handled, protocol.Accepted, response)
		made.answers = []*packet{accept, answer(protocol.Handled, protocol.Rejected, "")}
	case protocol.TaskEnd:
		made.answers = []*packet{answer(protocol.Handed, "", "")}
	}
	made.exchanging = c.Communication == (protocol.Vote{}) && c.End == ""
	if made.exchanging && c.Out.Signal == protocol.NAck {
		made.correction = n.start("corrected request")
		if at == seller {
			made.correction = answer(protocol.Handled, protocol.Accepted, "corrected response")
		}
	} else if !made.exchanging && !c.Deciding() && made.deadlines != nil {
		// All that is left is to remind the service, which could go on for ever.
		made.reminder, made.deadlines = made.deadlines[0], nil
	}
}

func (n *nodes) start(document string) *packet {
	command := protocol.Command{Verb: protocol.Start, Ref: explored, Terms: &n.proposed}
	return n.packet(packet{to: buyer, data: encode(command, document)})
}
