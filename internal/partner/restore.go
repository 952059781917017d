package partner

import (
	"context"
	"errors"
	"time"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/epoch"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

const (
	// reconnectCheck is how soon a reconnection is noticed. It costs no message.
	reconnectCheck = 100 * time.Millisecond
	// epochCheck is how often the hub is asked without a reconnection, since a restore into an existing NATS needs none.
	epochCheck = time.Minute
)

var (
	untilAnswered = retry.Policy{MaxPause: 2 * time.Second}
	errRestored   = errors.New("the hub was restored from a backup")
)

// run works through any number of restores of the hub.
func (s *server) run(ctx context.Context) error {
	for {
		reconnects := s.nc.Stats().Reconnects
		err := s.handBack(ctx)
		if err == nil {
			err = s.work(ctx, reconnects)
		} else if ctx.Err() == nil && s.nc.Stats().Reconnects == reconnects { // no further restore explains it
			return err
		}
		s.http.suspend(errRestored)
		if ctx.Err() != nil {
			return ignoreCancel(err)
		}
		// A manager that runs through a restore takes it for damage, since its journal has lost records.
		if !errors.Is(err, errRestored) && !s.wasRestored(ctx, reconnects) {
			return err
		}
	}
}

func ignoreCancel(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, errRestored) {
		return nil
	}
	return err
}

func (s *server) epoch(ctx context.Context) (payload.Epoch, error) {
	return epoch.Current(ctx, s.nc, s.own.Namespace, string(s.own.Party))
}

// awaitEpoch asks until the hub answers. It gives up after an error only if giveUp says so.
func (s *server) awaitEpoch(ctx context.Context, giveUp func() bool) (e payload.Epoch, err error) {
	err = untilAnswered.Do(ctx, func() error {
		e, err = s.epoch(ctx)
		if err != nil && (rpc.IsFinal(err) || giveUp()) {
			return retry.Permanent(err)
		}
		return err
	})
	return e, err
}

// wasRestored reports whether the hub is in an epoch that awaits this folder. After a reconnection it waits for the hub.
func (s *server) wasRestored(ctx context.Context, reconnects uint64) bool {
	e, err := s.awaitEpoch(ctx, func() bool { return s.nc.IsConnected() && s.nc.Stats().Reconnects == reconnects })
	return err == nil && !s.folders.History.HandedBack(e.ID)
}

// handBack returns once the hub's epoch needs nothing from this folder. A manager can work while the service is away, so
// it waits for the service only if the manager's queue is on hold, as it is after a restore.
func (s *server) handBack(ctx context.Context) error {
	return untilAnswered.Do(ctx, func() error {
		e, err := s.awaitEpoch(ctx, func() bool { return !s.held(ctx) })
		if err != nil || s.folders.History.HandedBack(e.ID) {
			return ctx.Err()
		}
		s.log.Warn("the hub was restored; handing back what its backup may lack", "epoch", e.ID, "backup", e.Backup)
		if s.bridge != nil {
			err = s.bridge.HandBack(ctx, e)
		}
		if err == nil {
			err = s.folders.History.HandBack(ctx, s.nc, s.Manager, e, s.folders.FileLost)
		}
		switch {
		case err == nil:
			s.log.Info("handed back", "epoch", e.ID)
		case needsPerson(err):
			return retry.Permanent(err)
		case ctx.Err() == nil:
			s.log.Warn("cannot hand back for now; trying again", "error", err)
		}
		return err
	})
}

func needsPerson(err error) bool {
	return rpc.IsFinal(err) || errors.Is(err, machine.ErrDamaged) || errors.Is(err, machine.ErrNewer) ||
		errors.Is(err, runner.ErrUnsafe)
}

func (s *server) held(ctx context.Context) bool {
	onlyHead := &machine.Reducer{
		Entry: func(machine.Change) []byte { return nil }, Output: func(machine.Output) []byte { return nil },
	}
	reader, err := runner.ReadReduced(ctx, s.own.Store.JS, s.own.Namespace.PartyQueue(string(s.own.Party), 0), onlyHead)
	return err == nil && reader.Held(ctx)
}

// watchEpoch returns errRestored once the hub is in an epoch that awaits this folder, and nil when ctx ends.
func (s *server) watchEpoch(ctx context.Context, reconnects uint64) error {
	for asked := (time.Time{}); retry.Sleep(ctx, reconnectCheck); {
		now := s.nc.Stats().Reconnects
		if now == reconnects && time.Since(asked) < epochCheck {
			continue
		}
		e, err := s.epoch(ctx)
		if err == nil && !s.folders.History.HandedBack(e.ID) {
			return errRestored
		}
		if err == nil || rpc.IsFinal(err) {
			reconnects, asked = now, time.Now()
		}
	}
	return nil
}
