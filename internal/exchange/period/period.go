// Package period selects conversations and results by a range of days.
package period

import (
	"fmt"
	"strings"
	"time"

	"github.com/synservice/synservice/conversation"
)

// A Period is a range of days in UTC, as in 2026-01-31. Both ends count, and an empty one is open.
type Period struct {
	Since, Until string
	// OfDocument selects by the date that a document states, where it has one.
	OfDocument bool
}

// Parse reads the ends of a period, each a day or a month, and what they are dates of.
func Parse(since, until, of string) (p Period, err error) {
	if p.Since, _, err = days(since); err != nil {
		return p, err
	}
	if _, p.Until, err = days(until); err != nil {
		return p, err
	}
	of = strings.ToLower(strings.TrimSpace(of))
	p.OfDocument = of == "document"
	switch {
	case of != "" && of != "result" && !p.OfDocument:
		return p, fmt.Errorf("a date is that of the result or of the document, not of %.40q", of)
	case p.Until != "" && p.Since > p.Until:
		return p, fmt.Errorf("the period ends on %s, before it begins on %s", p.Until, p.Since)
	}
	return p, nil
}

func days(written string) (first, last string, _ error) {
	written = strings.TrimSpace(written)
	if _, err := time.Parse(time.DateOnly, written); err == nil || written == "" {
		return written, written, nil
	}
	month, err := time.Parse("2006-01", written)
	if err != nil {
		return "", "", fmt.Errorf("%.40q is neither a day nor a month: write it as 2026-01-31 or 2026-01", written)
	}
	return month.Format(time.DateOnly), month.AddDate(0, 1, -1).Format(time.DateOnly), nil
}

// Bounded reports whether the period leaves anything out.
func (p Period) Bounded() bool { return p.Since+p.Until != "" }

func (p Period) hasDay(day string) bool { return day >= p.Since && (p.Until == "" || day <= p.Until) }

// HasTime reports whether an instant is in the period.
func (p Period) HasTime(t time.Time) bool { return p.hasDay(t.UTC().Format(time.DateOnly)) }

// Has reports whether a conversation is in the period. One without a result counts by its beginning.
func (p Period) Has(c *conversation.Conversation) bool {
	switch {
	case p.OfDocument && c.Date != "":
		return p.hasDay(c.Date)
	case c.Result != nil:
		return p.HasTime(c.Result.DecidedAt)
	}
	return p.HasTime(c.Began)
}
