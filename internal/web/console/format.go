package console

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/process"
)

var functions = template.FuncMap{
	"names":    names,
	"relative": func(t time.Time) string { return relative(time.Until(t)) },
	"number":   number,
	"kind":     kind,
	"sooner":   mayFailSooner,
	"explain":  explain,
	"standing": standing,
	"tone":     tone,
	"brief":    brief,
}

func brief(s string) string { return text.Clip(s, 160) }

func names(parties []agreement.Party) string { return text.Join(parties, ", ") }

// relative is coarse, so that a page which is otherwise unchanged is seldom redrawn.
func relative(d time.Duration) string {
	var span string
	switch size := d.Abs(); {
	case size < time.Minute && d <= 0:
		return "just now"
	case size < time.Minute:
		span = fmt.Sprintf("%d s", size/time.Second)
	case size < 2*time.Hour:
		span = fmt.Sprintf("%d min", size/time.Minute)
	case size < 48*time.Hour:
		span = fmt.Sprintf("%d h", size.Round(time.Hour)/time.Hour)
	default:
		span = fmt.Sprintf("%d days", size/(24*time.Hour))
	}
	if d < 0 {
		return span + " ago"
	}
	return "in " + span
}

func number(n int) string {
	s := strconv.Itoa(n)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// kind says what sets an agreement apart from others with its id, which is its scope.
func kind(s agreement.Status) string {
	if ref, _, sync, ok := protocol.ParseScope(s.Terms); ok {
		return fmt.Sprintf("PIP %s, %s sync", ref.PIP, sync)
	}
	return s.Scope
}

// mayFailSooner reports whether an agreement is the open sync of a conversation. Its deadline then includes a margin,
// and the managers enforce the conversation's own time limits earlier.
func mayFailSooner(s agreement.Status) bool {
	_, _, _, isSync := protocol.ParseScope(s.Terms)
	return isSync && s.State == agreement.StateOpen
}

// explain says in a sentence where an agreement stands.
func explain(s agreement.Status) string {
	switch _, mode, sync, ofConversation := protocol.ParseScope(s.Terms); {
	case s.State == agreement.StateOpen:
		return "Waiting for " + names(s.Missing)
	case s.Reason == agreement.Timeout:
		return "No outcome from " + names(s.Missing) + " by the deadline"
	case s.Reason == agreement.DigestMismatch:
		return "The parties said success about different content: their digests differ"
	case s.Reason == agreement.Refused && ofConversation:
		return protocol.Account(s)
	case s.Reason == agreement.Refused:
		var refusals []string
		for _, party := range s.Parties {
			if o := s.Outcomes[party]; o.Outcome == agreement.Failure {
				refusals = append(refusals, strings.TrimSuffix(fmt.Sprintf("%s: %s", party, o.Reason), ": "))
			}
		}
		return "Refused by " + strings.Join(refusals, "; by ")
	case mode == protocol.Full && sync == protocol.Communication && ofConversation:
		return "The messages arrived in time. The application sync has the last word"
	case s.Rule != agreement.All:
		return fmt.Sprintf("Agreed under the rule %s", s.Rule)
	}
	return "Every party said success in time"
}

// standing is explain for a conversation.
func standing(c *conversation.Conversation) string {
	switch {
	case c.State == agreement.StateOpen:
		return "Waiting for " + c.Awaiting
	case c.State == agreement.StateFailure:
		return c.Reason
	case c.Reported != "":
		return "Agreed, and then reported as invalid with PIP 0A1: " + c.Reported
	case c.Sync == conversation.None:
		return "Our own view only: without sync, " + string(c.With) + " may see it otherwise"
	}
	return "Agreed with " + string(c.With)
}

// tone is the class that colours the state of an instance or a task.
func tone(s process.State) string {
	switch s {
	case process.Done, process.Committed:
		return "success"
	case process.Executing, process.Prepared:
		return "open"
	case process.Initial:
		return "idle"
	}
	return "failure"
}
