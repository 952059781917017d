package admission

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
)

func TestASenderWaitsForAReaderThatWorksAndNotForOneThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := window{cursor: &cursor{changed: make(chan struct{})}}
		commitIn := func(d time.Duration, next uint64) {
			record := machine.Record{Head: machine.Head{Cursor: machine.Position{Sequence: next}}}
			time.AfterFunc(d, func() { w.cursor.onCommit(&nats.Msg{Data: record.Encode()}) })
		}
		write := func(sequence uint64, weight int, want time.Duration) {
			t.Helper()
			start := time.Now()
			w.await(t.Context(), weight, start.Add(windowWait))
			w.add(sequence, weight)
			if waited := time.Since(start); waited != want {
				t.Errorf("write %d waited %v, want %v", sequence, waited, want)
			}
		}
		write(1, windowElements, 0)
		write(2, 1, 0) // at the limit
		commitIn(10*time.Millisecond, 1)
		commitIn(20*time.Millisecond, 2)
		write(3, windowElements, 20*time.Millisecond) // one past it, until the first write is read
		write(4, windowElements, windowWait)          // no commit comes
		write(5, windowElements, 0)                   // so the reader is down

		commitIn(0, 3)
		time.Sleep(time.Millisecond)
		commitIn(windowWait/2, 4)
		write(6, windowElements, windowWait) // it is back, and too slow to wait for
	})
}

func TestARateAllowsOneSecondAtOnceAndAnArrayLeavesADebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New("", nil)
		g.SetRates(map[agreement.Party]int{"buyer": 10})
		take := func(party string, n int, want time.Duration) {
			t.Helper()
			if wait := g.rates.take(party, n, time.Now()); (wait - want).Abs() > time.Millisecond {
				t.Errorf("%s waits %v with %d, want %v", party, wait, n, want)
			}
		}
		time.Sleep(time.Hour) // which saves up nothing
		for range 10 {
			take("buyer", 1, 0)
		}
		take("buyer", 1, 100*time.Millisecond)
		take("buyer", 0, 0)
		take("seller", 1000, 0)
		time.Sleep(101 * time.Millisecond)
		take("buyer", 50, 0)
		g.SetRates(map[agreement.Party]int{"buyer": 10, "seller": 1}) // another's change forgives no debt
		take("buyer", 1, 5*time.Second)
		g.SetRates(nil)
		take("buyer", 1, 0)
	})
}
