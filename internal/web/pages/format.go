package pages

import (
	"fmt"
	"html/template"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
)

var functions = template.FuncMap{
	"names":    func(parties []agreement.Party) string { return text.Join(parties, ", ") },
	"relative": func(t time.Time) string { return relative(time.Until(t)) },
	"number":   func(n int) string { return humanize.Comma(int64(n)) },
	"progress": progress,
	"clip":     Clip,
}

// Clip shortens a text to what fits in the cell of a table.
func Clip(s string) string { return text.Clip(s, 160) }

// relative words a duration from now. It is coarse, so that a page which is otherwise unchanged is seldom redrawn.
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

// progress says in a sentence where a conversation stands.
func progress(c *conversation.Conversation) string {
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
