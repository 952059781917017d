package runner

import (
	"context"
	"time"
)

// flushWait bounds how long a closing runner stays to deliver. The journal keeps the rest for the next one.
const flushWait = 2 * time.Second

// A Background is a runner that works in a goroutine of its own.
type Background struct {
	runner *Runner
	stop   context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

// Start calls Run in the background, until Close. Only the values of ctx count. cleanUp is called when Run has returned.
func (r *Runner) Start(ctx context.Context, cleanUp func()) *Background {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	b := &Background{runner: r, stop: stop, done: make(chan struct{})}
	go func() {
		defer close(b.done)
		defer cleanUp()
		b.err = r.Run(ctx)
	}()
	return b
}

// Done is closed when the runner has stopped: on request, or after an error that needs a person.
func (b *Background) Done() <-chan struct{} { return b.done }

// Abort stops the runner without waiting for it.
func (b *Background) Abort() { b.stop() }

// Close delivers what it can within two seconds, stops the runner, and returns the error of Run.
func (b *Background) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), flushWait)
	defer cancel()
	if b.runner.IsLeader() && b.runner.js.Conn().IsConnected() {
		_ = b.runner.Flush(ctx)
	}
	b.stop()
	<-b.done
	return b.err
}
