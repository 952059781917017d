package runner

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func TestWhatCountsAsProgress(t *testing.T) {
	timer, now := stallTimer{maxTraffic: 2 * transferBytes}, time.Now()
	for _, step := range []struct {
		what    string
		sample  sample
		seconds float64
	}{
		{"idle", sample{}, 0},
		{"still idle", sample{}, 0},
		{"it begins to wait", sample{waiting: true}, 0},
		{"nothing moves", sample{waiting: true}, 1},
		{"only heartbeats", sample{waiting: true, traffic: 100}, 2},
		{"a transfer", sample{waiting: true, traffic: 100 + transferBytes}, 0},
		{"traffic beyond the bound", sample{waiting: true, traffic: 3 * transferBytes}, 1},
		{"a commit", sample{waiting: true, position: 1, traffic: 3 * transferBytes}, 0},
		{"the next transfer", sample{waiting: true, position: 1, traffic: 4 * transferBytes}, 0},
	} {
		now = now.Add(time.Second)
		step.sample.at = now
		if got := timer.add(step.sample); got.Seconds() != step.seconds {
			t.Errorf("%s: stalled for %v, want %v s", step.what, got, step.seconds)
		}
	}
}

func TestAFullOrMissingRecipientIsNoStallOfTheSender(t *testing.T) {
	full := &jetstream.APIError{ErrorCode: 10077, Description: "maximum bytes exceeded"}
	for err, want := range map[error]uint64{nil: 1, full: 1, jetstream.ErrNoStreamResponse: 1, context.DeadlineExceeded: 0} {
		var p progress
		p.noteSend(err)
		if got := p.sends.Load(); got != want {
			t.Errorf("%v: %d answers, want %d", err, got, want)
		}
	}
}
