package protocol

import (
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// A Task is application code that a conversation waits for.
type Task string

// The tasks.
const (
	TaskCheck  Task = "check"
	TaskHandle Task = "handle"
	TaskEnd    Task = "end"
)

// Kind is the kind of work for a task. Without a code, it is the prefix for every PIP.
func (t Task) Kind(code pip.Code) string {
	if code == "" {
		return string(t) + "/"
	}
	return string(t) + "/" + string(code) + "/"
}

// Task returns what the conversation waits for at this party, or "".
func (c *Conversation) Task() Task {
	switch {
	case c.checking():
		return TaskCheck
	case c.Deciding() && c.In.Decision != Parked:
		return TaskHandle
	case c.End != "" && !c.Deciding() && !c.Handed:
		return TaskEnd
	}
	return ""
}

func (c *Conversation) work() machine.Work {
	task := c.Task()
	if task == "" {
		return machine.Work{}
	}
	return machine.Work{Kind: task.Kind(c.PIP), ID: fmt.Sprint(len(c.In.Replaced))}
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

// next returns the first deadline. None runs against an action that came in time and is not yet checked:
// reading late decides nothing.
func (c *Conversation) next() (first timer, due codec.Time) {
	consider := func(t timer, at codec.Time, runs bool) {
		if runs && at != 0 && (due == 0 || at < due) {
			first, due = t, at
		}
	}
	switch {
	case c.End != "":
		consider(validationTimer, c.In.Due, c.Deciding())
	case c.talking():
		consider(performTimer, c.PerformBy, c.Initiates() && !c.checking() || !c.Initiates() && c.Out.Attempt == 0)
		consider(signalTimer, c.Out.Due, c.Out.Signal != Ack)
		consider(correctionTimer, c.In.Due, c.In.Signal == NAck && !c.Terms.TwoAction())
	case c.Deciding():
		consider(validationTimer, c.In.Due, true)
	default:
		consider(resultTimer, c.RemindAt, true)
	}
	return first, due
}

// Awaiting says what the conversation waits for, in words, and until when. A zero time means without a limit.
func (c *Conversation) Awaiting() (what string, until time.Time) {
	due := c.limit()
	own, theirs := c.actions()
	switch {
	case c.checking():
		what = fmt.Sprintf("a manager of %s to check the %s", c.Self, theirs)
	case c.Deciding() && c.ReceivesLast():
		what = fmt.Sprintf("the handler of %s to validate the %s", c.Self, theirs)
	case c.Deciding():
		what = fmt.Sprintf("%s to respond", c.Self)
	case c.End != "":
	case !c.talking():
		sync := Application
		if c.Communication.Result == "" {
			sync = Communication
		}
		what = fmt.Sprintf("the %s result", sync)
	case c.In.Signal == NAck:
		what = fmt.Sprintf("%s to correct the %s", c.Other(), theirs)
	case c.Out.Signal == Ack:
		what = fmt.Sprintf("%s to respond", c.Other())
	case c.AwaitsCorrection():
		what = fmt.Sprintf("%s to correct the %s", c.Self, own)
		due = earliest(due, c.Out.Due)
	case !c.Out.Stored:
		what = fmt.Sprintf("attempt %d of the %s to reach the mailbox of %s", c.Out.Attempt, own, c.Other())
	default:
		what = fmt.Sprintf("%s to acknowledge attempt %d of the %s", c.Other(), c.Out.Attempt, own)
		due = earliest(due, c.Out.Due)
	}
	return what, due.Time()
}

// AwaitsCorrection reports whether a NAck stands, and the resend is held back for a corrected document.
func (c *Conversation) AwaitsCorrection() bool {
	return c.talking() && c.Out.Signal == NAck && c.Out.NAcked == c.Out.Attempt
}

// LastWord is this party's outcome in the final agreement, or "" while the end still needs its manager.
func (c *Conversation) LastWord() agreement.Verdict {
	if c.Terms.Mode == None {
		return c.End
	}
	return c.vote(c.Terms.Mode.Final()).Outcome
}
