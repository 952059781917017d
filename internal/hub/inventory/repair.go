package inventory

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

// Repair reads the owner's whole journal. If that is damaged, or rebuild is set, it removes the journal and the
// checkpoints, so that the next start computes them again from the log. It returns why it did so, or a nil cause if it
// changed nothing. No runner of the queue may be running.
func (o Owner) Repair(ctx context.Context, rebuild bool) (cause, err error) {
	input, err := o.Input(ctx)
	if err != nil {
		return nil, err
	}
	log := input.CachedInfo().State
	read, cause := o.readJournal(ctx)
	if cause == nil {
		cause = o.recover(ctx, read, log)
	}
	switch {
	case cause != nil && !errors.Is(cause, machine.ErrDamaged):
		return nil, cause
	case read.Compare(machine.Position{Sequence: log.LastSeq + 1}) > 0:
		return nil, needsBackup("the journal of %s has read to %v, and its log ends at %d", o, read, log.LastSeq)
	case cause == nil && !rebuild:
		if err := CheckStart(input.CachedInfo()); err != nil {
			return nil, hint.Wrap(err, `the journal is whole and %s can run, but only "synservice restore" brings them back`, o)
		}
		return nil, nil
	case cause == nil:
		cause = errors.New("as asked")
	}
	if log.FirstSeq > 1 {
		return nil, needsBackup("the journal of %s cannot be rebuilt (%w): the start of its log is gone, as after retention",
			o, cause)
	}
	lost, last, err := o.Losses(ctx, input)
	if err != nil {
		return nil, needsBackup("the journal of %s cannot be rebuilt: %w", o, err)
	}
	if lost > 0 {
		return nil, needsBackup("the journal of %s cannot be rebuilt (%w): its log has lost message %d", o, cause, last)
	}
	// The checkpoints go first, since one that outlived its journal would be loaded as the state.
	for _, name := range []string{o.Queue.CheckpointStream(), o.Queue.JournalStream()} {
		err := Retry(ctx, o.JS.Conn(), func(ctx context.Context) error { return o.JS.DeleteStream(ctx, name) })
		if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, err
		}
	}
	return cause, nil
}

// recover returns what would keep a runner from starting on a readable journal, or from reading its input to the end.
func (o Owner) recover(ctx context.Context, read machine.Position, log jetstream.StreamState) error {
	unread := max(read.Sequence, 1)
	if unread < log.FirstSeq {
		return fmt.Errorf("%w: it has read to %v, and its log begins at %d", machine.ErrDamaged, read, log.FirstSeq)
	}
	if _, err := runner.Read(ctx, o.JS, o.Queue); err != nil && !errors.Is(err, runner.ErrNeverRan) {
		return err
	}
	input, err := o.Input(ctx)
	if err != nil {
		return err
	}
	return runner.Scan(ctx, input, unread, log.LastSeq, func(*jetstream.RawStreamMsg) error { return nil })
}

// Losses reads the owner's whole input. It returns how many messages a repair has given up, and the sequence of the last.
func (o Owner) Losses(ctx context.Context, input link.Stream) (count int, last uint64, err error) {
	log := input.CachedInfo().State
	err = runner.Scan(ctx, input, max(log.FirstSeq, 1), log.LastSeq, func(m *jetstream.RawStreamMsg) error {
		if m.Subject == o.Queue.ControlSubject() && machine.Control(m.Data) == machine.Lost {
			count, last = count+1, m.Sequence
		}
		return nil
	})
	return count, last, err
}

func needsBackup(format string, args ...any) error {
	return hint.Wrap(fmt.Errorf(format, args...), `restore a backup with "synservice restore"; this queue was not changed`)
}

// readJournal returns the furthest cursor in the readable records, and the first damage.
func (o Owner) readJournal(ctx context.Context) (read machine.Position, damage error) {
	journal, err := o.Journal(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return read, nil
	} else if err != nil {
		return read, err
	}
	check := func(m *jetstream.RawStreamMsg) error {
		record, err := machine.DecodeRecord(m.Data)
		if err == nil && record.Sequence != m.Sequence {
			err = fmt.Errorf("%w: it calls itself record %d", machine.ErrDamaged, record.Sequence)
		}
		if err != nil {
			return fmt.Errorf("record %d: %w", m.Sequence, err)
		}
		if record.Cursor.Compare(read) > 0 {
			read = record.Cursor
		}
		return nil
	}
	last := journal.CachedInfo().State.LastSeq
	damage = runner.Scan(ctx, journal, 1, last, check)
	if damage != nil {
		_ = runner.Scan(ctx, journal, last, last, check) // the last record may still show that the log has lost its end
	}
	return read, damage
}

// Resume lets the owner's deadlines run again after a restore.
func (o Owner) Resume(ctx context.Context) error {
	return Retry(ctx, o.JS.Conn(), func(ctx context.Context) error {
		_, err := runner.Control(ctx, o.JS, o.Queue, machine.Resume)
		return err
	})
}
