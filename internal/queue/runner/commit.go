package runner

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// sharingDelay is how long receipts, unhurried answers and the ids of delivered outputs wait to share a write, before they
// get their own.
const sharingDelay = 20 * time.Millisecond

var errFenced = errors.New("another replica has committed")

// commitAll commits the batches one by one. It takes the next only when the last has been applied.
func (l *leader) commitAll(ctx context.Context) error {
	for {
		l.relay.collect(ctx)
		if l.checkpoints.due() {
			view := l.state.View()
			l.goroutines.Go(func() { l.saveCheckpoint(ctx, view) })
		}
		batch, err := l.nextBatch(ctx)
		if err == nil && batch != nil {
			err = l.commit(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
}

// nextBatch waits for a batch. It asks for an empty one if delivered ids have waited long enough, or Flush is waiting.
func (l *leader) nextBatch(ctx context.Context) (*machine.Batch, error) {
	var delayOver <-chan time.Time
	var ask chan<- struct{}
	for {
		var flushing <-chan struct{}
		l.delivered = append(l.delivered, l.relay.takeDelivered()...)
		if len(l.delivered) > 0 {
			flushing = l.flushing
			if delayOver == nil {
				delayOver = time.After(sharingDelay)
			}
		}
		select {
		case batch := <-l.batches:
			return batch, ctx.Err()
		case <-delayOver:
			ask = l.wanted
		case <-flushing:
			ask = l.wanted
		case ask <- struct{}{}:
			ask = nil
		case <-l.relay.progress:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *leader) commit(ctx context.Context, batch *machine.Batch) error {
	l.delivered = batch.MarkDelivered(append(l.delivered, l.relay.takeDelivered()...))
	record, announcements := batch.Seal()
	data, start := record.Encode(), time.Now()
	if err := l.store(ctx, record.Sequence, data); err != nil {
		return err
	}
	if l.config.OnCommit != nil {
		l.config.OnCommit(time.Since(start))
	}
	if err := l.apply(record, len(data)); err != nil {
		return err
	}
	l.replicas.outrankExpired()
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

// store appends a record to the journal, on condition that the journal ends just before it. A write that times out may
// have been stored, so store sends the same bytes until it knows whose record has that sequence.
func (r *Runner) store(ctx context.Context, sequence uint64, data []byte) error {
	return persist.Do(ctx, func() error {
		err := r.checkJournal(ctx)
		if err == nil {
			_, err = publish(ctx, r.js, r.queue.Subject("journal"), data, jetstream.WithExpectLastSequence(sequence-1))
		}
		if errorCode(err) == jetstream.JSErrCodeStreamWrongLastSequence {
			err = r.readBack(ctx, sequence, data)
		}
		if fatal(err) || errors.Is(err, errFenced) || err != nil && ctx.Err() != nil {
			return retry.Permanent(err)
		}
		r.reportFault(err)
		return err
	})
}

// readBack returns nil if the record at sequence is data, and errFenced if it is another replica's.
func (r *Runner) readBack(ctx context.Context, sequence uint64, data []byte) error {
	m, err := getMessage(ctx, r.streams.journal, sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		if end, endErr := confirmedEnd(ctx, r.streams.journal, sequence-1); endErr == nil && end+1 < sequence {
			return errJournalShrunk
		}
	}
	if err == nil && !bytes.Equal(m.Data, data) {
		return errFenced
	}
	return err
}
