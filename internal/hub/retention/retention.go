// Package retention removes the outcomes, mail, events and documents of closed work. It never touches a journal,
// which is where results and the timelines of conversations are kept.
package retention

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

const (
	// uploadGrace covers the time between a large document's upload and the command that names it.
	uploadGrace = 5 * time.Minute
	// sweepTimeout keeps a broker that has gone silent from ending retention for good.
	sweepTimeout = 30 * time.Minute
)

// Run sweeps until ctx ends. hub is the running service's state.
func Run(ctx context.Context, e *inventory.Estate, hub *machine.State, retain time.Duration, log *slog.Logger) {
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
func Sweep(ctx context.Context, e *inventory.Estate, hub *machine.State, before time.Time) error {
	owners, err := e.Owners(ctx)
	if err != nil {
		return err
	}
	errs := []error{sweepHub(ctx, owners[0], hub, before)}
	parties := map[agreement.Party][]inventory.Owner{}
	for _, owner := range owners[1:] {
		parties[owner.Party] = append(parties[owner.Party], owner)
	}
	for _, party := range slices.Sorted(maps.Keys(parties)) {
		errs = append(errs, sweepParty(ctx, parties[party], before))
	}
	return errors.Join(errs...)
}

func eachOpen(state *machine.State, visit func(machine.Change) error) error {
	for c := range state.Snapshot(machine.Key{}) {
		if err := visit(c); err != nil {
			return err
		}
	}
	return nil
}

func sweepHub(ctx context.Context, hub inventory.Owner, state *machine.State, before time.Time) error {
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

// needs is what a party's queues need of the documents that they share.
type needs struct {
	digests map[string]bool
	since   time.Time // all that were stored from then on
}

// sweepParty cuts the logs of one party's queues, and removes the documents that none of them needs.
func sweepParty(ctx context.Context, owners []inventory.Owner, before time.Time) error {
	n := &needs{map[string]bool{}, before}
	var errs []error
	for _, owner := range owners {
		if err := sweepQueue(ctx, owner, before, n); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", owner, err))
		}
	}
	if errs != nil { // a queue that cannot be read may need any document
		return errors.Join(errs...)
	}
	if _, err := owners[0].Documents(0).Prune(ctx, n.since.Add(-uploadGrace), n.digests); err != nil {
		return fmt.Errorf("the documents of %s: %w", owners[0].Party, err)
	}
	return nil
}

func sweepQueue(ctx context.Context, owner inventory.Owner, before time.Time, n *needs) error {
	state := machine.NewState(nil)
	if reader, err := runner.Read(ctx, owner.JS, owner.Queue); err == nil {
		state = reader.State()
	} else if !errors.Is(err, runner.ErrNeverRan) {
		return err
	}
	head := state.Head()
	keep := head.Cursor.Sequence
	var err error
	if owner.Engine {
		err = n.addEngine(state)
	} else {
		keep, err = n.addManager(owner.Party, state)
	}
	if err != nil {
		return err
	}
	if err := purge(ctx, owner, keep, before); err != nil {
		return err
	}
	// Unread input may name documents too, and all of those came after the state's log time.
	input, err := owner.Input(ctx)
	if err == nil && input.CachedInfo().State.LastSeq >= head.Cursor.Sequence && head.Time.Before(n.since) {
		n.since = head.Time
	}
	return err
}

// addManager also returns the first message that the manager needs, since small documents stay in its input.
func (n *needs) addManager(party agreement.Party, state *machine.State) (keep uint64, err error) {
	keep = state.Head().Cursor.Sequence
	for _, out := range state.Undelivered(0, math.MaxInt) {
		if at, _, ok := protocol.Attachment(out.Data); ok {
			keep = min(keep, at.Sequence)
		}
	}
	err = eachOpen(state, func(change machine.Change) error {
		c, err := protocol.Load(party, change.Key, change.Entry)
		for _, d := range []protocol.Document{c.In.Document, c.Out.Document} {
			if d.Digest != "" {
				keep, n.digests[string(d.Digest)] = min(keep, d.Sequence), true
			}
		}
		return err
	})
	return keep, err
}

// addEngine goes by the bytes alone, so that the hub need not know the engine. An engine never reads old input again.
func (n *needs) addEngine(state *machine.State) error {
	add := func(data []byte) {
		for digest := range documents.Referenced(data) {
			n.digests[digest] = true
		}
	}
	for _, out := range state.Undelivered(0, math.MaxInt) {
		add(out.Data)
	}
	return eachOpen(state, func(c machine.Change) error {
		add(c.Entry.Value)
		return nil
	})
}

// purge removes the start of a log: what comes before the sequence keep, and was stored before a time.
func purge(ctx context.Context, owner inventory.Owner, keep uint64, before time.Time) error {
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
