package service

import (
	"context"
	"math"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
)

// Gauges are what an operator watches. They come from the committed state, so every replica has the same.
type Gauges struct {
	Leading, Held bool
	// Epoch is 0 until a restore. Back are the parties that have handed back since, and Awaited the others.
	Epoch         uint64
	Back, Awaited []string
	// Unread counts the log's messages beyond this replica's cursor, and Lag is the age of the first, in seconds.
	// Both are NaN if the broker does not answer.
	Unread, Lag float64
	// Undelivered is the age of the oldest output that has not reached its mailbox.
	Undelivered time.Duration
	// Stalled is how long input has waited while nothing was committed.
	Stalled time.Duration
	// Ahead is how far log time is ahead of this machine's clock.
	Ahead time.Duration
	Open  int
	// Posting counts the webhook deliveries in progress, and Failing those of them whose last attempt has failed.
	Posting, Failing int
	Results          map[agreement.Reason]uint64
	// Refused counts refused input, and GivenUp the webhook deliveries that were given up.
	Refused, GivenUp uint64
}

// Gauges returns the current values. It costs two requests to the broker.
func (s *Service) Gauges(ctx context.Context) Gauges {
	state := s.runner.State()
	head := state.Head()
	epoch, _ := s.viewOf(operator).Epoch() // the service itself reports a damaged entry
	g := Gauges{
		Leading: s.answering.Load(), Held: epoch.Held, Unread: math.NaN(), Lag: math.NaN(), Ahead: max(time.Until(head.Time), 0),
		Epoch: epoch.ID, Awaited: epoch.Awaited, Back: epoch.Back,
		Open: state.OpenCount(), Results: decide.Reasons(state),
		Refused: state.FeedLength(deadletter.Feed), GivenUp: webhook.GivenUp(state),
	}
	g.Stalled = s.runner.Stall().Input
	for _, oldest := range state.Undelivered(0, 1) {
		g.Undelivered = time.Since(oldest.Since)
	}
	// All other entries sort before the agreements, so this loop is short, except during a hold.
	for c := range state.Snapshot(machine.Key{}) {
		if decide.IsAgreement(c.Key) {
			break
		}
		g.Open--
		if webhook.IsDelivery(c.Key) {
			g.Posting++
			if webhook.HasFailed(c.Entry) {
				g.Failing++
			}
		}
	}
	if log, err := s.streams.Hub().Input(ctx); err == nil {
		g.Unread, g.Lag = max(float64(log.CachedInfo().State.LastSeq+1)-float64(head.Cursor.Sequence), 0), 0
		if g.Unread > 0 {
			if first, err := log.GetMsg(ctx, head.Cursor.Sequence); err == nil {
				g.Lag = time.Since(first.Time).Seconds()
			}
		}
	}
	return g
}

// reportResults calls Decided with each result after a position, until ctx ends. It is for tracing, so it ignores errors.
func (s *Service) reportResults(ctx context.Context, after uint64) {
	state := s.runner.State()
	for s.runner.Await(ctx, func() bool { return state.FeedLength(decide.FeedDecided) > after }) == nil {
		from := after
		after = state.FeedLength(decide.FeedDecided)
		_ = state.Feed(decide.FeedDecided, from, func(position uint64, c machine.Change) bool {
			if result, err := decide.Result(c.Entry); err == nil {
				s.Decided(result)
			}
			return position < after
		})
	}
}
