package runner

import (
	"context"
	"errors"
	"fmt"
	"math"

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
	if r.state, err = r.loadState(ctx); err != nil {
		return err
	}
	r.saveCacheIfDue(ctx)
	apply := r.applier(ctx)
	if err := r.catchUp(ctx, func(m storedMessage) error {
		if err := apply(m); err != nil {
			return err
		}
		r.saveCacheIfDue(ctx)
		return nil
	}); err != nil {
		return err
	}
	return r.checkInput(ctx)
}

// loadState returns the state to apply the journal to: a running replica's, the cache's, or the checkpoint's.
func (r *Reader) loadState(ctx context.Context) (*machine.State, error) {
	if r.disk == nil {
		return r.loadShared(ctx, math.MaxUint64, func(*machine.State, int) {})
	}
	r.disk.borrowed.Store(false)
	r.disk.backlog.Store(0)
	if state := r.borrow(ctx); state != nil {
		return state, nil
	}
	if state, err := r.loadCache(ctx); state != nil || err != nil {
		return state, err
	}
	state, err := r.loadShared(ctx, math.MaxUint64, func(state *machine.State, size int) { r.spill(ctx, state, size) })
	if err == nil && state.View().Archive() != nil {
		r.disk.add(r.disk.Backlog) // what was spilled counts only after a whole save
	}
	return state, err
}

// loadShared returns the state of the checkpoint in the broker, or an empty state if that is unusable or beyond a record.
func (r *Reader) loadShared(ctx context.Context, last uint64, afterPart func(*machine.State, int)) (*machine.State, error) {
	state, err := r.loadCheckpoint(ctx, last, afterPart)
	if errors.Is(err, machine.ErrNewer) || !fatal(err) {
		return state, err
	}
	r.log.Warn("the checkpoint is unusable; reading the whole journal", "error", err)
	return r.newState(), nil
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
