package protocol

import (
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
)

// This file computes the deadlines that people are shown. They differ from this party's timers, in schedule.go: the other
// party and the hub enforce most limits, and this party's timers fire a margin later.

// Deadline is the earliest moment at which a time limit can end the conversation, or zero if none can. The mailbox has
// been read up to the time read. A response or a result that is stored after that starts a clock too.
func (c *Conversation) Deadline(read time.Time) time.Time {
	deadline := c.limit()
	awaitsResponse := c.exchanging() && c.Initiates() && c.Terms.TwoAction() && c.In.Digest == "" && c.Out.Signal != NAck
	awaitsFirstSync := c.End == "" && c.Terms.Mode == Full && c.Communication.Outcome != "" && c.Communication.Result == ""
	switch {
	case awaitsResponse:
		deadline = earliest(deadline, codec.At(read).Add(c.attemptsFrom(1)))
	case awaitsFirstSync && c.ReceivesLast():
		deadline = earliest(deadline, codec.At(read).Add(time.Duration(c.Terms.TimeToValidate)))
	}
	return deadline.Time()
}

// limit is the earliest deadline of the clocks that are already running.
func (c *Conversation) limit() codec.Time {
	switch {
	case c.exchanging():
		return earliest(c.performLimit(), c.sendingLimit(), c.receivingLimit())
	case c.End == "" && c.Deciding():
		return earliest(c.In.Due, c.syncLimit())
	case c.End == "":
		return c.syncLimit()
	case c.Deciding():
		return c.In.Due
	}
	return 0
}

// performLimit is when the initiator stops waiting for a valid response.
func (c *Conversation) performLimit() codec.Time {
	switch {
	case !c.Terms.TwoAction(), c.Initiates() && c.checking():
		return 0
	case c.Initiates() && c.PerformBy != 0:
		return c.PerformBy
	case !c.Initiates() && c.Out.Signal != NAck && (c.Out.Stored || c.Out.Attempt > 1): // the response has been delivered
		return 0
	}
	// The clock starts when the first attempt is stored, and a responder may have missed the first few.
	first := c.Events[0]
	missed := min(max(first.Attempt-1, 0), c.Terms.Retries)
	return first.At.Add(time.Duration(c.Terms.TimeToPerform) - time.Duration(missed)*time.Duration(c.Terms.TimeToAck))
}

// sendingLimit is when this party runs out of attempts for its action.
func (c *Conversation) sendingLimit() codec.Time {
	switch {
	case c.Out.Attempt == 0 || c.Out.Signal == Ack:
		return 0
	case c.AwaitsCorrection() && c.Out.Final:
		return c.Out.Due
	case c.AwaitsCorrection(): // the last attempt is rejected at once
		return c.Out.Due.Add(c.attemptsFrom(c.Out.Attempt + 2))
	case c.Out.Stored:
		return c.Out.Due.Add(c.attemptsFrom(c.Out.Attempt + 1))
	}
	return c.Out.Due.Add(c.attemptsFrom(c.Out.Attempt) - c.Terms.Timeout(Communication))
}

// receivingLimit is when the other party runs out of attempts for an action that this one has not acknowledged.
func (c *Conversation) receivingLimit() codec.Time {
	if c.In.Digest == "" || c.In.Signal == Ack {
		return 0
	}
	if c.In.Signal == NAck {
		return c.In.Due.Add(c.attemptsFrom(c.In.Attempt+1) - c.Terms.Timeout(Communication))
	}
	var limit codec.Time
	for _, e := range c.Events {
		if e.Type == c.theirAction() && e.Attempt >= c.In.Attempt {
			limit = earliest(limit, e.At.Add(c.attemptsFrom(e.Attempt)))
		}
	}
	return limit
}

// syncLimit is when the first sync without a result fails. A repeated outcome moves no deadline.
func (c *Conversation) syncLimit() (limit codec.Time) {
	if c.SyncedAt != 0 && c.ReceivesLast() { // the sender submitted its application outcome then
		limit = c.SyncedAt.Add(c.Terms.Timeout(Application))
	}
	for _, e := range c.Events {
		if e.Type != EventOutcome || c.syncState(e.Sync).Result != "" {
			continue
		}
		timeout := c.Terms.Timeout(e.Sync)
		if e.Sync == Application && !c.ReceivesLast() { // the receiver gives up before the hub does
			timeout = time.Duration(c.Terms.TimeToValidate)
		}
		limit = earliest(limit, e.At.Add(timeout))
	}
	return limit
}

// attemptsFrom is how long a sender waits for the Acks of an attempt and of all later ones.
func (c *Conversation) attemptsFrom(attempt int) time.Duration {
	return time.Duration(max(c.Terms.Retries+2-attempt, 0)) * time.Duration(c.Terms.TimeToAck)
}

// earliest ignores zero, which means no limit.
func earliest(times ...codec.Time) (first codec.Time) {
	for _, t := range times {
		if t != 0 && (first == 0 || t < first) {
			first = t
		}
	}
	return first
}

// Turn returns the party that the conversation waits for. It is empty while it waits for a result.
func (c *Conversation) Turn() agreement.Party {
	switch {
	case c.checking() || c.Deciding() || c.AwaitsCorrection():
		return c.Self
	case c.exchanging() || c.End == "" && c.Communication.Result == agreement.Success && !c.ReceivesLast():
		return c.Other()
	}
	return ""
}

// Awaiting says what the conversation waits for, in words, and until when. A zero time means without a limit.
func (c *Conversation) Awaiting() (what string, until time.Time) {
	due := c.limit()
	own, theirs := c.ownAction(), c.theirAction()
	switch {
	case c.checking():
		what = fmt.Sprintf("a manager of %s to check the %s", c.Self, theirs)
	case c.Deciding() && c.ReceivesLast() && c.In.Decision == Parked:
		what = fmt.Sprintf("%s to accept or reject the %s", c.Self, theirs)
	case c.Deciding() && c.ReceivesLast():
		what = fmt.Sprintf("the handler of %s to validate the %s", c.Self, theirs)
	case c.Deciding():
		what = fmt.Sprintf("%s to respond", c.Self)
	case c.End != "":
	case !c.exchanging():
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
