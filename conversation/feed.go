package conversation

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Position numbers a party's conversations from 1, in the order in which they ended.
type Position uint64

// A FeedItem is a conversation that has ended. A database that commits the position with its own row gets each once.
type FeedItem struct {
	Position Position
	*Conversation
}

// Ended yields the conversations that have ended after a position, in order. An error is the last thing that it yields.
func (l *Ledger) Ended(after Position) iter.Seq2[FeedItem, error] {
	return l.feed((*machine.State).Feed, after)
}

// EndedBefore is Ended backwards. Position 0 means from the latest.
func (l *Ledger) EndedBefore(before Position) iter.Seq2[FeedItem, error] {
	return l.feed((*machine.State).FeedReverse, cmp.Or(before, math.MaxUint64)-1)
}

type feedReader func(*machine.State, string, uint64, func(uint64, machine.Change) bool) error

func (l *Ledger) feed(read feedReader, start Position) iter.Seq2[FeedItem, error] {
	return func(yield func(FeedItem, error) bool) {
		if err := read(l.state(), protocol.FeedEnded, uint64(start), func(number uint64, change machine.Change) bool {
			ref, _ := protocol.RefOf(change.Key)
			c, err := l.Get(Ref(ref))
			return yield(FeedItem{Position(number), c}, err) && err == nil
		}); err != nil {
			yield(FeedItem{}, err)
		}
	}
}

// Watch is like [Ledger.Ended], and then waits for more until ctx ends. A position beyond the feed is an error.
func (m *Manager) Watch(ctx context.Context, after Position) iter.Seq2[FeedItem, error] {
	return func(yield func(FeedItem, error) bool) {
		if err := m.checkPosition(ctx, after); err != nil {
			yield(FeedItem{}, err)
			return
		}
		for at := after; ; {
			if err := m.runner.Await(ctx, func() bool { return m.lastPosition() > at }); err != nil {
				yield(FeedItem{}, err)
				return
			}
			for item, err := range m.Ended(at) {
				at = item.Position
				if !yield(item, err) || err != nil {
					return
				}
			}
		}
	}
}

func (m *Manager) lastPosition() Position { return Position(m.state().FeedLength(protocol.FeedEnded)) }

// checkPosition refuses a position from which a watcher would silently miss conversations.
func (m *Manager) checkPosition(ctx context.Context, after Position) error {
	if after <= m.lastPosition() {
		return nil
	}
	// This replica may only be behind.
	if err := m.CatchUp(ctx); err != nil {
		return err
	}
	if last := m.lastPosition(); after > last {
		return fmt.Errorf("position %d is beyond the feed, which ends at %d: "+
			"it comes from another feed, or from before a restore", after, last)
	}
	return nil
}

// CatchUp returns once the manager has read all that was stored before the call. Until then, its ledger may be behind.
func (m *Manager) CatchUp(ctx context.Context) error { return m.runner.Sync(ctx) }
