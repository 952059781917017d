package sim

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
)

// requestTimeout is when a writer stops waiting for an answer.
const requestTimeout = time.Second

var (
	committed    = newKind("commit")
	midMessage   = newKind("commit that ends inside a message")
	writeLost    = newKind("write lost")
	writeUnknown = newKind("write stored without an answer")
)

// The broker never loses what it has stored. It has a clock of its own, which is off by skew.
type broker struct {
	queues     []*queue
	skew       time.Duration
	resolution time.Duration // of timestamps: coarse ones make input fall exactly on deadlines
	awayUntil  time.Duration
}

// A queueConfig is to the simulator what a configuration is to the real runner.
type queueConfig struct {
	name    string
	layout  machine.Queue
	machine machine.Machine
	// work returns the answer, or nil after a fault, or blocked.
	work    func(workItem) []byte
	prepare func(machine.Output) []byte
	// lossy reports whether the machine's own protocol makes up for a lost output, so that the simulator may lose it.
	lossy func(machine.Output) bool
	// checkCommit sees each record at the moment when the journal takes it.
	checkCommit func(commit)
}

// A queue is one machine's streams and replicas.
type queue struct {
	queueConfig
	w          *world
	self       string // the subject of its own input
	input      []message
	journal    []entry
	checkpoint [][]byte
	fullUntil  time.Duration
	replicas   []*replica     // the longest-running first
	latest     *machine.State // what the journal holds, without any replica's lag
	outputs    uint64
	relayed    map[uint64]bool
	junk       []machine.Position
	readers    []func() // wait for the next commit
}

type message struct {
	machine.Message
	// The checks use these, so that they rely neither on machine.Split nor on a batch's idea of time.
	sent    [][]byte
	logTime time.Time
}

type entry struct {
	data   []byte
	record *machine.Record
}

type commit struct {
	*machine.Record
	from          machine.Position
	outputs       []machine.Undelivered
	announcements []machine.Announcement
}

func (w *world) addQueue(p queueConfig, replicas int) *queue {
	if w.bugs.wrap != nil {
		p.machine = w.bugs.wrap(p.machine)
	}
	q := &queue{queueConfig: p, w: w, self: p.layout.Self(), relayed: map[uint64]bool{}}
	q.latest = machine.NewState(q.archive)
	w.queues = append(w.queues, q)
	for i := range replicas {
		q.start(fmt.Sprintf("%s/%d", p.name, i+1))
	}
	return q
}

func (q *queue) archive(sequence uint64) (*machine.Record, error) {
	return q.journal[sequence-1].record, nil
}

// route finds the queue that takes a subject. Each of a queue's subjects ends in a wildcard.
func (w *world) route(subject string) *queue {
	matches := func(pattern string) bool { return strings.HasPrefix(subject, pattern[:len(pattern)-1]) }
	for _, q := range w.queues {
		if subject == q.self || slices.ContainsFunc(q.layout.Subjects, matches) {
			return q
		}
	}
	panic("no queue takes " + subject)
}

// request makes one write to the broker. One that is not confirmed may be lost, be stored, or be stored later.
func (w *world) request(store func(), answer func(confirmed bool)) {
	switch {
	case w.now < w.awayUntil || w.fault(w.rates.lostWrite):
		w.counts[writeLost]++
	case w.fault(w.rates.unknownWrite):
		w.counts[writeUnknown]++
		w.after(w.upTo(2*requestTimeout), store)
	default:
		w.after(w.latency(), func() {
			store()
			w.after(w.latency(), func() { answer(true) })
		})
		return
	}
	w.after(requestTimeout, func() { answer(false) })
}

// submit is a client that repeats its write until it is confirmed.
func (q *queue) submit(subject string, elements ...[]byte) {
	q.w.request(func() { q.append(subject, elements...) }, func(confirmed bool) {
		if !confirmed {
			q.submit(subject, elements...)
		}
	})
}

// append stores a message in the input, and returns its sequence. Without elements it is a tick.
func (q *queue) append(subject string, elements ...[]byte) uint64 {
	w := q.w
	m := message{sent: elements, Message: machine.Message{
		Sequence: uint64(len(q.input) + 1), Time: epoch.Add(w.now + w.skew).Truncate(w.resolution), Subject: subject,
	}}
	if len(elements) == 0 {
		m.Control = machine.Tick
	} else {
		m.Elements = machine.Split(machine.Pack(elements))
	}
	m.logTime = m.Time
	if len(q.input) > 0 && q.input[len(q.input)-1].logTime.After(m.Time) {
		m.logTime = q.input[len(q.input)-1].logTime
	}
	q.input = append(q.input, m)
	if w.trace != nil {
		w.tracef("%s input %d at %s: %s%s %s",
			q.name, m.Sequence, m.Time.Format("04:05.000"), m.Control, subject, readable(elements))
	}
	for _, r := range q.replicas {
		if r.leader != nil {
			r.leader.wake()
		}
	}
	return m.Sequence
}

// compareAndAppend reports whether the journal has these bytes at this sequence, from this call or an earlier one.
func (q *queue) compareAndAppend(sequence uint64, data []byte, announcements []machine.Announcement) bool {
	if sequence <= uint64(len(q.journal)) {
		return bytes.Equal(q.journal[sequence-1].data, data)
	}
	c := commit{Record: must(machine.DecodeRecord(data)), from: q.latest.Head().Cursor, announcements: announcements}
	q.journal = append(q.journal, entry{data, c.Record})
	check(q.latest.Apply(c.Record))
	c.outputs = q.latest.Undelivered(q.outputs, math.MaxInt)
	q.outputs += uint64(len(c.outputs))

	q.w.counts[committed]++
	if c.Cursor.Element > 0 {
		q.w.counts[midMessage]++
	}
	if q.w.trace != nil {
		q.w.tracef("%s journal %d: read up to %v, %d changes, %d outputs",
			q.name, sequence, c.Cursor, len(c.Changes), len(c.outputs))
	}
	q.checkCommit(c)
	for _, resume := range q.readers {
		q.w.after(q.w.latency(), resume)
	}
	q.readers = nil
	for _, r := range q.replicas {
		r.follow()
	}
	return true
}

// finish checks what holds for any machine.
func (q *queue) finish() {
	if cursor := q.latest.Head().Cursor; cursor.Sequence <= uint64(len(q.input)) {
		nothingVanishes.broken("%s never reads input %v", q.name, cursor)
	}
	for id := uint64(1); id <= q.outputs; id++ {
		if !q.relayed[id] {
			nothingVanishes.broken("output %d of %s was committed, and never relayed", id, q.name)
		}
	}
	q.checkJunk()
	want := slices.Collect(q.latest.Checkpoint())
	for _, r := range q.replicas {
		r.catchUp()
		if !slices.EqualFunc(slices.Collect(r.state.Checkpoint()), want, bytes.Equal) {
			oneResult.broken("the state of %s is not that of its journal", r.name)
		}
	}
}
