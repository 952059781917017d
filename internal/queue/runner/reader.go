package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Reader holds a queue's committed state, recovered from its checkpoint and journal. It writes nothing.
type Reader struct {
	js      jetstream.JetStream
	queue   machine.Queue
	streams streams
	log     *slog.Logger

	state   *machine.State
	records *cache[*machine.Record]
	inputs  *cache[machine.Message]
	backlog backlog

	applying func([]machine.Change)
	changed  signal

	mu      sync.Mutex
	watches map[machine.Key]*watch
}

type watch struct {
	signal
	users int
}

// ErrNeverRan means that a queue has no journal yet.
var ErrNeverRan = errors.New("the queue has never run")

// Read returns the state of q as it is now.
func Read(ctx context.Context, js jetstream.JetStream, q machine.Queue) (*Reader, error) {
	return openReader(ctx, js, q, slog.New(slog.DiscardHandler), false)
}

func openReader(ctx context.Context, js jetstream.JetStream, q machine.Queue, log *slog.Logger, create bool) (*Reader, error) {
	r := &Reader{
		js: js, queue: q, log: log, watches: map[machine.Key]*watch{},
		records: newCache[*machine.Record](), inputs: newCache[machine.Message](),
	}
	failures := 0
	err := persist.Do(ctx, func() error {
		err := r.recover(ctx, create)
		switch {
		case !create && errors.Is(err, jetstream.ErrStreamNotFound):
			return retry.Permanent(ErrNeverRan)
		case err == nil || fatal(err) || misconfigured(js, err):
			return retry.Permanent(err)
		}
		failures++
		if failures == 12 { // after about three seconds
			log.Warn("waiting for JetStream", "error", err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// misconfigured reports whether a fault at start cannot pass by itself. In a cluster most can: servers are still joining.
func misconfigured(js jetstream.JetStream, err error) bool {
	if errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		return true
	}
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	if refused && remedies[refusal.ErrorCode] != "" {
		return true
	}
	if nc := js.Conn(); !nc.IsConnected() || nc.ConnectedClusterName() != "" {
		return false
	}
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
		r.state = machine.NewState(r.record)
	}
	if err := r.catchUp(ctx); err != nil {
		return err
	}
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
	if cursor.Sequence <= end {
		return checkReadable(ctx, r.streams.input, cursor.Sequence)
	}
	return nil
}

// catchUp applies the journal up to where it ends now.
func (r *Reader) catchUp(ctx context.Context) error {
	end, err := lastSequence(ctx, r.streams.journal)
	if err != nil {
		return err
	}
	return Scan(ctx, r.streams.journal, r.state.Head().Sequence+1, end, r.applyStored)
}

func (r *Reader) applyStored(m stored) error {
	record, err := machine.DecodeRecord(m.Data)
	if err != nil {
		return fmt.Errorf("record %d of the journal of %s: %w", m.Sequence, r.queue.Name, err)
	}
	return r.apply(record, len(m.Data))
}

func (r *Reader) apply(record *machine.Record, size int) error {
	r.records.add(record.Sequence, record, 2*size)
	// Work is cancelled before the cursor moves, so whoever has seen the cursor cannot start it.
	if r.applying != nil {
		r.applying(record.Changes)
	}
	if err := r.state.Apply(record); err != nil {
		return err
	}
	r.backlog.add(size)
	r.mu.Lock()
	if len(r.watches) > 0 {
		for _, c := range record.Changes {
			if w := r.watches[c.Key]; w != nil {
				w.raise()
			}
		}
	}
	r.mu.Unlock()
	r.changed.raise()
	return nil
}

func (r *Reader) watch(key machine.Key) *watch {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.watches[key]
	if w == nil {
		w = &watch{}
		r.watches[key] = w
	}
	w.users++
	return w
}

func (r *Reader) unwatch(key machine.Key, w *watch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.users--
	if w.users == 0 {
		delete(r.watches, key)
	}
}

// State is the committed state. A replica may be behind: what it has is final, and what it lacks proves nothing.
func (r *Reader) State() *machine.State { return r.state }

func (r *Reader) record(sequence uint64) (*machine.Record, error) {
	if record, ok := r.records.get(sequence); ok {
		return record, nil
	}
	m, err := get(context.Background(), r.streams.journal, sequence)
	if err != nil {
		return nil, err
	}
	record, err := machine.DecodeRecord(m.Data)
	if err != nil {
		return nil, err
	}
	r.records.add(sequence, record, 2*len(m.Data))
	return record, nil
}

// Input returns an element of the input again, for state that holds it by reference.
func (r *Reader) Input(ctx context.Context, at machine.Position) ([]byte, error) {
	msg, ok := r.inputs.get(at.Sequence)
	if !ok {
		m, err := get(ctx, r.streams.input, at.Sequence)
		if _, gone := errors.AsType[removed](err); gone {
			return nil, ErrRemoved
		} else if err != nil {
			return nil, err
		}
		msg = Decode(r.queue, m)
		r.inputs.add(m.Sequence, msg, len(m.Data))
	}
	if at.Element < 0 || at.Element >= len(msg.Elements) {
		return nil, fmt.Errorf("the input has no element %v", at)
	}
	return msg.Elements[at.Element], nil
}
