package console

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/service"
)

// A query is a search form as it was filled in.
type query struct {
	ID, Party, State, From, Before string
	// Problem says what is wrong with it.
	Problem string

	filter service.Filter
	cursor string
	url    url.URL
}

func readQuery(r *http.Request) query {
	values := r.URL.Query()
	get := func(name string) string { return strings.TrimSpace(values.Get(name)) }
	q := query{ID: get("id"), Party: get("party"), State: get("state"), From: get("from"), Before: get("before"), cursor: get("page"), url: *r.URL}
	if err := q.parse(); err != nil {
		q.Problem = err.Error()
	}
	return q
}

func (q *query) parse() (err error) {
	if q.ID != "" {
		id, err := agreement.ParseID(q.ID)
		if err != nil {
			return err
		}
		q.ID = id
	}
	if q.Party != "" {
		if q.filter.Party, err = agreement.ParseParty(q.Party); err != nil {
			return err
		}
	}
	switch q.filter.State = agreement.State(q.State); q.filter.State {
	case "", agreement.StateOpen, agreement.StateSuccess, agreement.StateFailure:
	default:
		return fmt.Errorf("unknown state %.40q: use open, success or failure", q.State)
	}
	if q.filter.From, err = parseTime(q.From); err == nil {
		q.filter.Before, err = parseTime(q.Before)
	}
	return err
}

func parseTime(s string) (time.Time, error) {
	if s == "" {
		return time.Time{}, nil
	}
	for _, format := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05", time.DateOnly, time.RFC3339} {
		// Deadlines are kept in nanoseconds, which reach only so far.
		if t, err := time.Parse(format, s); err == nil && t.Year() >= 1970 && t.Year() <= 2200 {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time from 1970 to 2200: write it as 2026-03-02T09:00", s)
}

// ByPart reports whether nothing has the whole id, so that the rows are those which contain it.
func (q query) ByPart() bool { return q.filter.Part != "" }

// Open and ended work have no common order. A search for both shows the start of the open work above its first page.
func (q query) openLimit() int {
	switch {
	case q.filter.State == agreement.StateOpen:
		return pageSize
	case q.filter.State == "" && q.cursor == "":
		return briefSize
	}
	return 0
}

// next returns the address of a further page of this search, or "" if there is no cursor.
func (q query) next(state agreement.State, cursor string) string {
	if cursor == "" {
		return ""
	}
	values := q.url.Query()
	values.Set("state", string(state))
	values.Set("page", cursor)
	return q.url.Path + "?" + values.Encode()
}

// A table is a page of rows, and the address of the next.
type table[T any] struct {
	Rows []T
	Next string
}

// Shown reports whether there is anything to see or to follow.
func (t table[T]) Shown() bool { return len(t.Rows) > 0 || t.Next != "" }
