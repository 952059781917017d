package admission

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/runner"
)

const (
	// pieceElements is the most that one write stores. A reader gets through that in about ten milliseconds.
	pieceElements = 512
	// batchBytes ends a batch, so that its elements take little memory and a joined message is far below max_payload.
	batchBytes = 256 << 10
	// storeTimeout ends the wait for a stream's leader that has died. Our clients have sent their message again by then.
	storeTimeout = 2 * time.Second
	// laneIdle is how long an empty lane remembers its sender's unread input.
	laneIdle = 2 * time.Second
)

// A lane stores the messages of one subject, in order.
type lane struct {
	route
	gate     *Gate
	wake     chan struct{}
	window   window
	overflow overflow

	// The gate's lock guards these. bytes includes the batch that is being stored.
	waiting []*nats.Msg
	bytes   int
}

func newLane(g *Gate, subject string) *lane {
	r := parseRoute(g.ns, subject)
	return &lane{route: r, gate: g, wake: make(chan struct{}, 1), window: window{cursors: &g.cursors, queue: r.queue}}
}

func (l *lane) push(msg *nats.Msg, size int) {
	l.waiting = append(l.waiting, msg)
	l.bytes += size
	runner.Notify(l.wake)
}

func (l *lane) run() {
	defer l.window.close()
	idle := time.NewTimer(laneIdle)
	defer idle.Stop()
	for l.gate.ctx.Err() == nil {
		stopping := l.gate.admitting.Err() != nil // read first, since input can arrive until then
		if batch, size := l.take(); len(batch) > 0 {
			l.storeAll(l.withinRate(batch))
			l.release(size)
			continue
		}
		if stopping {
			return
		}
		idle.Reset(laneIdle)
		select {
		case <-l.wake:
		case <-l.gate.admitting.Done():
		case <-idle.C:
			if l.removeIfEmpty() {
				return
			}
		}
	}
}

// take returns the next messages that wait, and the memory that they are charged with.
func (l *lane) take() (batch []input, size int) {
	l.gate.mu.Lock()
	n := 0
	for ; n < min(len(l.waiting), pieceElements) && size < batchBytes; n++ {
		size += memoryOf(l.waiting[n])
	}
	messages := l.waiting[:n]
	l.waiting = l.waiting[n:]
	l.gate.mu.Unlock()
	for _, msg := range messages {
		batch = append(batch, parseInput(msg))
	}
	clear(messages)
	return batch, size
}

func (l *lane) release(size int) {
	l.gate.mu.Lock()
	defer l.gate.mu.Unlock()
	l.bytes -= size
	l.gate.bytes -= size
}

func (l *lane) removeIfEmpty() bool {
	l.gate.mu.Lock()
	defer l.gate.mu.Unlock()
	if len(l.waiting) > 0 {
		return false
	}
	delete(l.gate.lanes, l.subject)
	l.gate.bytes -= laneOverhead
	return true
}

// storeAll stores the inputs, and answers each of them.
func (l *lane) storeAll(inputs []input) {
	for len(inputs) > 0 {
		group := inputs[:l.groupSize(inputs)]
		inputs = inputs[len(group):]
		r := l.storeGroup(group)
		for _, in := range group {
			l.answer(in, r)
		}
	}
}

func (l *lane) storeGroup(group []input) reply {
	shares, release := l.sharesWrite(group)
	if shares {
		return l.storeShared(group)
	}
	defer release()
	first := group[0]
	switch {
	case len(group) > 1:
		return l.storeJoined(group)
	case len(first.elements) > pieceElements:
		return l.storeCut(first)
	}
	return l.store(first.Header, first.Data, len(first.elements), time.Now().Add(windowWait))
}

