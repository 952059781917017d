package retry_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/synservice/synservice/internal/base/retry"
)

var errAway = errors.New("the broker is away")

func TestPausesDoubleUpToTheirLimitAndEndWithTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var tries []int64
		err := retry.Policy{MaxPause: 40 * time.Millisecond, Timeout: 120 * time.Millisecond}.Do(t.Context(), func() error {
			tries = append(tries, time.Since(start).Milliseconds())
			return errAway
		})
		if want := []int64{0, 10, 30, 70, 110}; !errors.Is(err, errAway) || !slices.Equal(tries, want) {
			t.Errorf("got %v after tries at %v ms, want tries at %v", err, tries, want)
		}
	})
}

func TestTheErrorIsThatOfTheLastTry(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for name, try := range map[string]func() error{
		"permanent": func() error { return retry.Permanent(errAway) },
		"cancelled": func() error { cancel(); return errAway },
	} {
		if err := (retry.Policy{MaxPause: time.Hour}).Do(ctx, try); err == nil || err.Error() != errAway.Error() {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := retry.Permanent(nil); err != nil {
		t.Errorf("a success became %v", err)
	}
}
