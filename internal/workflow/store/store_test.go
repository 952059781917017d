package store

import (
	"fmt"
	"testing"
	"time"
)

func TestPausesAfterFaultsDoubleUpToThirtySeconds(t *testing.T) {
	var faults Faults
	var pauses []time.Duration
	for range 100 {
		faults.Add("down", 0)
		pauses = append(pauses, time.Duration(faults.Until))
	}
	if got := fmt.Sprint(pauses[:3], pauses[8:10], pauses[99]); got != "[100ms 200ms 400ms] [25.6s 30s] 30s" {
		t.Errorf("got %s", got)
	}
}
