package runner

import (
	"context"

	"github.com/synservice/synservice/internal/queue/machine"
)

// Held reports whether the queue is on hold, or will be once its input has been read. If that is unreadable, it reports
// what it knows so far.
func (r *Reader) Held(ctx context.Context) bool {
	head := r.state.Head()
	if end, err := lastSequence(ctx, r.streams.input); err == nil {
		_ = Scan(ctx, r.streams.input, head.Cursor.Sequence, end, func(m storedMessage) error {
			if control := Decode(r.queue, m).Control; control == machine.Hold || control == machine.Resume {
				head.Held = control == machine.Hold
			}
			return nil
		})
	}
	return head.Held
}
