package conversation

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
)

// startCheck is how often a manager with Keep looks for conversations that another process has started.
const (
	startCheck    = time.Second
	maxStartCheck = 10 * time.Second
)

// keptStarts records which requests this process has kept.
type keptStarts struct {
	digests sync.Map // from machine.Key to protocol.Digest
	// order is locked while another process's start is kept, so that it cannot replace a later snapshot.
	order sync.RWMutex
}

// watchStarts keeps the conversations that other processes of the party start, until ctx ends.
func (m *Manager) watchStarts(ctx context.Context) {
	var checked machine.Position
	for pause := startCheck; retry.Sleep(ctx, pause); {
		cursor, began := m.state().Head().Cursor, time.Now()
		if cursor.Compare(checked) != 0 && m.keepStarts(ctx) {
			checked = cursor
		}
		// A scan reads all open conversations, so a large backlog makes scans rarer.
		pause = min(max(startCheck, 10*time.Since(began)), maxStartCheck)
	}
}

// keepStarts reports whether nothing is left to keep.
func (m *Manager) keepStarts(ctx context.Context) (done bool) {
	done = true
	waiting := map[machine.Key]bool{}
	for change := range m.state().Snapshot(machine.Key{}) {
		c, err := protocol.Load(m.own.Party, change.Key, change.Entry)
		if err != nil || !unanswered(c) {
			continue
		}
		waiting[change.Key] = true
		if kept, _ := m.kept.digests.Load(change.Key); kept == c.Out.Digest {
			continue
		}
		if err := m.keepUnanswered(ctx, c); ctx.Err() != nil {
			return false
		} else if err != nil {
			m.config.Logger.Warn("an open conversation cannot be kept for now; trying again", "id", c.ID, "error", err)
			done = false
		}
	}
	for key := range m.kept.digests.Range {
		if key, ok := key.(machine.Key); ok && !waiting[key] {
			m.kept.digests.Delete(key)
		}
	}
	return done
}

// unanswered reports whether the party has sent a request, and has no response or end that would be kept.
func unanswered(c *protocol.Conversation) bool {
	return c.Initiates() && c.End == "" && c.Out.Digest != "" && c.In.Digest == ""
}

func (m *Manager) keepUnanswered(ctx context.Context, c *protocol.Conversation) error {
	request, err := m.document(ctx, c, true)
	if err != nil {
		return err
	}
	// It is kept as its sender would have kept it, so that a restore sends it again even if it was acknowledged.
	start := protocol.Command{Verb: protocol.Start, Ref: c.Ref, Terms: &c.Terms, Options: &c.Options}
	start.Digest, start.Size, start.Header, start.Anyway = c.Out.Digest, c.Out.Size, c.Header, true
	if c.DuplicateOf == "" {
		start.Duplicates = protocol.AllowDuplicates
	}
	s := Snapshot{Ref: Ref(c.Ref), RetryOf: c.Terms.RetryOf, Sent: request}
	if s.State, err = json.Marshal(protocol.Keep(nil, &start)); err != nil {
		return err
	}
	m.kept.order.Lock()
	defer m.kept.order.Unlock()
	if now, err := m.load(s.Ref); err != nil || !unanswered(now) {
		return err
	}
	// A start must not replace the snapshot of a correction, which holds more.
	if slices.ContainsFunc(m.view(c).Timeline, func(e Event) bool { return e.Type == EventNAck }) {
		m.kept.digests.Store(c.Key(), c.Out.Digest)
		return nil
	}
	if err := m.config.Keep(ctx, s); err != nil {
		return err
	}
	m.kept.digests.Store(c.Key(), c.Out.Digest)
	return nil
}

// store gives a snapshot to Keep.
func (m *Manager) store(ctx context.Context, s Snapshot) error {
	m.kept.order.RLock()
	defer m.kept.order.RUnlock()
	return m.config.Keep(ctx, s)
}
