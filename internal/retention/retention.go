// Package retention removes the outcomes, mail and documents of closed work. It never touches a journal,
// which is where results and the timelines of conversations are kept.
package retention

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sort"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/decide"
	"github.com/synservice/synservice/internal/estate"
	"github.com/synservice/synservice/internal/protocol"
	"github.com/synservice/synservice/queues"
	"github.com/synservice/synservice/queues/machine"
)

const (
	// uploadGrace covers the time between a large document's upload and the command that names it.
	uploadGrace = 5 * time.Minute
	// sweepTimeout keeps a broker that has gone silent from ending retention for good.
	sweepTimeout = 30 * time.Minute
)

// Run sweeps until ctx ends. hub is the running service's state.
func Run(ctx context.Context, e *estate.Estate, hub *machine.State, retain time.Duration, log *slog.Logger) {
	for {
		sweeping, cancel := context.WithTimeout(ctx, sweepTimeout)
		if err := Sweep(sweeping, e, hub, time.Now().Add(-retain)); err != nil && ctx.Err() == nil {
			log.Warn("retention has failed for now", "error", err)
		}
		cancel()
		select {
		case <-time.After(min(max(retain/10, time.Second), time.Hour)):
		case <-ctx.Done():
			return
		}
	}
}

// Sweep removes what was stored before a time, as far as no open work needs it. Logs are cut from their start only.
func Sweep(ctx context.Context, e *estate.Estate, hub *machine.State, before time.Time) error {
	owners, err := e.Owners(ctx)
	if err != nil {
		return err
	}
	errs := []error{sweepHub(ctx, owners[0], hub, before)}
	for _, party := range owners[1:] {
		if err := sweepParty(ctx, party, before); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", party, err))
		}
	}
	return errors.Join(errs...)
}

func eachOpen(state *machine.State, visit func(machine.Change) error) error {
	const pageSize = 1024
	for page := state.Open(machine.Key{}, pageSize); len(page) > 0; page = state.Open(page[len(page)-1].Key, pageSize) {
		for _, c := range page {
			if err := visit(c); err != nil {
				return err
			}
		}
	}
	return nil
}

func sweepHub(ctx context.Context, hub estate.Owner, state *machine.State, before time.Time) error {
	unread := state.Head().Cursor.Sequence // first, since what opens during the scan comes after it
	err := eachOpen(state, func(c machine.Change) error {
		if !decide.IsAgreement(c.Key) {
			return nil
		}
		status, err := decide.Status(c)
		for _, o := range status.Outcomes {
			if o.At.Before(before) {
				before = o.At
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return purge(ctx, hub, unread, before)
}

func sweepParty(ctx context.Context, party estate.Owner, before time.Time) error {
	reader, err := queues.Read(ctx, party.JS, party.Queue)
	if errors.Is(err, queues.ErrNeverRan) {
		return nil
	} else if err != nil {
		return err
	}
	state := reader.State()
	keep, digests := state.Head().Cursor.Sequence, map[string]bool{}
	if err := eachOpen(state, func(change machine.Change) error {
		c, err := protocol.Load(party.Party, change.Key, change.Entry)
		for _, d := range []protocol.Document{c.In.Document, c.Out.Document} {
			if d.Digest != "" {
				keep, digests[string(d.Digest)] = min(keep, d.Sequence), true
			}
		}
		return err
	}); err != nil {
		return err
	}
	for _, out := range state.Undelivered(0, math.MaxInt) {
		if at, _, ok := protocol.Attachment(out.Data); ok {
			keep = min(keep, at.Sequence)
		}
	}
	if err := purge(ctx, party, keep, before); err != nil {
		return err
	}
	// Unread commands may name documents too, and all of those came after the state's log time.
	if input, err := party.Input(ctx); err != nil {
		return err
	} else if head := state.Head(); input.CachedInfo().State.LastSeq >= head.Cursor.Sequence && head.Time.Before(before) {
		before = head.Time
	}
	_, err = party.Documents(0).Prune(ctx, before.Add(-uploadGrace), digests)
	return err
}

// purge removes the start of a log: what comes before the sequence keep, and was stored before a time.
func purge(ctx context.Context, owner estate.Owner, keep uint64, before time.Time) error {
	input, err := owner.Input(ctx)
	if err != nil {
		return err
	}
	first := max(input.CachedInfo().State.FirstSeq, 1)
	old := sort.Search(int(max(keep, first)-first), func(i int) bool {
		msg, getErr := input.GetMsg(ctx, first+uint64(i))
		err = errors.Join(err, getErr)
		return getErr != nil || !msg.Time.Before(before)
	})
	if err != nil || old == 0 {
		return err
	}
	return input.Purge(ctx, jetstream.WithPurgeSequence(first+uint64(old)))
}
