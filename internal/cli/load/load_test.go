package load

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestARunCountsRightAnswersAfterItsWarmupAndWrongOnesThroughout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := Plan{Clients: 1, Warmup: time.Second, Duration: 10 * time.Second}
		report, err := Run(t.Context(), plan, Each(func(_ context.Context, n uint64) error {
			if n == 1 {
				time.Sleep(time.Second)
				return fmt.Errorf("%w: the first", ErrWrong)
			}
			time.Sleep(map[bool]time.Duration{false: 10 * time.Millisecond, true: 110 * time.Millisecond}[n%10 == 0])
			return nil
		}))
		if err != nil || report.PerSecond != 50 || math.Abs(report.P50-10) > 0.1 || math.Abs(report.P99-110) > 1.1 || report.Wrong != 1 || report.FirstWrong != "wrong result: the first" {
			t.Errorf("got %+v, %v", report, err)
		}
	})
}

func TestARunEndsAtItsLimitAtAFaultAndWhenWorkIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan, broken := Plan{Clients: 4, Duration: time.Hour, Limit: 10}, errors.New("broken")
		answer := func(err error) Side[int] {
			return func(context.Context, uint64) (int, error) { time.Sleep(time.Second); return 0, err }
		}
		never := func(ctx context.Context, _ uint64) (int, error) { <-ctx.Done(); return 0, ctx.Err() }
		fine := func(uint64, int, int) error { return nil }
		if report, err := Run(t.Context(), plan, Pair(answer(nil), answer(nil), fine)); err != nil || report.Count != 10 || report.Seconds != 3 {
			t.Errorf("got %+v, %v", report, err)
		}
		if report, err := Run(t.Context(), Plan{Clients: 1, Duration: time.Millisecond}, Pair(answer(nil), answer(nil), fine)); err != nil || report.PerSecond != 1 {
			t.Errorf("a run that is too short gives %+v, %v", report, err)
		}
		if _, err := Run(t.Context(), plan, Pair(answer(nil), answer(broken), fine)); !errors.Is(err, broken) {
			t.Errorf("got %v, want the seller's fault", err)
		}
		if _, err := Run(t.Context(), plan, Pair(answer(nil), never, fine)); !errors.Is(err, errStuck) {
			t.Errorf("got %v, want errStuck", err)
		}
	})
}
