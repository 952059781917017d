// Package duration reads and writes durations as users give them.
package duration

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	iso "github.com/sosodev/duration"
)

// A Duration is written in Go's form (90s), and read in that or ISO 8601's (PT2H).
type Duration time.Duration

// isoForm has each unit at most once. The parser alone would read PT1H2H as two hours.
var isoForm = regexp.MustCompile(`^-?P([\d.]+Y)?([\d.]+M)?([\d.]+W)?([\d.]+D)?(T([\d.]+H)?([\d.]+M)?([\d.]+S)?)?$`)

// Parse reads either form.
func Parse(s string) (time.Duration, error) {
	s = strings.TrimSpace(s)
	if d, err := time.ParseDuration(s); err == nil {
		return d, nil
	}
	upper := strings.ToUpper(s)
	d, err := iso.Parse(upper)
	if err != nil || !isoForm.MatchString(upper) || strings.HasSuffix(upper, "P") || strings.HasSuffix(upper, "T") {
		return 0, fmt.Errorf("%.40q is not a duration: write it as 90s, 2h30m, PT2H or P3D", s)
	}
	if d.Years != 0 || d.Months != 0 {
		return 0, fmt.Errorf("%.40q counts years or months, which have no fixed length: write days (P30D), or minutes after a T (PT5M)", s)
	}
	if seconds := ((d.Weeks*7+d.Days)*24+d.Hours)*3600 + d.Minutes*60 + d.Seconds; seconds >= math.MaxInt64/1e9 {
		return 0, fmt.Errorf("%.40q is too long for a duration", s)
	}
	return d.ToTimeDuration(), nil
}

// String leaves out the zeros that Go prints: 2h, not 2h0m0s.
func (d Duration) String() string {
	s := time.Duration(d).String()
	if strings.HasSuffix(s, "m0s") {
		s = s[:len(s)-2]
	}
	if strings.HasSuffix(s, "h0m") {
		s = s[:len(s)-2]
	}
	return s
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error { return d.Set(string(text)) }

// Set and Type make a Duration a flag.
func (d *Duration) Set(s string) error {
	parsed, err := Parse(s)
	*d = Duration(parsed)
	return err
}

// Type names the flag's value in help.
func (*Duration) Type() string { return "duration" }
