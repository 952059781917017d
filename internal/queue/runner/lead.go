package runner

import (
	"context"
	"sync"

	"github.com/synservice/synservice/internal/queue/machine"
)

// A leader is one spell of stepping. One goroutine reads, one steps, and one commits,
// so that the next batch is filled while the disk takes the last.
type leader struct {
	*Runner
	helpers sync.WaitGroup
	input   chan machine.Message
	// batches has no buffer. So whoever has sent one knows that all before it are applied, and nil only finds that out.
	batches chan *machine.Batch
	wanted  chan struct{} // a batch, even an empty one

	relay     *relay
	delivered []uint64
}

func (r *Runner) lead(ctx context.Context) error {
	l := &leader{Runner: r, input: make(chan machine.Message, prefetch), batches: make(chan *machine.Batch), wanted: make(chan struct{})}
	l.relay = newRelay(r, &l.helpers)
	ctx, cancel := context.WithCancelCause(ctx)
	defer l.helpers.Wait()

	first, next := r.state.Begin(r.config.Machine), r.state.Head().Cursor.Sequence
	l.helpers.Go(func() { cancel(l.read(ctx, next)) })
	l.helpers.Go(func() { cancel(l.step(ctx, first)) })
	l.helpers.Go(func() { r.tick(ctx) })
	if r.config.Leading != nil {
		l.helpers.Go(func() { r.config.Leading(ctx) })
	}
	r.report(nil)
	r.log.Debug("leading", "journal", r.state.Head().Sequence)
	cancel(l.commitAll(ctx))
	return context.Cause(ctx)
}

func (l *leader) read(ctx context.Context, next uint64) error {
	return follow(ctx, l.streams.input, next, func(m stored) error {
		msg := Decode(l.queue, m)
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

// step reads input into a batch until that can be committed, and then goes on with the next.
func (l *leader) step(ctx context.Context, batch *machine.Batch) error {
	var rest *machine.Message // that the batch has no room for
	for wanted := false; ; {
		for rest != nil || len(l.input) > 0 {
			if rest == nil {
				rest = new(<-l.input)
			}
			if done, err := batch.Read(*rest); err != nil {
				return err
			} else if !done {
				break
			}
			rest = nil
		}
		input, batches, offer := l.input, l.batches, batch
		switch {
		case rest != nil && batch.Empty(): // a deadline has come
			input, offer = nil, nil
		case rest != nil:
			input = nil
		case batch.Empty() && !wanted:
			batches = nil
		}
		select {
		case msg := <-input:
			rest = &msg
		case batches <- offer:
			wanted = false
			if offer == nil {
				batch = l.state.Begin(l.config.Machine)
			} else {
				batch = batch.Next()
			}
		case <-l.wanted:
			wanted = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
