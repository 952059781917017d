package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// reconnectCheck is how often a runner looks whether its connection is a new one.
const reconnectCheck = time.Second

var errJournalShrunk = hint.Wrap(fmt.Errorf("%w: the journal has lost records that this process had read", machine.ErrDamaged),
	"if the hub was restored from a backup, only start this program again")

// watchForRestore returns an error if, after a reconnection, the journal ends before the state does.
// Left alone, the runner would wait in silence for input at a position that the log is far from reaching.
func (r *Runner) watchForRestore(ctx context.Context) error {
	nc := r.js.Conn()
	for checked := nc.Stats().Reconnects; retry.Sleep(ctx, reconnectCheck); {
		reconnects, known := nc.Stats().Reconnects, r.state.Head().Sequence
		if reconnects == checked {
			continue
		}
		if end, err := confirmedEnd(ctx, r.streams.journal, known); err == nil && end < known {
			return errJournalShrunk
		} else if err == nil {
			checked = reconnects
		}
	}
	return nil
}
