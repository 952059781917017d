package admission

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/runner"
)

const (
	// faultWait is when to come back after a full queue, or after a write that has failed.
	faultWait = time.Second
	// summaryEvery is how often a lane announces how many messages it has refused without naming them.
	summaryEvery = 100 * time.Millisecond
	// namedBytes bounds the messages that a full lane reads in that time to name their ids. Its intake waits meanwhile.
	namedBytes = 32 << 10

	queueFull = "too much of the sender's input is waiting"
)

// An apiError has the form of JetStream's errors.
type apiError struct {
	Code        int     `json:"code"`
	ErrCode     int     `json:"err_code,omitzero"`
	Description string  `json:"description"`
	RetryAfter  float64 `json:"retry_after,omitzero"`
}

func errorReply(e apiError) reply {
	data, _ := json.Marshal(map[string]apiError{"error": e}) // its texts are ours, and always encode
	return reply{data: data, fault: e.Description}
}

func throttledReply(reason string, wait time.Duration) reply {
	e := runner.Throttled("it is not stored, since "+reason, wait)
	return errorReply(apiError{e.Code, int(e.ErrorCode), e.Description, wait.Seconds()})
}

var queueFullReply = throttledReply(queueFull, faultWait)

// An overflow counts what a full lane has refused since its last summary.
type overflow struct {
	mu      sync.Mutex
	bytes   int
	unnamed int
}

// refuseOverflow refuses a message for which there is no room. l is nil if there is none for a lane either.
func (g *Gate) refuseOverflow(l *lane, msg *nats.Msg) {
	const message = "it is not stored, since " + queueFull
	g.refused.Add(1)
	respond(msg, queueFullReply)
	if l == nil {
		g.announce(parseRoute(g.ns, msg.Subject).sender, "", message, faultWait)
		return
	}
	o := &l.overflow
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bytes == 0 {
		time.AfterFunc(summaryEvery, l.summarise)
	}
	o.bytes += memoryOf(msg)
	if o.bytes > namedBytes {
		o.unnamed++
		return
	}
	g.announceEach(l.sender, parseInput(msg).elements, message, faultWait)
}

func (l *lane) summarise() {
	o := &l.overflow
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unnamed > 0 {
		message := fmt.Sprintf("%d messages on %s are not stored, since %s", o.unnamed, l.subject, queueFull)
		l.gate.announce(l.sender, "", message, faultWait)
	}
	o.bytes, o.unnamed = 0, 0
}

// announceEach announces a refusal for each element that has an id, and one for all that have none.
func (g *Gate) announceEach(sender string, elements [][]byte, message string, wait time.Duration) {
	unnamed := false
	for _, element := range elements {
		id := idOf(element)
		if id != "" || !unnamed {
			g.announce(sender, id, message, wait)
		}
		unnamed = unnamed || id == ""
	}
}

func (g *Gate) announce(sender, id, message string, wait time.Duration) {
	if sender == "" || strings.ContainsAny(sender, "*>") {
		return // the broker would reject the subject
	}
	data, err := json.Marshal(&agreement.Refusal{
		Code: agreement.CodeLimit, Message: runner.Throttled(message, wait).Description, ID: id,
		Party: agreement.Party(sender), At: time.Now().UTC(), RetryAfter: wait.Seconds(),
	})
	if err == nil {
		_ = g.nc.Publish(g.ns.Refused(sender), data) // like any live message, it can be missed
	}
}
