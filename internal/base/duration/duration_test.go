package duration_test

import (
	"testing"

	"github.com/synservice/synservice/internal/base/duration"
)

func TestDurationIsReadInGosFormAndInISO8601s(t *testing.T) {
	for given, want := range map[string]string{
		"90s": "1m30s", "\t2h\r\n": "2h", "2h30m": "2h30m", "10m": "10m", "1h0m10s": "1h0m10s", "100ms": "100ms", "0": "0s",
		"PT2H": "2h", "pt5m": "5m", "P1W": "168h", "P1DT1H": "25h", "PT0.5S": "500ms", "PT1.5H": "1h30m", "-PT1H": "-1h",
	} {
		if d, err := duration.Parse(given); err != nil || duration.Duration(d).String() != want {
			t.Errorf("%q: got %v, %v; want %s", given, d, err, want)
		}
	}
}

func TestDoubtfulDurationIsRefusedAndNotGuessed(t *testing.T) {
	for _, given := range []string{
		"", "90", "2d", "soon", "P", "PT", "P1", "PT1H30", "P1H", "PT1D", "P1M", "P1Y", "1D", "T1H", "PT1H2H", "PT1HP1D", "P1DT", "PT-1H", "P999999999D", "9999999h",
	} {
		if d, err := duration.Parse(given); err == nil {
			t.Errorf("%q was read as %v", given, d)
		}
	}
}