// groupSize returns how many inputs share the first one's message. They all get the same acknowledgement, so only their
// ids let the service tell which of them a look-up means.
func (l *lane) groupSize(inputs []input) int {
	if len(inputs) == 1 || !l.joins() {
		return 1
	}
	taken, elements := map[string]bool{}, 0
	for n, in := range inputs {
		elements += len(in.elements)
		if elements > pieceElements || !in.joinable() || !maps.EqualFunc(in.Header, inputs[0].Header, slices.Equal) {
			return max(n, 1)
		}
		if l.kind != outcome {
			continue
		}
		ids := in.ids()
		if slices.ContainsFunc(ids, func(id string) bool { return taken[id] }) {
			return n
		}
		for _, id := range ids {
			taken[id] = true
		}
	}
	return len(inputs)
}

func (l *lane) storeJoined(group []input) reply {
	var elements [][]byte
	var joined layout
	for _, in := range group {
		elements = append(elements, in.elements...)
		joined.Joined = append(joined.Joined, len(in.elements))
	}
	return l.store(joined.addTo(group[0].trace()), array(elements), len(elements), time.Now().Add(windowWait))
}

// storeCut stores a long array in pieces, so that other senders' input gets in between.
func (l *lane) storeCut(in input) reply {
	var cut layout
	latest := time.Now().Add(windowWait)
	for rest := in.elements; ; rest = rest[pieceElements:] {
		if len(rest) <= pieceElements {
			return l.store(cut.addTo(in.trace()), array(rest), len(rest), latest)
		}
		r := l.store(in.trace(), array(rest[:pieceElements]), pieceElements, latest)
		if r.sequence == 0 {
			return r
		}
		cut.Earlier = append(cut.Earlier, piece{r.sequence, pieceElements})
		// A sender that waits too long for its reply sends the whole array again, so its pieces share one wait.
		if in.Reply == "" {
			latest = time.Now().Add(windowWait)
		}
	}
}

// A reply is what JetStream has answered to a write. The zero value stands for no answer.
type reply struct {
	header   nats.Header
	data     []byte
	sequence uint64 // 0 unless the write is on disk
	fault    string // why it is not
}

// noResponders is how the server says that no stream takes a subject.
var noResponders = reply{header: nats.Header{"Status": {"503"}}, fault: "no stream takes this subject"}

// store writes one message, once the sender is within its window or the time latest has come.
func (l *lane) store(header nats.Header, data []byte, elements int, latest time.Time) reply {
	weight := weightOf(elements, len(data))
	l.window.await(l.gate.admitting, weight, latest)
	r := l.gate.write(storePrefix+l.subject, header, data)
	if r.sequence > 0 {
		l.window.add(r.sequence, weight)
	}
	return r
}

func (g *Gate) write(subject string, header nats.Header, data []byte) reply {
	ctx, cancel := context.WithTimeout(g.ctx, storeTimeout)
	defer cancel()
	msg, err := g.nc.RequestMsgWithContext(ctx, &nats.Msg{Subject: subject, Header: header, Data: data})
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return noResponders
	case errors.Is(err, nats.ErrMaxPayload):
		return errorReply(apiError{Code: 400, Description: "the message is too large"})
	case err != nil:
		return reply{fault: "the broker has not confirmed the write"}
	}
	var ack struct {
		Sequence uint64    `json:"seq"`
		Error    *apiError `json:"error"`
	}
	if json.Unmarshal(msg.Data, &ack) != nil {
		return reply{fault: "the broker's reply is unreadable"}
	}
	if ack.Error != nil {
		return reply{data: msg.Data, fault: ack.Error.Description}
	}
	return reply{data: msg.Data, sequence: ack.Sequence}
}

// answer passes a reply on. A publisher that has asked for none learns of a fault on its subject for refusals.
func (l *lane) answer(in input, r reply) {
	respond(in.Msg, r)
	if r.sequence == 0 && l.gate.ctx.Err() != nil {
		l.gate.refusedAtStop.Add(1)
	}
	if r.sequence == 0 && in.Reply == "" {
		l.gate.announceEach(l.sender, in.elements, "it may not be stored, since "+r.fault, faultWait)
	}
}

func respond(to *nats.Msg, r reply) {
	if to.Reply != "" && (r.data != nil || r.header != nil) {
		_ = to.RespondMsg(&nats.Msg{Header: r.header, Data: r.data}) // the sender times out, and sends it again
	}
}
