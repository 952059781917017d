package sim

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// The explorer walks every interleaving of one conversation. Whatever has been sent may arrive at any time and in any
// order, and any running deadline may pass at any time, which covers every delay and every clock. A commit is one step,
// so a crash shows only as a repeated message, or as a handler that answers again.

type bounds struct {
	terms protocol.Terms
	// losses counts lost actions and signals. repeats counts repeated messages, reminders, and second answers to work.
	losses, repeats, corrections int
}

// A systemState is the whole system at one moment.
type systemState struct {
	nodes                        [3]*node
	inFlight                     []*packet // in order of id
	losses, repeats, corrections int       // that are left
}

// A move says how a state was reached, for the path to a violation.
type move struct {
	how    string
	packet *packet
}

type explorer struct {
	*nodes
	bounds
	strict bool

	onPath map[uint64]bool // by hash; false once all that follows has been seen
	pruned map[arrival]bool
	path   []move
	buffer []byte
	// ends counts the final states by the initiator's end.
	ends map[agreement.Verdict]int
}

// explore returns what it has seen, and the first broken promise with the way to it.
func explore(b bounds, o options) (e *explorer, broken *violation) {
	e = &explorer{
		nodes: newNodes(b.terms, o.bugs), bounds: b, strict: o.strict,
		onPath: map[uint64]bool{}, pruned: map[arrival]bool{}, ends: map[agreement.Verdict]int{},
	}
	defer func() {
		for i := 0; broken != nil && i < len(e.path); i++ {
			broken.detail += fmt.Sprintf("\n%s: %s", e.path[i].how, e.path[i].packet)
		}
	}()
	defer catch(&broken)
	empty := systemState{nodes: e.initial(), losses: b.losses, repeats: b.repeats, corrections: b.corrections}
	e.deliver(empty, move{"start", e.start("request")})
	e.checkPruned()
	return e, nil
}

func (e *explorer) deliver(s systemState, m move) {
	effect := e.step(s.nodes[m.packet.to], m.packet)
	s.nodes[m.packet.to] = effect.node
	e.visit(s.with(effect.sent...), m)
}

func (s systemState) with(packets ...*packet) systemState {
	if len(packets) > 0 {
		s.inFlight = slices.Concat(s.inFlight, packets)
		slices.SortFunc(s.inFlight, func(a, b *packet) int { return a.id - b.id })
	}
	return s
}

func (e *explorer) hash(s systemState) uint64 {
	b := e.buffer[:0]
	b = append(b, byte(s.losses), byte(s.repeats), byte(s.corrections))
	for _, n := range s.nodes {
		b = binary.AppendUvarint(b, uint64(n.id))
	}
	for _, p := range s.inFlight {
		b = binary.AppendUvarint(b, uint64(p.id))
	}
	e.buffer = b
	return xxhash.Sum64(b)
}

// prune drops the packets that a party ignores because it has finished exchanging documents. Their possible orders
// would multiply the states.
func (e *explorer) prune(s systemState) systemState {
	spent := func(p *packet) bool {
		n := s.nodes[p.to]
		return p.to != hub && !n.exchanging && e.ignores(n, p)
	}
	if slices.ContainsFunc(s.inFlight, spent) {
		s.inFlight = slices.DeleteFunc(slices.Clone(s.inFlight), func(p *packet) bool {
			if spent(p) {
				e.pruned[arrival{s.nodes[p.to], p}] = true
			}
			return spent(p)
		})
	}
	return s
}

type arrival struct {
	node   *node
	packet *packet
}

// checkPruned proves that prune hid nothing: each packet is also ignored in every later state of its recipient.
func (e *explorer) checkPruned() {
	for todo := slices.Collect(maps.Keys(e.pruned)); len(todo) > 0; todo = todo[1:] {
		a := todo[0]
		if !e.ignores(a.node, a.packet) {
			repeatsAreSafe.broken("what was ignored takes effect later: %v", a.packet)
		}
		for _, effect := range a.node.effects {
			if later := (arrival{effect.node, a.packet}); !e.pruned[later] {
				e.pruned[later], todo = true, append(todo, later)
			}
		}
	}
}

