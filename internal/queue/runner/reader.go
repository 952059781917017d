package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/cache"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Reader holds a queue's committed state, recovered from its checkpoint and journal. It writes nothing.
type Reader struct {
	js      jetstream.JetStream
	queue   machine.Queue
	streams streams
	log     *slog.Logger
	reducer *machine.Reducer
	clock   *Clock     // nil outside tests
	disk    *diskCache // nil without [Caching]

	state       *machine.State
	records     *cache.Cache[uint64, *machine.Record]
	inputs      *cache.Cache[uint64, machine.Message]
	checkpoints checkpointSchedule
	checkedAt   atomic.Uint64 // the count of reconnections when the journal was last checked

	beforeApply func(changes []machine.Change, logTime time.Time)
	changed     signal

	mu      sync.Mutex
	watches map[machine.Key]*watch
}

// ErrNeverRan means that a queue has no journal yet.
var ErrNeverRan = errors.New("the queue has never run")

// Read returns the state of q as it is now.
func Read(ctx context.Context, js jetstream.JetStream, q machine.Queue) (*Reader, error) {
	return ReadReduced(ctx, js, q, nil)
}

// ReadReduced is Read for a state that keeps only what a [machine.Reducer] returns.
func ReadReduced(ctx context.Context, js jetstream.JetStream, q machine.Queue, reducer *machine.Reducer) (*Reader, error) {
	return openReader(ctx, &Reader{js: js, queue: q, log: slog.New(slog.DiscardHandler), reducer: reducer}, false)
}

// CatchUp applies the journal up to where it ends now. A running [Runner] does that by itself, and nobody else may.
func (r *Reader) CatchUp(ctx context.Context) error { return r.catchUp(ctx, r.applier(ctx)) }

func (r *Reader) catchUp(ctx context.Context, apply func(storedMessage) error) error {
	end, err := lastSequence(ctx, r.streams.journal)
	if err != nil {
		return err
	}
	return Scan(ctx, r.streams.journal, r.state.Head().Sequence+1, end, apply)
}

// applier returns the function that applies the journal's next message.
func (r *Reader) applier(ctx context.Context) func(storedMessage) error {
	return func(m storedMessage) error {
		if err := r.checkJournal(ctx); err != nil {
			return err
		}
		record, err := machine.DecodeRecord(m.Data)
		if err != nil {
			return fmt.Errorf("record %d of the journal of %s: %w", m.Sequence, r.queue.Name, err)
		}
		return r.apply(record, len(m.Data))
	}
}

func (r *Reader) apply(record *machine.Record, size int) error {
	if r.reducer == nil { // a reduced state rereads nothing
		r.records.Add(record.Sequence, record, 2*size)
	}
	// Cancel work before the cursor moves, so that the dispatcher cannot see the new cursor and still start it.
	if r.beforeApply != nil {
		r.beforeApply(record.Changes, record.Time)
	}
	if err := r.state.Apply(record); err != nil {
		return err
	}
	r.checkpoints.add(size + replayCost)
	r.disk.add(size + replayCost)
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

// State is the committed state. A replica may be behind, so what it has is final, but what it lacks may yet exist.
func (r *Reader) State() *machine.State { return r.state }

func (r *Reader) record(sequence uint64) (*machine.Record, error) {
	if record, ok := r.records.Get(sequence); ok {
		return record, nil
	}
	m, err := getMessage(context.Background(), r.streams.journal, sequence)
	if err != nil {
		return nil, err
	}
	record, err := machine.DecodeRecord(m.Data)
	if err != nil {
		return nil, err
	}
	r.records.Add(sequence, record, 2*len(m.Data))
	return record, nil
}

// Message rereads a message of the input.
func (r *Reader) Message(ctx context.Context, sequence uint64) (machine.Message, error) {
	if msg, ok := r.inputs.Get(sequence); ok {
		return msg, nil
	}
	m, err := getMessage(ctx, r.streams.input, sequence)
	if _, gone := errors.AsType[purgedError](err); gone {
		return machine.Message{}, ErrRemoved
	} else if err != nil {
		return machine.Message{}, err
	}
	msg := r.decode(m)
	r.inputs.Add(m.Sequence, msg, len(m.Data))
	return msg, nil
}

// Input rereads an element of the input, for state that refers to it by position.
func (r *Reader) Input(ctx context.Context, at machine.Position) ([]byte, error) {
	msg, err := r.Message(ctx, at.Sequence)
	if err != nil {
		return nil, err
	}
	if msg.Control == machine.Lost {
		return nil, lostError{}
	}
	if at.Element < 0 || at.Element >= len(msg.Elements) {
		return nil, fmt.Errorf("the input has no element %v", at)
	}
	return msg.Elements[at.Element], nil
}

const traceHeader = "traceparent"

// ErrRemoved means that input has been purged from the start of its stream, as retention does.
var ErrRemoved = errors.New("retention has removed it")

// A lostError is for input that a repair has given up. Callers treat it like input that retention has removed.
type lostError struct{}

func (lostError) Error() string        { return "it was lost when the hub's store was damaged" }
func (lostError) Is(target error) bool { return target == ErrRemoved }

// Decode returns a stored message of q's input as its machine reads it.
func Decode(q machine.Queue, m *jetstream.RawStreamMsg) machine.Message {
	msg := machine.Message{Sequence: m.Sequence, Time: m.Time, Subject: m.Subject, Layout: m.Header.Get(machine.LayoutHeader)}
	msg.Trace = cmp.Or(m.Header.Get(traceHeader), m.Header.Get("Traceparent"))
	if m.Subject == q.ControlSubject() {
		msg.Control = machine.Control(m.Data)
	} else {
		msg.Elements = machine.Split(m.Data)
	}
	return msg
}
