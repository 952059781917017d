// Package audit recomputes every result from the outcome log, and compares it with what the journal holds.
package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/keys"
)

// maxFindings keeps the report of a wholly wrong journal readable. All are counted.
const maxFindings = 100

// A Report says what an audit has covered and found.
type Report struct {
	Outcomes int `json:"outcomes"` // how many elements of the log were read
	Results  int `json:"results"`  // how many were recomputed
	// Uncovered counts the results from before Since, up to which retention or damage has removed outcomes.
	Uncovered uint64    `json:"uncovered"`
	Since     time.Time `json:"since,omitzero"`
	Lost      int       `json:"lost,omitzero"` // how many messages of the log a repair has given up
	// Fingerprint is that of the keys by which the signatures were verified, for comparing with a party's.
	Fingerprint string    `json:"fingerprint,omitempty"`
	Mismatches  int       `json:"mismatches"`
	Findings    []Finding `json:"findings"`
}

// A Finding is a result that does not follow from the log.
type Finding struct {
	ID       string        `json:"id"`
	Key      agreement.Key `json:"key"`
	Mismatch string        `json:"problem"`
}

type audit struct {
	Report
	hub            inventory.Owner
	input, journal link.Stream
	replay         *replay
	chain          keys.Chain // the hub's keys
	trusted        uint64     // the journal's records up to this one are taken as they are
	reported       map[machine.Key]bool
	progress       func()
}

// Run audits a hub, which may be running. progress is called after each message.
func Run(ctx context.Context, inv *inventory.Inventory, progress func(done, total int64)) (_ Report, err error) {
	owners, err := inv.Owners(ctx)
	if err != nil {
		return Report{}, err
	}
	a := &audit{hub: owners[0], reported: map[machine.Key]bool{}}
	// This is the state that a restarted service would serve. It is read first, so that both streams reach at least as far.
	served, err := runner.Read(ctx, a.hub.JS, a.hub.Queue)
	if err != nil {
		return Report{}, err
	}
	registry, err := trust.Read(served.State())
	if err != nil {
		return Report{}, err
	} else if registry != nil {
		a.chain, a.Fingerprint = registry.Chain, registry.Chain.Pins().Fingerprint()
	}
	if a.journal, err = a.hub.Journal(ctx); err != nil {
		return Report{}, err
	}
	if a.input, err = a.hub.Input(ctx); err != nil {
		return Report{}, err
	}
	var done int64
	total := int64(a.input.CachedInfo().State.Msgs + a.journal.CachedInfo().State.Msgs)
	a.progress = func() {
		done++
		progress(done, total)
	}
	if a.replay, err = newReplay(decide.Machine{Namespace: inv.Namespace, Sign: nameKey}); err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, a.replay.close()) }()

	if err := a.skipRemoved(ctx); err != nil {
		return Report{}, err
	}
	expected, err := a.recompute(ctx, served.State().Head().Cursor.Sequence)
	if err == nil {
		err = a.checkJournal(ctx)
	}
	if err == nil {
		err = a.checkServed(served.State(), expected)
	}
	return a.Report, err
}

// skipRemoved applies the journal up to where the log begins, if retention has removed the start of the log.
// If a repair has given up messages, the log is taken to begin after the last of them.
func (a *audit) skipRemoved(ctx context.Context) error {
	if err := inventory.CheckStart(a.input.CachedInfo()); err != nil {
		return err
	}
	lost, lastLost, err := a.hub.Losses(ctx, a.input)
	if err != nil {
		return err
	}
	a.Lost = lost
	first, state := max(a.input.CachedInfo().State.FirstSeq, lastLost+1), a.replay.state
	if first <= 1 {
		return nil
	}
	enough := errors.New("the log begins here")
	err = runner.Scan(ctx, a.journal, 1, a.journal.CachedInfo().State.LastSeq, func(m *jetstream.RawStreamMsg) error {
		a.progress()
		if err := a.replay.apply(m.Data); err != nil || state.Head().Cursor.Sequence < first {
			return err
		}
		return enough
	})
	a.trusted, a.Uncovered, a.Since = state.Head().Sequence, state.FeedLength(decide.FeedDecided), state.Head().Time
	if errors.Is(err, enough) {
		return nil
	}
	return err
}

