package protocol

import (
	"time"

	"github.com/synservice/synservice/internal/queue/codec"
)

// This file computes the deadlines that people are shown. They are not this party's timers: the other party and the hub
// enforce most limits, and this party's timers only follow them, after a margin.

// Deadline is the earliest moment at which a time limit can end the conversation, or zero if none can.
// read is the time up to which the mailbox has been read: an action that arrives after it starts a clock too.
func (c *Conversation) Deadline(read time.Time) time.Time {
	deadline := c.limit()
	switch {
	case c.talking() && c.Initiates() && c.Terms.TwoAction() && c.In.Digest == "" && c.Out.Signal != NAck:
		deadline = earliest(deadline, codec.At(read).Add(c.attemptsFrom(1)))
	case c.End == "" && c.Terms.Mode == Full && c.ReceivesLast() && c.Communication.Outcome != "" && c.Communication.Result == "":
		deadline = earliest(deadline, codec.At(read).Add(time.Duration(c.Terms.TimeToValidate)))
	}
	return deadline.Time()
}

// limit is the earliest end of the clocks that run already.
func (c *Conversation) limit() codec.Time {
	switch {
	case c.talking():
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
	case !c.Terms.TwoAction():
		return 0
	case c.Initiates() && c.checking():
		return 0
	case c.Initiates() && c.PerformBy != 0:
		return c.PerformBy
	case !c.Initiates() && c.Out.Signal != NAck && (c.Out.Stored || c.Out.Attempt > 1):
		return 0
	}
	// The clock starts when the first attempt is stored, and a responder may have missed some.
	first := c.Events[0]
	missed := min(max(first.Attempt-1, 0), c.Terms.Retries)
	return first.At.Add(time.Duration(c.Terms.TimeToPerform) - time.Duration(missed)*time.Duration(c.Terms.TimeToAck))
}

// sendingLimit is when this party has no attempt left for its action.
func (c *Conversation) sendingLimit() codec.Time {
	switch {
	case c.Out.Attempt == 0 || c.Out.Signal == Ack:
		return 0
	case c.AwaitsCorrection(): // the last attempt is rejected at once
		return c.Out.Due.Add(c.attemptsFrom(c.Out.Attempt + 2))
	case c.Out.Stored:
		return c.Out.Due.Add(c.attemptsFrom(c.Out.Attempt + 1))
	}
	return c.Out.Due.Add(c.attemptsFrom(c.Out.Attempt) - c.Terms.Timeout(Communication))
}

// receivingLimit is when the other party has no attempt left for an action that this one has not acknowledged.
func (c *Conversation) receivingLimit() codec.Time {
	if c.In.Digest == "" || c.In.Signal == Ack {
		return 0
	}
	if c.In.Signal == NAck {
		return c.In.Due.Add(c.attemptsFrom(c.In.Attempt+1) - c.Terms.Timeout(Communication))
	}
	_, theirs := c.actions()
	var limit codec.Time
	for _, e := range c.Events {
		if e.Type == theirs && e.Attempt >= c.In.Attempt {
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
		if e.Type != EventOutcome || c.vote(e.Sync).Result != "" {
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

// attemptsFrom is how long a sender waits for an attempt and for all later ones.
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
