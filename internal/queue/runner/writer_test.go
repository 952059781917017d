package runner_test

import (
	"testing"
	"time"

	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestADelayedElementSharesTheNextWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t, hubtest.Broker(t))
	must(0, runner.CreateInput(w.ctx, w.js, w.queue))
	delayed := w.writer.Enqueue(encode(command{Name: "receipt"}), time.Hour)
	next := must(w.writer.Append(w.ctx, encode(command{Name: "verdict"})))
	w.equal("positions", []any{must(delayed.Wait(w.ctx)), next}, "[1.0 1.1]")

	last := w.writer.Enqueue(encode(command{Name: "receipt"}), time.Hour)
	w.writer.Hurry()
	w.equal("position", must(last.Wait(w.ctx)), "2.0")
}
