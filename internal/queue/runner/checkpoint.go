package runner

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// minBacklog is the least journal that is worth a checkpoint.
	minBacklog = 4 << 20
	// backlogFactor lets checkpoints add half to what is written, and recovery read three times the state.
	backlogFactor = 2
	// checkpointPause matters only under full load, where the least backlog comes several times a second.
	checkpointPause = 5 * time.Second
)

// backlog decides when to write a checkpoint, from the bytes of the last one and of the journal since.
type backlog struct {
	mu                  sync.Mutex
	journal, checkpoint int
	saving              bool
	began               time.Time
}

func (b *backlog) add(record int) {
	const replayCost = 256 // a small record costs more to read than its bytes say
	b.mu.Lock()
	defer b.mu.Unlock()
	b.journal += record + replayCost
}

// due reports whether to start a checkpoint now. If so, saved must follow.
func (b *backlog) due() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.saving || b.journal < max(minBacklog, backlogFactor*b.checkpoint) || time.Since(b.began) < checkpointPause {
		return false
	}
	b.saving, b.journal, b.began = true, 0, time.Now()
	return true
}

func (b *backlog) saved(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.saving, b.checkpoint = false, size
}

// A manifest ends a checkpoint, whose parts are the messages from First up to it.
type manifest struct {
	First  uint64 `json:"first"`
	Record uint64 `json:"record"`
}

func (r *Runner) saveCheckpoint(ctx context.Context, head machine.Head, parts iter.Seq[[]byte]) {
	size, err := r.writeCheckpoint(ctx, head, parts)
	r.backlog.saved(size)
	if err != nil && ctx.Err() == nil {
		r.log.Warn("could not write a checkpoint; the next start will take longer", "error", err)
	}
}

func (r *Runner) writeCheckpoint(ctx context.Context, head machine.Head, parts iter.Seq[[]byte]) (size int, err error) {
	last, err := lastSequence(ctx, r.streams.checkpoints)
	if err != nil {
		return 0, err
	}
	first := last + 1
	// The expectation keeps two replicas' parts from mixing.
	for part := range parts {
		if last, err = publish(ctx, r.js, r.queue.Subject("checkpoint.part"), part, jetstream.WithExpectLastSequence(last)); err != nil {
			return size, err
		}
		size += len(part)
	}
	end, err := json.Marshal(manifest{first, head.Sequence})
	if err != nil {
		return size, err
	}
	if _, err := publish(ctx, r.js, r.queue.Subject("checkpoint.end"), end, jetstream.WithExpectLastSequence(last)); err != nil {
		return size, err
	}
	if first == 1 {
		return size, nil // the server takes a purge up to sequence 1 to mean everything
	}
	return size, r.streams.checkpoints.Purge(ctx, jetstream.WithPurgeSequence(first))
}

// loadCheckpoint returns the latest checkpoint's state, or an empty one if there is none.
// ErrDamaged is about the checkpoint alone, which is only a shortcut.
func (r *Reader) loadCheckpoint(ctx context.Context) (*machine.State, error) {
	state := machine.NewState(r.record)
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
	size := 0
	err = follow(ctx, r.streams.checkpoints, m.First, func(part stored) error {
		if part.Sequence == end.Sequence {
			return errEnough
		}
		size += len(part.Data)
		return state.Load(part.Data)
	})
	if _, gone := errors.AsType[removed](err); gone {
		// Another replica may have written a newer checkpoint meanwhile, and purged this one.
		if newer, newerErr := r.lastManifest(ctx); newerErr == nil && newer.Sequence > end.Sequence {
			return r.loadCheckpoint(ctx)
		} else if newerErr != nil {
			return nil, newerErr
		}
	}
	if err != nil {
		return nil, err
	}
	r.backlog.saved(size)
	return state, r.matchJournal(ctx, state.Head())
}

func (r *Reader) lastManifest(ctx context.Context) (stored, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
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
		if err != nil || record.Cursor == head.Cursor && record.Time.Equal(head.Time) {
			return err
		}
	}
	return fmt.Errorf("%w: the checkpoint belongs to another journal", machine.ErrDamaged)
}
