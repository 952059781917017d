// Package duration parses and prints durations in the forms that users write.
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

// isoForm allows each unit at most once. The library alone would read PT1H2H as two hours.
var isoForm = regexp.MustCompile(`^-?P([\d.]+Y)?([\d.]+M)?([\d.]+W)?([\d.]+D)?(T([\d.]+H)?([\d.]+M)?([\d.]+S)?)?$`)

// Parse reads a duration in Go's form or in ISO 8601's.
func Parse(s string) (time.Duration, error) {
	s = strings.TrimSpace(s)
	if d, err := time.ParseDuration(s); err == nil {
		return d, nil
	}
	upper := strings.ToUpper(s)
	d, err := iso.Parse(upper)
	noUnit := strings.HasSuffix(upper, "P") || strings.HasSuffix(upper, "T")
	if err != nil || !isoForm.MatchString(upper) || noUnit {
		return 0, fmt.Errorf("%.40q is not a duration: write it as 90s, 2h30m, PT2H or P3D", s)
	}
	if d.Years != 0 || d.Months != 0 {
		return 0, fmt.Errorf("%.40q counts years or months, which have no fixed length: "+
			"write days (P30D), or minutes after a T (PT5M)", s)
	}
	if seconds := ((d.Weeks*7+d.Days)*24+d.Hours)*3600 + d.Minutes*60 + d.Seconds; seconds >= math.MaxInt64/1e9 {
		return 0, fmt.Errorf("%.40q is too long for a duration", s)
	}
	return d.ToTimeDuration(), nil
}

// String leaves out the zeros that Go prints: 2h, not 2h0m0s.
func (d Duration) String() string {
	s := strings.Replace(time.Duration(d).String(), "m0s", "m", 1)
	if strings.HasSuffix(s, "h0m") {
		s = s[:len(s)-2]
	}
	return s
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error { return d.Set(string(text)) }

// Set implements pflag.Value, so that a Duration can be a flag.
func (d *Duration) Set(s string) error {
	parsed, err := Parse(s)
	*d = Duration(parsed)
	return err
}

// Type names the flag's value in help.
func (*Duration) Type() string { return "duration" }
