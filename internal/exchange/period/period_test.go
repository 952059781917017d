package period

import (
	"testing"
	"time"
)

func TestBothEndsCountInUTC(t *testing.T) {
	february, err := Parse("2028-02", "2028-02", "")
	if err != nil {
		t.Fatal(err)
	}
	for instant, want := range map[string]bool{
		"2028-01-31T23:59:59Z": false, "2028-02-01T00:00:00Z": true, "2028-02-29T23:59:59Z": true,
		"2028-03-01T00:30:00+01:00": true, "2028-03-01T00:00:00Z": false,
	} {
		if at, _ := time.Parse(time.RFC3339, instant); february.HasTime(at) != want {
			t.Errorf("%s is in February: want %v", instant, want)
		}
	}
}

func TestAnUnclearPeriodIsRefused(t *testing.T) {
	for _, c := range [][3]string{{"01/02/2026"}, {"", "2026-02-30"}, {"2026-03-02", "2026-03-01"}, {"", "", "booking"}} {
		if _, err := Parse(c[0], c[1], c[2]); err == nil {
			t.Errorf("%q is accepted", c)
		}
	}
}
