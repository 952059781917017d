package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// minBacklog is the least number of new journal bytes that is worth a checkpoint.
	minBacklog = 4 << 20
	// backlogFactor means that checkpoints add at most half to the writes, and recovery reads three times the state.
	backlogFactor = 2
	// rareFactor replaces backlogFactor for a replica with a cache. Its own restart does not read the checkpoint, and
	// writing a large one often would slow it down.
	rareFactor = 16
	// replayCost is added to a record's size, since a small one costs more to read than its bytes say.
	replayCost = 256
	// checkpointPause matters only under full load, where minBacklog is reached several times a second.
	checkpointPause = 5 * time.Second
)

// A checkpointSchedule decides when to write a checkpoint, from the size of the last one and of the journal since.
type checkpointSchedule struct {
	mu                  sync.Mutex
	journal, checkpoint int
	saving, rare        bool
	began               time.Time
}

func (s *checkpointSchedule) add(record int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journal += record
}

func (s *checkpointSchedule) makeRare() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rare = true
}

// loaded takes the size of a checkpoint that exists, and of the journal after it that add will not see.
func (s *checkpointSchedule) loaded(size, journal int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checkpoint = size
	s.journal += journal
}

// due reports whether to start a checkpoint now. If so, saved must follow.
func (s *checkpointSchedule) due() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	factor := backlogFactor
	if s.rare {
		factor = rareFactor
	}
	if s.saving || s.journal < max(minBacklog, factor*s.checkpoint) || time.Since(s.began) < checkpointPause {
		return false
	}
	s.saving, s.journal, s.began = true, 0, time.Now()
	return true
}

func (s *checkpointSchedule) saved(size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saving, s.checkpoint = false, size
}

// A manifest is the last message of a checkpoint. The parts are the messages from First up to it.
type manifest struct {
	First  uint64 `json:"first"`
	Record uint64 `json:"record"`
}

func (r *Runner) saveCheckpoint(ctx context.Context, view *machine.View) {
	size, err := r.writeCheckpoint(ctx, view)
	r.checkpoints.saved(size)
	if errors.Is(err, machine.ErrArchive) {
		err = errors.Join(err, r.state.Rebuild(view))
	}
	if err != nil && ctx.Err() == nil {
		r.log.Warn("could not write a checkpoint; the next start will take longer", "error", err)
	}
}

func (r *Runner) writeCheckpoint(ctx context.Context, view *machine.View) (size int, err error) {
	last, err := lastSequence(ctx, r.streams.checkpoints)
	if err != nil {
		return 0, err
	}
	first := last + 1
	// The expected sequence keeps the parts of two replicas from interleaving.
	write := func(subject string, data []byte) (err error) {
		last, err = publish(ctx, r.js, r.queue.Subject(subject), data, jetstream.WithExpectLastSequence(last))
		return err
	}
	readErr := view.Checkpoint(func(part []byte) bool {
		size += len(part)
		err = write("checkpoint.part", part)
		return err == nil
	})
	if err = cmp.Or(err, readErr); err != nil {
		return size, err
	}
	end, _ := json.Marshal(manifest{first, view.Head().Sequence}) // two numbers cannot fail
	if err := write("checkpoint.end", end); err != nil {
		return size, err
	}
	if first == 1 {
		return size, nil // the server takes a purge up to sequence 1 to mean everything
	}
	return size, r.streams.checkpoints.Purge(ctx, jetstream.WithPurgeSequence(first))
}

// loadCheckpoint returns the latest checkpoint's state, or an empty state if there is none up to the record last.
// ErrDamaged here concerns only the checkpoint, so the caller can still recover from the journal.
func (r *Reader) loadCheckpoint(ctx context.Context, last uint64, afterPart func(*machine.State, int)) (*machine.State, error) {
	state := r.newState()
	end, err := r.lastManifest(ctx)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return state, nil
	} else if err != nil {
		return nil, err
	}
	var m manifest
	if err := json.Unmarshal(end.Data, &m); err != nil || m.First == 0 || m.First >= end.Sequence {
		return nil, fmt.Errorf("%w: unreadable end of a checkpoint", machine.ErrDamaged)
	}
	if m.Record > last {
		return state, nil
	}
	size := 0
	err = follow(ctx, r.streams.checkpoints, m.First, func(part storedMessage) error {
		if part.Sequence == end.Sequence {
			return errStopFollowing
		}
		size += len(part.Data)
		if err := state.Load(part.Data); err != nil {
			return err
		}
		afterPart(state, len(part.Data))
		return nil
	})
	if _, gone := errors.AsType[purgedError](err); gone {
		// Another replica may have written a newer checkpoint meanwhile, and purged this one.
		if newer, newerErr := r.lastManifest(ctx); newerErr == nil && newer.Sequence > end.Sequence {
			return r.loadCheckpoint(ctx, last, afterPart)
		} else if newerErr != nil {
			return nil, newerErr
		}
	}
	if err != nil {
		return nil, err
	}
	r.checkpoints.loaded(size, 0)
	return state, r.matchJournal(ctx, state.Head())
}

// lastCheckpoint returns the record of the latest checkpoint and about its size, or zeros if there is no usable one.
func (r *Reader) lastCheckpoint(ctx context.Context) (record uint64, size int, _ error) {
	end, err := r.lastManifest(ctx)
	var m manifest
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && json.Unmarshal(end.Data, &m) != nil {
		return 0, 0, nil
	}
	return m.Record, int(r.streams.checkpoints.CachedInfo().State.Bytes), err
}

func (r *Reader) lastManifest(ctx context.Context) (storedMessage, error) {
	return r.streams.checkpoints.GetLastMsgForSubject(ctx, r.queue.Subject("checkpoint.end"))
}

// matchJournal makes sure that a checkpoint was made from this journal, and not from one that a restore replaced.
func (r *Reader) matchJournal(ctx context.Context, head machine.Head) error {
	end, err := lastSequence(ctx, r.streams.journal)
	if err != nil {
		return err
	}
	if end >= head.Sequence {
		record, err := r.record(head.Sequence)
		if err != nil || record.Matches(head) {
			return err
		}
	}
	return fmt.Errorf("%w: the checkpoint belongs to another journal", machine.ErrDamaged)
}
