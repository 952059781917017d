package rpc

import (
	"time"

	"github.com/synservice/synservice/internal/base/duration"
)

// A Duration is written in Go's form (90s), and read in that or ISO 8601's (PT2H).
type Duration = duration.Duration

// ParseDuration reads either form.
func ParseDuration(s string) (time.Duration, error) { return duration.Parse(s) }
