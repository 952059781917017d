// Package load keeps a fixed number of operations in flight, and measures them.
package load

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// ErrWrong marks an operation that completed with a wrong answer. Those are counted; any other error ends the run.
var ErrWrong = errors.New("wrong result")

// An Operation does the nth piece of work, and checks its answer. No n is given twice in a run.
type Operation func(ctx context.Context, n uint64) error

// A Client returns the operation that one client repeats. Its context ends after that client's last operation.
type Client func(context.Context) Operation

// Each gives all clients the same operation.
func Each(operation Operation) Client { return func(context.Context) Operation { return operation } }

// A Plan says how many clients run, and for how long.
type Plan struct {
	Clients int
	// Operations during Warmup are checked, but not timed.
	Warmup, Duration time.Duration
	// Limit, unless zero, ends the run after so many operations.
	Limit uint64
}

// A Report is what a run measured. Only right answers count towards the rate.
type Report struct {
	PerSecond float64 `json:"per_second"`
	P50       float64 `json:"p50_ms"`
	P99       float64 `json:"p99_ms"`
	Wrong     uint64  `json:"wrong"`
	Count     uint64  `json:"count"`
	Clients   int     `json:"clients"`
	Seconds   float64 `json:"seconds"`
	// FirstWrong describes the first wrong answer.
	FirstWrong string `json:"first_wrong,omitempty"`
}

// grace is how long operations may go on after the end of a run.
const grace = time.Minute

var errStuck = errors.New("some work had no result a minute after the end of the run")

// Run starts the plan's clients, and repeats their operations until the plan is done.
func Run(ctx context.Context, plan Plan, client Client) (Report, error) {
	start := time.Now().Add(plan.Warmup)
	end := start.Add(plan.Duration)
	ctx, cancel := context.WithDeadlineCause(ctx, end.Add(grace), errStuck)
	defer cancel()

	var next, wrong atomic.Uint64
	var overtime atomic.Int64
	var firstWrong atomic.Pointer[string]
	var times histogram
	group, ctx := errgroup.WithContext(ctx)
	for range plan.Clients {
		group.Go(func() error {
			// A context of its own, since waiting on a shared one makes the clients queue for its lock.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			done, finish := context.WithCancel(context.WithoutCancel(ctx))
			defer finish()
			operation := client(done)
			for began := time.Now(); began.Before(end) || next.Load() == 0; {
				n := next.Add(1)
				if plan.Limit != 0 && n > plan.Limit {
					break
				}
				err := operation(ctx, n)
				now := time.Now()
				switch {
				case errors.Is(err, ErrWrong):
					wrong.Add(1)
					firstWrong.CompareAndSwap(nil, new(err.Error()))
				case ctx.Err() != nil:
					return context.Cause(ctx)
				case err != nil:
					return err
				case now.After(start) && !now.After(end):
					times.add(now.Sub(began))
				case now.After(end) && times.count() == 0: // a run that is too short goes on until it has one sample
					times.add(now.Sub(began))
					overtime.Store(int64(now.Sub(end)))
				}
				began = now
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return Report{}, err
	}
	seconds := min(time.Since(start), plan.Duration+time.Duration(overtime.Load())).Seconds()
	report := Report{
		PerSecond: math.Round(float64(times.count())/seconds*10) / 10, P50: times.milliseconds(0.5), P99: times.milliseconds(0.99),
		Wrong: wrong.Load(), Count: times.count(), Clients: plan.Clients, Seconds: seconds,
	}
	if first := firstWrong.Load(); first != nil {
		report.FirstWrong = *first
	}
	return report, nil
}

// A histogram has buckets that are 1% apart, from 1 ns to two hours, so a long run takes no more memory.
type histogram [3000]atomic.Uint64

func (h *histogram) add(d time.Duration) {
	h[min(int(math.Round(100*math.Log(float64(max(d, 1))))), len(h)-1)].Add(1)
}

func (h *histogram) count() (n uint64) {
	for i := range h {
		n += h[i].Load()
	}
	return n
}

func (h *histogram) milliseconds(quantile float64) float64 {
	rank, seen := uint64(math.Ceil(quantile*float64(h.count()))), uint64(0)
	for i := range h {
		seen += h[i].Load()
		if seen >= rank {
			return math.Round(math.Exp(float64(i)/100)/1e3) / 1e3
		}
	}
	return 0
}

// A Side is one party's part in the nth agreement. It returns the result that the party got.
type Side[R any] func(ctx context.Context, n uint64) (R, error)

// Refused says which agreements the seller refuses, so that a service cannot pass by always saying success.
func Refused(n uint64) bool { return n%16 == 0 }

// Pair returns a client whose operation runs both sides at once, and then checks their results.
func Pair[R any](buyer, seller Side[R], check func(n uint64, buyer, seller R) error) Client {
	type turn struct {
		ctx context.Context
		n   uint64
	}
	type answer struct {
		result R
		err    error
	}
	return func(done context.Context) Operation {
		turns, answers := make(chan turn, 1), make(chan answer, 1)
		go func() {
			for t := range turns {
				result, err := seller(t.ctx, t.n)
				answers <- answer{result, err}
			}
		}()
		context.AfterFunc(done, func() { close(turns) })
		return func(ctx context.Context, n uint64) error {
			turns <- turn{ctx, n}
			result, err := buyer(ctx, n)
			if err != nil {
				return err
			}
			other := <-answers
			if other.err != nil {
				return other.err
			}
			return check(n, result, other.result)
		}
	}
}
