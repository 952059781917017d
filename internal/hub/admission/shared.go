package admission

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/wire/payload"
)

const (
	// maxSeparate is how many senders' outcomes are written at one time under their own subjects. Those of further senders
	// share one write, since each write costs a sync.
	maxSeparate = 4
	// maxShare keeps a busy sender from filling a shared write.
	maxShare = 32
)

// A sharing joins the outcomes of many senders. It is off in a cluster, whose other nodes may run release 0.1.0.
type sharing struct {
	on       bool
	separate atomic.Int32 // writes in flight

	mu      sync.Mutex
	waiting []*sharedWrite
	writing bool
}

type sharedWrite struct {
	elements [][]byte
	joined   []int // as in a layout
	bytes    int
	done     chan struct{}
	reply    reply
}

// ShareWrites lets the outcomes of different senders share a write. Call it before Start.
func (g *Gate) ShareWrites() { g.sharing.on = true }

// sharesWrite reports whether a group should join other senders' outcomes. If not, the caller must call release.
func (l *lane) sharesWrite(group []input) (shares bool, release func()) {
	s := &l.gate.sharing
	if l.kind != outcome || !s.on {
		return false, func() {}
	}
	elements := 0
	for _, in := range group {
		elements += len(in.elements)
	}
	if s.separate.Add(1) > maxSeparate && elements <= maxShare && len(group[0].Header) == 0 && group[0].joinable() {
		if name, err := agreement.ParseParty(l.sender); err == nil && string(name) == l.sender {
			s.separate.Add(-1)
			return true, nil
		}
	}
	return false, func() { s.separate.Add(-1) }
}

// storeShared adds a group to the next shared write, and waits for that.
func (l *lane) storeShared(group []input) reply {
	var elements [][]byte
	var joined []int
	size := 0
	for _, in := range group {
		joined, size = append(joined, len(in.elements)), size+len(in.Data)
		for _, element := range in.elements {
			elements = append(elements, payload.WrapOutcome(l.sender, element))
		}
	}
	weight := weightOf(len(elements), size)
	l.window.await(l.gate.admitting, weight, time.Now().Add(windowWait))
	w := l.gate.share(elements, joined, size)
	<-w.done
	if w.reply.sequence > 0 {
		l.window.add(w.reply.sequence, weight)
	}
	return w.reply
}

func (g *Gate) share(elements [][]byte, joined []int, size int) *sharedWrite {
	s := &g.sharing
	s.mu.Lock()
	defer s.mu.Unlock()
	n := len(s.waiting)
	if n == 0 || len(s.waiting[n-1].elements)+len(elements) > pieceElements || s.waiting[n-1].bytes+size > batchBytes {
		s.waiting = append(s.waiting, &sharedWrite{done: make(chan struct{})})
	}
	w := s.waiting[len(s.waiting)-1]
	w.elements, w.joined, w.bytes = append(w.elements, elements...), append(w.joined, joined...), w.bytes+size
	if !s.writing {
		s.writing = true
		go g.writeShared()
	}
	return w
}

// writeShared ends when nothing waits. A stop waits for the lanes, and they wait for their writes.
func (g *Gate) writeShared() {
	for s := &g.sharing; ; {
		s.mu.Lock()
		if len(s.waiting) == 0 {
			s.waiting, s.writing = nil, false
			s.mu.Unlock()
			return
		}
		w := s.waiting[0]
		s.waiting = s.waiting[1:]
		s.mu.Unlock()
		w.reply = g.write(g.ns.Trust(), layout{Joined: w.joined}.addTo(nats.Header{}), array(w.elements))
		close(w.done)
	}
}
