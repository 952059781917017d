package duration_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/base/duration"
)

// FuzzParse checks that what is read can be written and read again, and that no overflow flips its sign.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"90s", " 2h30m ", "PT2H", "p3d", "-P1W2DT3H4M5.5S", "PT1H2H", "P1M", "P106751DT23H47M16S", "PT.S", "1h0m10s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		d, err := duration.Parse(s)
		if err != nil {
			return
		}
		if again, err := duration.Parse(duration.Duration(d).String()); err != nil || again != d {
			t.Fatalf("%v became %v, %v", d, again, err)
		}
		if d != 0 && d < 0 != strings.HasPrefix(strings.TrimSpace(s), "-") {
			t.Fatalf("read %v", d)
		}
	})
}

// FuzzISO checks that a duration means the same in ISO 8601's form as in Go's.
func FuzzISO(f *testing.F) {
	f.Add(uint16(3), uint16(25), uint16(61), uint16(1500))
	f.Add(uint16(65535), uint16(0), uint16(0), uint16(1))
	f.Fuzz(func(t *testing.T, days, hours, minutes, millis uint16) {
		seconds := fmt.Sprintf("%d.%03d", millis/1000, millis%1000)
		iso := fmt.Sprintf("P%dDT%dH%dM%sS", days, hours, minutes, seconds)
		want, _ := time.ParseDuration(fmt.Sprintf("%dh%dm%ss", 24*int(days)+int(hours), minutes, seconds))
		if got, err := duration.Parse(iso); err != nil || got != want {
			t.Fatalf("%s is %v, %v; want %v", iso, got, err, want)
		}
	})
}
