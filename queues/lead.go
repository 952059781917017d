package queues

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/queues/machine"
)

// deliveryDelay is how long notes of delivery wait for a commit to share, before they get their own.
const deliveryDelay = 20 * time.Millisecond

var errFenced = errors.New("another replica has committed")

// A leader is one spell of stepping.
type leader struct {
	*Runner
	input     chan machine.Message
	relay     *relay
	waiting   []machine.Message
	delivered []uint64
}

func (r *Runner) lead(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel(nil)

	l := &leader{Runner: r, input: make(chan machine.Message, prefetch), relay: newRelay(r, &helpers)}
	next := r.state.Head().Cursor.Sequence
	helpers.Go(func() { cancel(l.read(ctx, next)) })
	helpers.Go(func() { r.tick(ctx) })
	if r.config.Leading != nil {
		helpers.Go(func() { r.config.Leading(ctx) })
	}
	r.report(nil)
	r.log.Debug("leading", "journal", r.state.Head().Sequence)

	for {
		l.relay.collect(ctx)
		if r.backlog.due() {
			parts, head := r.state.Checkpoint(), r.state.Head()
			helpers.Go(func() { r.saveCheckpoint(ctx, head, parts) })
		}
		if !l.gather(ctx) {
			return context.Cause(ctx)
		}
		if err := l.commit(ctx); err != nil {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		}
	}
}

func (l *leader) read(ctx context.Context, next uint64) error {
	return follow(ctx, l.streams.input, next, func(m stored) error {
		msg := l.queue.Message(m)
		if l.config.Prepare != nil || l.config.Work != nil {
			l.inputs.add(m.Sequence, msg, len(m.Data))
		}
		select {
		case l.input <- msg:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// gather waits until there is something to commit, and then takes whatever else is waiting.
func (l *leader) gather(ctx context.Context) bool {
	var lonely <-chan time.Time
	for ready := len(l.waiting) > 0; !ready; {
		var flushing <-chan struct{}
		if l.delivered = append(l.delivered, l.relay.takeDelivered()...); len(l.delivered) > 0 {
			flushing = l.flushing
			if lonely == nil {
				lonely = time.After(deliveryDelay)
			}
		}
		select {
		case msg := <-l.input:
			l.waiting, ready = append(l.waiting, msg), true
		case <-lonely:
			ready = true
		case <-flushing:
			ready = true
		case <-l.relay.progress:
		case <-ctx.Done():
			return false
		}
	}
	for len(l.waiting) < prefetch && len(l.input) > 0 {
		l.waiting = append(l.waiting, <-l.input)
	}
	l.delivered = append(l.delivered, l.relay.takeDelivered()...)
	return ctx.Err() == nil
}

func (l *leader) commit(ctx context.Context) error {
	batch := l.state.Begin(l.config.Machine)
	l.delivered = batch.Delivered(l.delivered)
	for len(l.waiting) > 0 {
		done, err := batch.Read(l.waiting[0])
		if err != nil {
			return err
		}
		if !done {
			break
		}
		l.waiting[0] = machine.Message{}
		l.waiting = l.waiting[1:]
	}
	record, announcements := batch.Seal()
	data, start := record.Encode(), time.Now()
	if err := l.store(ctx, record.Sequence, data); err != nil {
		return err
	}
	if l.config.Committed != nil {
		l.config.Committed(time.Since(start))
	}
	if err := l.apply(record, len(data)); err != nil {
		return err
	}
	l.members.succeed()
	for _, a := range announcements {
		msg := nats.Msg{Subject: a.Subject, Data: a.Data}
		if a.Trace != "" {
			msg.Header = nats.Header{traceHeader: {a.Trace}}
		}
		if err := l.js.Conn().PublishMsg(&msg); err != nil {
			l.log.Debug("an announcement was missed", "subject", a.Subject, "error", err)
		}
	}
	return nil
}

// store appends a record to the journal, if the journal ends just before it.
// A timeout means unknown, so it sends the same bytes until it knows whose record has that place.
func (r *Runner) store(ctx context.Context, sequence uint64, data []byte) error {
	for failures := 0; ; failures++ {
		_, err := publish(ctx, r.js, r.queue.subject("journal"), data, jetstream.WithExpectLastSequence(sequence-1))
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
			err = r.readBack(ctx, sequence, data)
		}
		if err == nil {
			r.report(nil)
			return nil
		}
		if fatal(err) || errors.Is(err, errFenced) || ctx.Err() != nil {
			return err
		}
		r.report(err)
		pause(ctx, failures, longestPause)
	}
}

func (r *Runner) readBack(ctx context.Context, sequence uint64, data []byte) error {
	m, err := get(ctx, r.streams.journal, sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		if end, endErr := confirmedEnd(ctx, r.streams.journal, sequence-1); endErr == nil && end+1 < sequence {
			return errors.Join(machine.ErrDamaged, errors.New("the journal has lost records that this process had read"))
		}
	}
	if err == nil && !bytes.Equal(m.Data, data) {
		return errFenced
	}
	return err
}
