package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// openReader completes r, and recovers its state.
func openReader(ctx context.Context, r *Reader, create bool) (*Reader, error) {
	r.watches = map[machine.Key]*watch{}
	r.createCaches()
	r.checkedAt.Store(r.js.Conn().Stats().Reconnects)
	failures := 0
	err := persist.Do(ctx, func() error {
		err := r.recover(ctx, create)
		switch {
		case !create && errors.Is(err, jetstream.ErrStreamNotFound):
			return retry.Permanent(ErrNeverRan)
		case err == nil || fatal(err) || misconfigured(r.js, err):
			return retry.Permanent(err)
		}
		failures++
		if failures == 12 { // after about three seconds
			r.log.Warn("waiting for JetStream", "error", err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// misconfigured reports whether an error at start is permanent. In a cluster few are, since servers may still be joining.
func misconfigured(js jetstream.JetStream, err error) bool {
	if errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) || remedies[errorCode(err)] != "" {
		return true
	}
	if nc := js.Conn(); !nc.IsConnected() || nc.ConnectedClusterName() != "" {
		return false
	}
	_, refused := errors.AsType[*jetstream.APIError](err)
	enabled, _ := js.Conn().ConnectedServerJetStream()
	return !enabled || refused && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse)
}

func (r *Reader) recover(ctx context.Context, create bool) (err error) {
	if r.streams, err = openStreams(ctx, r.js, r.queue, create); err != nil {
		return err
	}
	if s := r.streams.journal.CachedInfo().State; s.Msgs != s.LastSeq {
		return fmt.Errorf("%w: the journal of %s has %d of its %d records", machine.ErrDamaged, r.queue.Name, s.Msgs, s.LastSeq)
	}
	if r.state, err = r.loadCheckpoint(ctx); err != nil {
		if errors.Is(err, machine.ErrNewer) || !fatal(err) {
			return err
		}
		r.log.Warn("the checkpoint is unusable; reading the whole journal", "error", err)
		r.state = machine.NewState(r.record).ReducedBy(r.reducer)
	}
	if err := r.CatchUp(ctx); err != nil {
		return err
	}
	return r.checkInput(ctx)
}

// checkInput makes sure that the input reaches as far as the cursor, and still has its first and last unread message.
func (r *Reader) checkInput(ctx context.Context) error {
	cursor := r.state.Head().Cursor
	read := cursor.Sequence
	if cursor.Element == 0 && read > 0 {
		read--
	}
	end, err := confirmedEnd(ctx, r.streams.input, read)
	if err != nil {
		return err
	}
	if cursor.Compare(machine.Position{Sequence: end + 1}) > 0 {
		return hint.Wrap(fmt.Errorf("%w: the journal of %s is ahead of its input: it has read to %v, and the input ends at %d",
			machine.ErrDamaged, r.queue.Name, cursor, end), "restore both streams from the same backup")
	}
	if cursor.Sequence > end {
		return nil
	}
	_, err = getMessage(ctx, r.streams.input, cursor.Sequence)
	// A consumer reports a gap only when a later message comes, and would wait silently for a last one that is gone.
	if s := r.streams.input.CachedInfo().State; err == nil && s.FirstSeq+s.Msgs <= s.LastSeq {
		_, err = getMessage(ctx, r.streams.input, end)
	}
	if errors.Is(err, machine.ErrDamaged) {
		return hint.Wrap(err, `the hub's operator must stop it and run "synservice repair", which names the way out`)
	}
	return err
}
