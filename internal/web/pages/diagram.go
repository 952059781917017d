package pages

import (
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// A lane is a column of the diagram. The style sheet places a step by the names of its two lanes.
type lane string

const (
	initiatorLane lane = "initiator"
	responderLane lane = "responder"
	hubLane       lane = "hub"
)

// A step is an arrow of a sequence diagram, or a note if it stays in one lane.
type step struct {
	At       time.Time
	From, To lane
	// Who describes the arrow for screen readers.
	Who           string
	Label, Reason string
	// These are CSS classes. Kind is action, signal, sync or note. Colour is empty, success, failure or resend.
	Kind, Colour string
}

// diagram draws a conversation as the party self has recorded it.
func diagram(c *conversation.Conversation, self agreement.Party) []step {
	lanes := map[agreement.Party]lane{c.Initiator: initiatorLane, c.Responder: responderLane, "": hubLane}
	name := map[lane]string{initiatorLane: string(c.Initiator), responderLane: string(c.Responder), hubLane: "the hub"}
	opposite := map[lane]lane{initiatorLane: responderLane, responderLane: initiatorLane}
	var steps []step
	for _, e := range withCounterpartOutcome(c) {
		s := step{At: e.At, From: lanes[e.By], To: opposite[lanes[e.By]], Reason: e.Reason, Kind: "signal"}
		switch e.Type {
		case conversation.EventRequest, conversation.EventResponse:
			s.Kind, s.Label = "action", string(e.Type)
			if e.Attempt > 1 {
				s.Colour, s.Label = "resend", fmt.Sprintf("%s again, attempt %d", e.Type, e.Attempt)
			}
		case conversation.EventAck:
			s.Label = "Ack" + ofAttempt(e)
		case conversation.EventNAck:
			s.Colour, s.Label = "failure", "NAck"+ofAttempt(e)
		case conversation.EventDelay:
			s.Colour, s.Label = "resend", "delay"+ofAttempt(e)
		case conversation.EventRefuse:
			s.Colour, s.Label = "failure", "refusal"
		case conversation.EventReport:
			s.Kind, s.Colour, s.Label = "action", "failure", "invalid content, PIP 0A1"
		case conversation.EventOutcome:
			s.To, s.Kind, s.Colour, s.Label = hubLane, "sync", e.Value, fmt.Sprintf("%s outcome: %s", e.Sync, e.Value)
			if e.Sync == "" { // in mode none, the outcome is not sent to the hub
				s.To, s.Kind, s.Label = s.From, "note", "outcome: "+e.Value
			}
		case conversation.EventResult:
			s.To, s.Kind, s.Colour, s.Label = lanes[self], "sync", e.Value, fmt.Sprintf("%s result: %s", e.Sync, e.Value)
		case conversation.EventSkipped:
			s.To, s.Kind, s.Colour, s.Label = s.From, "note", "resend", e.Value+" has judged nothing"
		case conversation.EventWarning:
			s.To, s.Kind, s.Colour, s.Label = s.From, "note", "resend", "warning"
		default:
			s.To, s.Kind, s.Label = s.From, "note", decisionLabel(e.Value)
		}
		if e.Actor != "" {
			s.Label += ", by " + e.Actor
		}
		s.Who = name[s.From]
		if s.To != s.From {
			s.Who += " to " + name[s.To]
		}
		steps = append(steps, s)
	}
	return steps
}

// decisionLabel words a decision of the party's application, or of a person.
func decisionLabel(decision string) string {
	if decision == string(protocol.Parked) {
		return "needs an answer"
	}
	return decision
}

func ofAttempt(e conversation.Event) string {
	if e.Attempt > 1 {
		return fmt.Sprint(" of attempt ", e.Attempt)
	}
	return ""
}

// withCounterpartOutcome returns the timeline with the counterpart's outcome, which is known only from the final result.
func withCounterpartOutcome(c *conversation.Conversation) []conversation.Event {
	if c.Result == nil {
		return c.Timeline
	}
	o, counted := c.Result.Outcomes[c.With]
	final := conversation.Event{At: o.At, Type: conversation.EventOutcome, By: c.With, Value: string(o.Outcome), Reason: o.Reason}
	final.Sync = conversation.SyncApplication
	if c.Sync == conversation.Communication {
		final.Sync = conversation.SyncCommunication
	}
	at := slices.IndexFunc(c.Timeline, func(e conversation.Event) bool {
		return e.At.After(o.At) || e.Type == conversation.EventResult && e.Sync == final.Sync
	})
	if !counted || at < 0 {
		return c.Timeline
	}
	return slices.Insert(slices.Clone(c.Timeline), at, final)
}