func (e *explorer) visit(s systemState, m move) {
	s = e.prune(s)
	hash := e.hash(s)
	e.path = append(e.path, m)
	if onPath, seen := e.onPath[hash]; onPath {
		itEnds.broken("the conversation can go round in a circle")
	} else if !seen {
		e.onPath[hash] = true
		e.check(s)
		if !e.takeCertainMoves(s) {
			checkAlike(s.nodes[buyer].conversation, s.nodes[seller].conversation, e.strict)
			e.ends[s.nodes[buyer].conversation.End]++
		}
		e.takeOptionalMoves(s)
		e.onPath[hash] = false
	}
	e.path = e.path[:len(e.path)-1]
}

// takeCertainMoves takes each move that is sure to be possible, and reports whether there was any.
func (e *explorer) takeCertainMoves(s systemState) bool {
	moves := len(s.inFlight)
	for i, p := range s.inFlight {
		if i > 0 && p == s.inFlight[i-1] {
			continue
		}
		next := s
		next.inFlight = slices.Concat(s.inFlight[:i], s.inFlight[i+1:])
		e.deliver(next, move{"arrives", p})
		if p.lossy && s.losses > 0 {
			next.losses--
			e.visit(next, move{"lost", p})
		}
	}
	for _, n := range s.nodes {
		moves += len(n.deadlines) + len(n.answers)
		for _, p := range n.deadlines {
			e.deliver(s, move{"passes", p})
		}
		for _, p := range n.answers {
			e.deliver(s, move{"is answered", p})
		}
	}
	return moves > 0
}

// takeOptionalMoves takes each move that may or may not happen. They are kept apart, so that no end can rely on one.
func (e *explorer) takeOptionalMoves(s systemState) {
	if next := s; s.repeats > 0 {
		next.repeats--
		for _, p := range s.inFlight {
			e.deliver(next, move{"arrives, and will again", p})
		}
		for _, n := range s.nodes {
			for _, p := range n.answers {
				e.visit(next.with(p), move{"is answered by a stale replica", p})
			}
			if n.reminder != nil {
				e.deliver(next, move{"passes", n.reminder})
			}
		}
	}
	if next := s; s.corrections > 0 {
		next.corrections--
		for _, n := range s.nodes {
			if n.correction != nil {
				e.deliver(next, move{"is corrected", n.correction})
			}
		}
	}
}

// check has what must hold in every state. What must hold of one machine's step is checked in [nodes.step].
func (e *explorer) check(s systemState) {
	results := s.nodes[hub].results
	final := results[string(e.terms.Mode.Final())]
	a, b := s.nodes[buyer].conversation, s.nodes[seller].conversation
	for _, c := range []*protocol.Conversation{a, b} {
		if c.End != "" && e.terms.Mode != protocol.None {
			checkEnd(c, final, results["communication"])
		}
	}
	if final != nil && final.Result == "success" {
		if a.FinalOutcome() != agreement.Success || b.FinalOutcome() != agreement.Success {
			earned.broken("the result is success, the buyer has %s, and the seller %s", describe(a), describe(b))
		}
		checkAgreed(a, b)
	}
}

func (p *packet) String() string {
	return strings.TrimSpace(fmt.Sprint(nodeNames[p.to], " gets ", p.subject, " ", readable([][]byte{p.data})))
}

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
	switch response := "response"; c.Work() {
	case protocol.WorkBaseValidation:
		made.answers = []*packet{answer(protocol.BaseVerdict, protocol.Accepted, ""),
			answer(protocol.BaseVerdict, protocol.Rejected, "")}
	case protocol.WorkContentValidation:
		if c.ReceivesLast() {
			response = ""
		}
		accept := answer(protocol.ContentVerdict, protocol.Accepted, response)
		made.answers = []*packet{accept, answer(protocol.ContentVerdict, protocol.Rejected, "")}
	case protocol.WorkEnd:
		made.answers = []*packet{answer(protocol.EndTaken, "", "")}
	}
	made.exchanging = c.Communication == (protocol.SyncState{}) && c.End == ""
	if made.exchanging && c.Out.Signal == protocol.NAck {
		made.correction = n.start("corrected request")
		if at == seller {
			made.correction = answer(protocol.ContentVerdict, protocol.Accepted, "corrected response")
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
