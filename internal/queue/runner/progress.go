package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/retry"
)

const (
	// defaultStallAfter outlasts an election in a cluster, and one message of a megabyte on a link of 150 kbit/s.
	defaultStallAfter = time.Minute
	// samplesPerStall is how often progress is measured within [Config.StallAfter].
	samplesPerStall = 12
	// transferBytes is the traffic between two samples that heartbeats alone do not explain.
	transferBytes = 128 << 10
	// Traffic counts as progress only up to a bound, since a transfer that starts again and again is traffic too.
	// Input waits only for the messages before it on the link. An output may first have to copy the largest value.
	inputTrafficBytes  = 16 << 20
	outputTrafficBytes = 160 << 20
)

// ErrStalled means that input or outputs have waited for [Config.StallAfter], and that none of them has moved.
var ErrStalled = errors.New("no progress")

// A Stall says for how long something has waited without any progress. A field is zero while nothing waits, or it moves.
// Work is not measured: an application may take its time. Nor are outputs that the broker refuses because their recipient
// is full or missing, since that recipient could otherwise make this runner look broken.
type Stall struct{ Input, Output time.Duration }

// progress is what the runner has measured of itself.
type progress struct {
	sends atomic.Uint64 // the relay's writes that the broker has answered

	mu    sync.Mutex
	stall Stall
}

// noteSend counts a write of the relay, unless it got no answer.
func (p *progress) noteSend(err error) {
	if err == nil || errorCode(err) != 0 || errors.Is(err, jetstream.ErrNoStreamResponse) {
		p.sends.Add(1)
	}
}

// A sample is one measurement of the input, or of the outputs.
type sample struct {
	at       time.Time
	waiting  bool
	position uint64 // it changes with any progress
	traffic  uint64 // the bytes that the connection has carried so far
}

// A stallTimer turns consecutive samples into the time without progress.
type stallTimer struct {
	maxTraffic uint64

	last  sample
	moved sample    // the first one with the present position
	since time.Time // of the last progress
}

func (t *stallTimer) add(s sample) time.Duration {
	switch {
	case !s.waiting || !t.last.waiting || s.position != t.last.position:
		t.moved, t.since = s, s.at
	case s.traffic-t.last.traffic >= transferBytes && s.traffic-t.moved.traffic <= t.maxTraffic:
		t.since = s.at
	}
	t.last = s
	return s.at.Sub(t.since)
}

func (r *Runner) stallAfter() time.Duration { return cmp.Or(r.config.StallAfter, defaultStallAfter) }

// measureProgress runs until ctx ends.
func (r *Runner) measureProgress(ctx context.Context) {
	input, output := stallTimer{maxTraffic: inputTrafficBytes}, stallTimer{maxTraffic: outputTrafficBytes}
	for retry.Sleep(ctx, r.stallAfter()/samplesPerStall) {
		asking, cancel := context.WithTimeout(ctx, r.stallAfter()/2)
		end, err := lastSequence(asking, r.streams.input)
		cancel()
		now, cursor, stats := time.Now(), r.state.Head().Cursor, r.js.Conn().Stats()
		// The journal's sequence also moves while one long message is read, or many deadlines expire before it.
		commits := r.state.Head().Sequence
		traffic := stats.InBytes + stats.OutBytes
		unread := err != nil || end >= cursor.Sequence // a broker that does not answer may hold anything
		undelivered := r.IsLeader() && len(r.state.Undelivered(0, 1)) > 0
		stall := Stall{
			Input:  input.add(sample{now, unread, commits, traffic}),
			Output: output.add(sample{now, undelivered, r.progress.sends.Load(), traffic}),
		}
		r.progress.mu.Lock()
		r.progress.stall = stall
		r.progress.mu.Unlock()
	}
}

// Stall returns the latest measurement, which is a few seconds old at most.
func (r *Runner) Stall() Stall {
	r.progress.mu.Lock()
	defer r.progress.mu.Unlock()
	return r.progress.stall
}

func (r *Runner) stallError() error {
	switch s := r.Stall(); {
	case s.Input >= r.stallAfter():
		return fmt.Errorf("%w: the input of %s has not been read for %v", ErrStalled, r.queue.Name, s.Input.Round(time.Second))
	case s.Output >= r.stallAfter():
		return fmt.Errorf("%w: %s has delivered no output for %v", ErrStalled, r.queue.Name, s.Output.Round(time.Second))
	}
	return nil
}
