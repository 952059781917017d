package conversation

import (
	"context"
	"math"

	"github.com/synservice/synservice/internal/machine"
	"github.com/synservice/synservice/internal/protocol"
)

// Recent calls yield with the conversations that have ended, latest first, until it returns false.
// They are numbered from 1 in the order in which they ended. It starts at the number from, or at the latest if that is 0.
func (l *Ledger) Recent(from uint64, yield func(number uint64, c *Conversation) bool) (err error) {
	if from == 0 {
		from = math.MaxUint64
	}
	if failed := l.state().FeedBack(protocol.FeedEnded, from, func(number uint64, change machine.Change) bool {
		ref, _ := protocol.RefOf(change.Key)
		var c *Conversation
		c, err = l.Get(Ref(ref))
		return err == nil && yield(number, c)
	}); failed != nil {
		return failed
	}
	return err
}

// EndedAfter waits until more than after conversations have ended, and then calls yield with the later ones in order,
// numbered as in Recent, until it returns false. A database that commits the number with its own row gets each once.
func (m *Manager) EndedAfter(ctx context.Context, after uint64, yield func(number uint64, c *Conversation) bool) (err error) {
	if err := m.runner.Await(ctx, func() bool { return m.state().FeedLength(protocol.FeedEnded) > after }); err != nil {
		return err
	}
	if failed := m.state().Feed(protocol.FeedEnded, after, func(number uint64, change machine.Change) bool {
		var c *protocol.Conversation
		c, err = protocol.Load(m.party, change.Key, change.Entry)
		return err == nil && yield(number, m.view(c))
	}); failed != nil {
		return failed
	}
	return err
}

// Sync returns once the manager has read all that was stored before the call. Until then, its ledger may be behind.
func (m *Manager) Sync(ctx context.Context) error { return m.runner.Sync(ctx) }
