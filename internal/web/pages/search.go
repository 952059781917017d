package pages

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
)

// The number of rows in a list: about one screen, or a few where it shares its page with other lists.
const LongList, ShortList = 25, 5

// A Search is a search form as it was filled in. S is the type of the states that it offers.
type Search[S ~string] struct {
	ID, Party string
	With      agreement.Party // Party in its canonical form
	State     S
	States    []S
	Cursor    string // empty on the first page
	// Error says what is wrong with the form. Nothing is searched then.
	Error error
	// ByPart means that nothing has the whole id, so that the rows are those whose id contains it.
	ByPart bool

	url *url.URL
}

// ReadSearch reads the fields that the search forms share. An empty field selects everything.
func ReadSearch[S ~string](r *http.Request, states ...S) Search[S] {
	s := Search[S]{States: states, url: r.URL}
	s.ID, s.Party, s.State, s.Cursor = s.Field("id"), s.Field("party"), S(s.Field("state")), s.Field("page")
	s.Error = s.parse()
	return s
}

// Field returns one field of the form.
func (s Search[S]) Field(name string) string { return strings.TrimSpace(s.url.Query().Get(name)) }

func (s *Search[S]) parse() (err error) {
	if s.ID != "" {
		id, err := agreement.ParseID(s.ID)
		if err != nil {
			return err
		}
		s.ID = id
	}
	if s.Party != "" {
		s.With, err = agreement.ParseParty(s.Party)
	}
	if last := len(s.States) - 1; err == nil && s.State != "" && !slices.Contains(s.States, s.State) {
		return fmt.Errorf("unknown state %.40q: use %s or %s", s.State, text.Join(s.States[:last], ", "), s.States[last])
	}
	return err
}

// Contains reports whether an id contains a part, in any letter case.
func Contains(id, part string) bool {
	return part == "" || strings.Contains(strings.ToLower(id), strings.ToLower(part))
}

// Limit returns how many rows to show of a state that has not ended. Such rows have no common order with the ended ones,
// so a search for any state shows only the first few of them, above its first page.
func (s Search[S]) Limit(state S) int {
	switch {
	case s.State == state:
		return LongList
	case s.State == "" && s.Cursor == "":
		return ShortList
	}
	return 0
}

// Next returns the address of a further page of this search, or "" if the cursor is empty.
func (s Search[S]) Next(state S, cursor string) string {
	if cursor == "" {
		return ""
	}
	values := s.url.Query()
	values.Set("state", string(state))
	values.Set("page", cursor)
	return s.url.Path + "?" + values.Encode()
}

// A Table is one page of rows, and the address of the next page.
type Table[T any] struct {
	Rows []T
	Next string
}

// Shown reports whether there are rows to see, or a next page to follow.
func (t Table[T]) Shown() bool { return len(t.Rows) > 0 || t.Next != "" }
