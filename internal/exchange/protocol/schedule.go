package protocol

import (
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// Work is the application code that a conversation waits for.
type Work string

// The sorts of work. Their answers are the commands BaseVerdict, ContentVerdict and EndTaken.
const (
	WorkBaseValidation    Work = "check"
	WorkContentValidation Work = "handle"
	WorkEnd               Work = "end"
)

// Kind is the runner's kind for this work and a PIP. Without a code, it is the prefix for every PIP.
func (w Work) Kind(code pip.Code) string {
	if code == "" {
		return string(w) + "/"
	}
	return string(w) + "/" + string(code) + "/"
}

// Is reports whether a runner's kind is this work, for any PIP.
func (w Work) Is(kind string) bool {
	work, _, _ := strings.Cut(kind, "/")
	return Work(work) == w
}

// Work returns what the conversation waits for at this party, or "".
func (c *Conversation) Work() Work {
	switch {
	case c.checking():
		return WorkBaseValidation
	case c.Deciding() && c.In.Decision != Parked:
		return WorkContentValidation
	case c.End != "" && !c.Deciding() && !c.EndTaken:
		return WorkEnd
	}
	return ""
}

func (c *Conversation) entryWork() machine.Work {
	if work := c.Work(); work != "" {
		return machine.Work{Kind: work.Kind(c.PIP), ID: fmt.Sprint(len(c.In.Replaced))}
	}
	return machine.Work{}
}

// A timer is one of the deadlines that a conversation can have.
type timer int

const (
	noTimer timer = iota
	signalTimer
	performTimer
	correctionTimer
	validationTimer
	resultTimer
)

// nextTimer returns the earliest timer. The time to perform is suspended while a response that was stored in time awaits
// base validation, because reading late must decide nothing.
func (c *Conversation) nextTimer() (first timer, due codec.Time) {
	consider := func(t timer, at codec.Time, runs bool) {
		if runs && at != 0 && (due == 0 || at < due) {
			first, due = t, at
		}
	}
	switch {
	case c.End != "":
		consider(validationTimer, c.In.Due, c.Deciding())
	case c.exchanging():
		consider(performTimer, c.PerformBy, c.Initiates() && !c.checking())
		consider(performTimer, c.PerformBy, !c.Initiates() && c.Out.Attempt == 0)
		consider(signalTimer, c.Out.Due, c.Out.Signal != Ack)
		consider(correctionTimer, c.In.Due, c.In.Signal == NAck && !c.Terms.TwoAction())
	case c.Deciding():
		consider(validationTimer, c.In.Due, true)
	default:
		consider(resultTimer, c.RepeatAt, true)
	}
	return first, due
}
