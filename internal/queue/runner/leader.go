package runner

import (
	"context"
	"sync"

	"github.com/synservice/synservice/internal/queue/machine"
)

// A leader is one term of this replica as the leader. One goroutine reads, one steps and one commits, so that the next
// batch is filled while the previous one is written to disk.
type leader struct {
	*Runner
	goroutines sync.WaitGroup
	input      chan machine.Message
	// batches is unbuffered, so a completed send means that all earlier batches are applied. Sending nil only waits for
	// that.
	batches chan *machine.Batch
	wanted  chan struct{} // asks for a batch, even an empty one

	relay     *relay
	delivered []uint64
}

func (r *Runner) lead(ctx context.Context) error {
	l := &leader{Runner: r, input: make(chan machine.Message, prefetch), batches: make(chan *machine.Batch)}
	l.wanted = make(chan struct{})
	l.relay = &relay{Runner: r, goroutines: &l.goroutines, progress: make(chan struct{}, 1)}
	l.relay.lanes = map[laneKey][]machine.Undelivered{}
	ctx, cancel := context.WithCancelCause(ctx)
	defer l.goroutines.Wait()

	first, next := r.state.Begin(r.config.Machine), r.state.Head().Cursor.Sequence
	l.goroutines.Go(func() { cancel(l.read(ctx, next)) })
	l.goroutines.Go(func() { cancel(l.step(ctx, first)) })
	l.goroutines.Go(func() { r.tick(ctx) })
	if r.config.WhileLeader != nil {
		l.goroutines.Go(func() { r.config.WhileLeader(ctx) })
	}
	r.reportFault(nil)
	r.log.Debug("leading", "journal", r.state.Head().Sequence)
	cancel(l.commitAll(ctx))
	return context.Cause(ctx)
}

func (l *leader) read(ctx context.Context, next uint64) error {
	return follow(ctx, l.streams.input, next, func(m storedMessage) error {
		msg := l.decode(m)
		if l.config.Prepare != nil || l.config.Work != nil {
			l.inputs.Add(m.Sequence, msg, len(m.Data))
		}
		if parser, ok := l.config.Machine.(machine.Parser); ok {
			msg.Steps = parse(parser, msg)
		}
		select {
		case l.input <- msg:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// step reads input into a batch until the committer takes it, and then starts the next.
func (l *leader) step(ctx context.Context, batch *machine.Batch) error {
	var unread *machine.Message // received, and not yet read to its end
	for wanted := false; ; {
		for unread != nil || len(l.input) > 0 {
			if unread == nil {
				unread = new(<-l.input)
			}
			if done, err := batch.Read(*unread); err != nil {
				return err
			} else if !done {
				break
			}
			unread = nil
		}
		input, batches, offer := l.input, l.batches, batch
		switch {
		case unread != nil && batch.Empty(): // it stopped at a deadline: wait for earlier commits, then Begin
			input, offer = nil, nil
		case unread != nil:
			input = nil
		case batch.Empty() && !wanted:
			batches = nil
		}
		select {
		case msg := <-input:
			unread = &msg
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
