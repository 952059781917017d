package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
)

const (
	beatEvery = 250 * time.Millisecond
	// deadAfter is the silence after which a replica is replaced.
	deadAfter = 1500 * time.Millisecond
	// greeting is how long a newcomer waits for the others to answer.
	greeting = 250 * time.Millisecond
)

// members is the lease: replicas beat on a live subject, the longest-serving one steps, and each kind of work
// goes to the longest-serving one that takes it. Nothing is stored. A wrong view wastes work and does no harm.
type members struct {
	nc      *nats.Conn
	subject string
	sub     *nats.Subscription
	self    beat // Since is under mu
	changed signal

	mu sync.Mutex
	// vacated is the earliest Since of the replicas that fell silent.
	vacated int64
	others  map[string]member
	left    bool
}

type beat struct {
	ID      string   `json:"id"`
	Since   int64    `json:"since"`
	Kinds   []string `json:"kinds,omitempty"`
	Leaving bool     `json:"leaving,omitzero"`
}

type member struct {
	beat
	heard time.Time
}

func (b *beat) seniorTo(o beat) bool { return b.Since < o.Since || b.Since == o.Since && b.ID < o.ID }

// fit is above zero if b takes a kind, and the higher the longer its prefix is.
func (b *beat) fit(kind string) (best int) {
	for _, prefix := range b.Kinds {
		if strings.HasPrefix(kind, prefix) {
			best = max(best, len(prefix)+1)
		}
	}
	return best
}

func join(nc *nats.Conn, subject string, kinds []string) (*members, error) {
	m := &members{nc: nc, subject: subject, others: map[string]member{}, vacated: math.MaxInt64}
	m.self = beat{ID: rand.Text(), Since: time.Now().UnixNano(), Kinds: kinds}

	// Asking before subscribing lets the server say at once that nobody is there.
	reply, err := nc.Request(subject, nil, greeting)
	if err == nil {
		var known []beat
		if json.Unmarshal(reply.Data, &known) == nil {
			for _, b := range known {
				m.others[b.ID] = member{b, time.Now()}
				m.self.Since = max(m.self.Since, b.Since+1) // a slow clock must not make a newcomer senior
			}
		}
	} else if errors.Is(err, nats.ErrConnectionClosed) {
		return nil, err
	}
	if m.sub, err = nc.Subscribe(subject, m.hear); err != nil {
		return nil, err
	}
	m.send(m.self)
	return m, nil
}

func (m *members) send(b beat) {
	if data, err := json.Marshal(b); err == nil && m.nc.IsConnected() {
		_ = m.nc.Publish(m.subject, data) // a lost beat is made up for by the next
	}
}

func (m *members) hear(msg *nats.Msg) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.left {
		return // an answer now would look like a return
	}
	if msg.Reply != "" {
		known := []beat{m.self}
		for _, o := range m.others {
			known = append(known, o.beat)
		}
		if data, err := json.Marshal(known); err == nil {
			_ = msg.Respond(data) // the newcomer also hears the next beat
		}
		return
	}
	var b beat
	if json.Unmarshal(msg.Data, &b) != nil || b.ID == m.self.ID {
		return
	}
	old, known := m.others[b.ID]
	if b.Leaving {
		delete(m.others, b.ID)
	} else {
		m.others[b.ID] = member{b, time.Now()}
	}
	if !known && !b.Leaving {
		m.send(m.self)
	}
	if known == b.Leaving || known && old.Since != b.Since {
		m.changed.raise()
	}
}

func (m *members) run(ctx context.Context) {
	for last := time.Now(); sleep(ctx, beatEvery); last = time.Now() {
		// A process that was frozen or cut off has not been listening, so the others' silence means nothing.
		deaf := time.Since(last) > 2*beatEvery || !m.nc.IsConnected()
		m.mu.Lock()
		m.send(m.self)
		before := len(m.others)
		maps.DeleteFunc(m.others, func(id string, o member) bool {
			if deaf {
				m.others[id] = member{o.beat, time.Now()}
			}
			dead := !deaf && time.Since(o.heard) > deadAfter
			if dead {
				m.vacated = min(m.vacated, o.Since)
			}
			return dead
		})
		if len(m.others) != before {
			m.changed.raise()
		}
		m.mu.Unlock()
	}
}

// succeed follows a commit, and takes over the seniority of those that fell silent. So one that returns stands by,
// instead of displacing a replica that works. One that is cut off thinks the others dead too, but cannot commit.
func (m *members) succeed() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.vacated <= m.self.Since && m.first() {
		m.self.Since = m.vacated - 1
		m.send(m.self)
	}
}

func (m *members) leave() {
	m.mu.Lock()
	m.left = true
	m.mu.Unlock()
	_ = m.sub.Unsubscribe() // fails only if the connection is closed already
	m.send(beat{ID: m.self.ID, Leaving: true})
	if m.nc.IsConnected() {
		_ = m.nc.FlushTimeout(greeting) // otherwise the others notice the silence
	}
}

func (m *members) senior() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.first()
}

func (m *members) first() bool {
	for _, o := range m.others {
		if o.seniorTo(m.self) {
			return false
		}
	}
	return true
}

// await returns when this replica's seniority is as given, or ctx ends.
func (m *members) await(ctx context.Context, senior bool) {
	for changed := m.changed.next(); m.senior() != senior; changed = m.changed.next() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// taker returns the id of the replica that does this kind of work, or "".
func (m *members) taker(kind string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	best, bestFit := m.self, m.self.fit(kind)
	for _, o := range m.others {
		if fit := o.fit(kind); fit > bestFit || fit == bestFit && o.seniorTo(best) {
			best, bestFit = o.beat, fit
		}
	}
	if bestFit == 0 {
		return ""
	}
	return best.ID
}

func (m *members) takes(kinds []string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	fitsAll := func(b beat) bool {
		return !slices.ContainsFunc(kinds, func(kind string) bool { return b.fit(kind) == 0 })
	}
	for _, o := range m.others {
		if fitsAll(o.beat) {
			return true
		}
	}
	return fitsAll(m.self)
}

// Running reports whether some replica of q answers now.
func Running(nc *nats.Conn, q Queue) bool {
	_, err := nc.Request(q.subject("members"), nil, requestTimeout)
	return err == nil
}