// recompute replays the whole log. It returns how many results follow from the messages before the sequence unread.
func (a *audit) recompute(ctx context.Context, unread uint64) (expected uint64, err error) {
	state := a.replay.state
	read := func(last uint64) error {
		return errors.Join(runner.Scan(ctx, a.input, state.Head().Cursor.Sequence, last, func(m *jetstream.RawStreamMsg) error {
			a.progress()
			msg := runner.Decode(a.hub.Queue, m)
			a.Outcomes += len(msg.Elements)
			return a.replay.read(msg)
		}), a.replay.commit())
	}
	if err := read(unread - 1); err != nil {
		return 0, err
	}
	expected = state.FeedLength(decide.FeedDecided)
	return expected, read(a.input.CachedInfo().State.LastSeq)
}

// addFinding reports each agreement at most once.
func (a *audit) addFinding(key machine.Key, format string, args ...any) {
	if a.reported[key] {
		return
	}
	a.reported[key] = true
	a.Mismatches++
	if len(a.Findings) < maxFindings {
		a.Findings = append(a.Findings, Finding{key.Group, agreement.Key(key.Name), fmt.Sprintf(format, args...)})
	}
}

func describe(result []byte) string {
	if result == nil {
		return "no result"
	}
	r, err := agreement.ParseResult(result)
	if err != nil {
		return "an unreadable result"
	}
	return fmt.Sprintf("%s (%s) at %s", r.Result, r.Reason, r.DecidedAt.Format(time.RFC3339Nano))
}

// compare checks a result, or its absence, against the recomputed one.
func (a *audit) compare(where string, key machine.Key, has []byte) error {
	want, err := decide.ResultIn(a.replay.state, key)
	unsigned, signature := keys.Detach(has)
	wantUnsigned, wantSignature := keys.Detach(want)
	switch {
	case err != nil, bytes.Equal(has, want):
	case bytes.Equal(unsigned, wantUnsigned):
		if !a.signedAs(wantSignature, signature, unsigned) {
			a.addFinding(key, "%s has %s, without a valid signature of the hub's key of that time", where, describe(has))
		}
	case describe(has) == describe(want):
		a.addFinding(key, "%s has %s, with other details than the log gives", where, describe(has))
	default:
		a.addFinding(key, "%s has %s, and the log gives %s", where, describe(has), describe(want))
	}
	return err
}

// checkJournal finds a result that was ever committed and does not follow from the log, even if it was replaced since.
func (a *audit) checkJournal(ctx context.Context) error {
	return runner.Scan(ctx, a.journal, a.trusted+1, a.journal.CachedInfo().State.LastSeq, func(m *jetstream.RawStreamMsg) error {
		a.progress()
		record, err := machine.DecodeRecord(m.Data)
		if err != nil {
			return fmt.Errorf("record %d of the journal: %w", m.Sequence, err)
		}
		for _, c := range record.Changes {
			if !decide.IsAgreement(c.Key) {
				continue
			}
			has, err := decide.Result(c.Entry)
			if err == nil && has != nil {
				err = a.compare(fmt.Sprint("journal record ", m.Sequence), c.Key, has)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// checkServed finds a result that follows from the log, and that the service would not give.
func (a *audit) checkServed(served *machine.State, expected uint64) (err error) {
	feedErr := a.replay.state.Feed(decide.FeedDecided, a.Uncovered, func(position uint64, c machine.Change) bool {
		if position > expected {
			return false
		}
		has, readErr := decide.ResultIn(served, c.Key)
		a.Results++
		err = errors.Join(readErr, a.compare("the service", c.Key, has))
		return err == nil
	})
	return errors.Join(err, feedErr)
}
