package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// reconnectCheck is how often an idle runner checks whether it has reconnected.
const reconnectCheck = time.Second

var errJournalShrunk = hint.Wrap(fmt.Errorf("%w: the journal has lost records that this process had read", machine.ErrDamaged),
	"if the hub was restored from a backup, only start this program again")

// errInputShrunk is no alarm of damage, since a partner that keeps running meets it in an ordinary restore.
var errInputShrunk = errors.New("the hub has lost input that this process had read, as it does when it is restored")

// checkJournal fails if, after a reconnection, the journal no longer has the last record that was applied, as after a
// restore. Its length is no proof, since another replica may have made it longer again.
func (r *Reader) checkJournal(ctx context.Context) error {
	reconnects, known := r.js.Conn().Stats().Reconnects, r.state.Head()
	if reconnects == r.checkedAt.Load() {
		return nil
	}
	if known.Sequence > 0 {
		if err := r.checkRecord(ctx, known); err != nil {
			return err
		}
	}
	r.checkedAt.Store(reconnects)
	return nil
}

func (r *Reader) checkRecord(ctx context.Context, known machine.Head) error {
	if end, err := confirmedEnd(ctx, r.streams.journal, known.Sequence); err != nil {
		return err
	} else if end < known.Sequence {
		return errJournalShrunk
	}
	m, err := getMessage(ctx, r.streams.journal, known.Sequence)
	if err != nil {
		return err
	}
	record, err := machine.DecodeRecord(m.Data)
	if err == nil && !record.Matches(known) {
		return errJournalShrunk
	}
	return err
}

// watchForRestore stops an idle runner, which would otherwise wait silently at a position beyond the end of its input.
func (r *Runner) watchForRestore(ctx context.Context) error {
	for retry.Sleep(ctx, reconnectCheck) {
		if err := r.checkJournal(ctx); errors.Is(err, errJournalShrunk) {
			return err
		}
	}
	return nil
}
