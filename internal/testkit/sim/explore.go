package sim

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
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
		if a.LastWord() != agreement.Success || b.LastWord() != agreement.Success {
			earned.broken("the result is success, the buyer has %s, and the seller %s", describe(a), describe(b))
		}
		checkAgreed(a, b)
	}
}

func (p *packet) String() string {
	return strings.TrimSpace(fmt.Sprint(nodeNames[p.to], " gets ", p.subject, " ", readable([][]byte{p.data})))
}
