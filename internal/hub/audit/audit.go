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
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

// maxFindings keeps the report of a wholly wrong journal readable. All are counted.
const maxFindings = 100

// A Report says what an audit has covered and found.
type Report struct {
	Outcomes int `json:"outcomes"` // elements of the log that were read
	Results  int `json:"results"`  // that were recomputed
	// Uncovered counts the results from before Since, whose outcomes retention has removed.
	Uncovered  uint64    `json:"uncovered"`
	Since      time.Time `json:"since,omitzero"`
	Mismatches int       `json:"mismatches"`
	Findings   []Finding `json:"findings"`
}

// A Finding is a result that does not follow from the log.
type Finding struct {
	ID      string        `json:"id"`
	Key     agreement.Key `json:"key"`
	Problem string        `json:"problem"`
}

type audit struct {
	Report
	hub            inventory.Owner
	input, journal jetstream.Stream
	replay         *replay
	trusted        uint64 // the journal's records up to this one are taken as they are
	found          map[machine.Key]bool
	progress       func()
}

// Run audits a hub, which may be running. progress is told how many of how many messages have been read.
func Run(ctx context.Context, e *inventory.Estate, progress func(done, total int64)) (_ Report, err error) {
	owners, err := e.Owners(ctx)
	if err != nil {
		return Report{}, err
	}
	a := &audit{hub: owners[0], found: map[machine.Key]bool{}}
	// What a restarted service would answer with. It comes first, so that the streams' ends are no earlier.
	served, err := runner.Read(ctx, a.hub.JS, a.hub.Queue)
	if err != nil {
		return Report{}, err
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
	if a.replay, err = newReplay(decide.Machine{Namespace: e.Namespace}); err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, a.replay.close()) }()

	if err := a.skipRemoved(ctx); err != nil {
		return Report{}, err
	}
	due, err := a.recompute(ctx, served.State().Head().Cursor.Sequence)
	if err == nil {
		err = a.checkJournal(ctx)
	}
	if err == nil {
		err = a.checkServed(served.State(), due)
	}
	return a.Report, err
}

// skipRemoved takes the state at the start of the log from the journal, if retention has cut the log.
func (a *audit) skipRemoved(ctx context.Context) error {
	first, state := a.input.CachedInfo().State.FirstSeq, a.replay.state
	if first <= 1 {
		return nil
	}
	enough := errors.New("the log begins here")
	err := runner.Scan(ctx, a.journal, 1, a.journal.CachedInfo().State.LastSeq, func(m *jetstream.RawStreamMsg) error {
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

// recompute reads the log. It returns how many results the messages before the sequence unread give.
func (a *audit) recompute(ctx context.Context, unread uint64) (due uint64, err error) {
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
	due = state.FeedLength(decide.FeedDecided)
	return due, read(a.input.CachedInfo().State.LastSeq)
}

func (a *audit) find(key machine.Key, format string, args ...any) {
	if a.found[key] {
		return
	}
	a.found[key] = true
	a.Mismatches++
	if len(a.Findings) < maxFindings {
		a.Findings = append(a.Findings, Finding{key.Group, agreement.Key(key.Name), fmt.Sprintf(format, args...)})
	}
}

func resultIn(state *machine.State, key machine.Key) ([]byte, error) {
	entry, ok, err := state.Get(key)
	if err != nil || !ok {
		return nil, err
	}
	return decide.Result(entry)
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

func (a *audit) compare(where string, key machine.Key, has, want []byte) {
	switch {
	case bytes.Equal(has, want):
	case describe(has) == describe(want):
		a.find(key, "%s has %s, with other details than the log gives", where, describe(has))
	default:
		a.find(key, "%s has %s, and the log gives %s", where, describe(has), describe(want))
	}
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
				var want []byte
				want, err = resultIn(a.replay.state, c.Key)
				a.compare(fmt.Sprint("journal record ", m.Sequence), c.Key, has, want)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// checkServed finds a result that follows from the log, and that the service would not give.
func (a *audit) checkServed(served *machine.State, due uint64) (err error) {
	feedErr := a.replay.state.Feed(decide.FeedDecided, a.Uncovered, func(position uint64, c machine.Change) bool {
		if position > due {
			return false
		}
		want, wantErr := decide.Result(c.Entry)
		has, hasErr := resultIn(served, c.Key)
		a.Results++
		a.compare("the service", c.Key, has, want)
		err = errors.Join(wantErr, hasErr)
		return err == nil
	})
	return errors.Join(err, feedErr)
}
