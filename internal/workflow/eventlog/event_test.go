package eventlog

import (
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
)

func TestTheLimitsOfAnEvent(t *testing.T) {
	text := func(bytes int) jsondata.Value { return jsondata.Value(`"` + strings.Repeat("x", bytes-2) + `"`) }
	for name, c := range map[string]struct {
		event Event
		valid bool
	}{
		"the most data":     {Event{Data: text(maxData)}, true},
		"too much data":     {Event{Data: text(maxData + 1)}, false},
		"the longest keep":  {Event{Keep: duration.Duration(plan.MaxWait)}, true},
		"too long a keep":   {Event{Keep: duration.Duration(plan.MaxWait) + 1}, false},
		"a keep below zero": {Event{Keep: -1}, false},
		"too long a source": {Event{Source: strings.Repeat("x", 256)}, false},
	} {
		c.event.Type, c.event.Key = "paid", "1"
		if err := c.event.Check(); (err == nil) != c.valid {
			t.Errorf("%s: %v", name, err)
		}
	}
}
