package cli

import "testing"

func TestTheHeapGrowsByTheHeadroomOrByWhatIsScannedWithinBounds(t *testing.T) {
	for _, c := range []struct{ live, scanned, percent uint64 }{
		{0, 0, 400}, {10, 5, 400}, {48, 20, 200}, {480, 20, 20}, {800, 400, 50}, {4000, 20, 10},
	} {
		if got := gcPercent(c.live<<20, c.scanned<<20); got != int(c.percent) {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
