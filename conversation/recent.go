package conversation

import (
	"math"

	"github.com/synservice/synservice/internal/protocol"
	"github.com/synservice/synservice/queues/machine"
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
