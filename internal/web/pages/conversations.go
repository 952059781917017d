package pages

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/pip"
)

// maxScan bounds the ended conversations that one page looks at. The next page goes on from there.
const maxScan = 1000

// A Party is what the pages for conversations read. I is an instance of a process, which this package does not know.
type Party[I any] struct {
	Name   agreement.Party
	Ledger *conversation.Ledger
	// Instances, unless nil, finds those with an id, or with byPart the first few whose id contains it.
	// The site must then define the template "instances".
	Instances func(id string, byPart bool) (Table[I], error)
}

// Register adds the party's console at /, and returns it for further pages. Unless token is empty, visitors log in with it.
func (p Party[I]) Register(mux *http.ServeMux, token string) *Site[Party[I]] {
	s := &Site[Party[I]]{Name: string(p.Name), SearchPath: "/", Templates: files}
	s.Links = func() []Link { return []Link{{"/", "Conversations"}} }
	s.Authenticate = func(offered string) (agreement.Party, Party[I], error) {
		if token == "" {
			return "", p, nil
		} else if web.SameSecret(offered, token) {
			return p.Name, p, nil
		}
		return "", Party[I]{}, ErrUnknownToken
	}
	s.Register(mux)
	Handle(s, "/{$}?id&party&state&page", "conversations", Party[I].search)
	Handle(s, "/conversation?id&pip&initiator&responder", "conversation", Party[I].read)
	return s
}

type conversationSearch[I any] struct {
	Search[agreement.State]
	Open, Ended Table[*conversation.Conversation]
	Instances   Table[I]
}

func (s *conversationSearch[I]) matches(c *conversation.Conversation) bool {
	return Contains(c.ID, s.ID) && (s.State == "" || s.State == c.State) && (s.With == "" || s.With == c.With)
}

func (p Party[I]) search(r *http.Request) (_ string, s conversationSearch[I], err error) {
	const title = "Conversations"
	s.Search = ReadSearch(r, agreement.StateOpen, agreement.StateSuccess, agreement.StateFailure)
	if s.Error != nil {
		return title, s, nil
	}
	if s.ID != "" {
		// Only a search by id alone also finds instances, since the other fields describe conversations.
		withInstances := p.Instances != nil && s.Party == "" && s.State == "" && s.Cursor == ""
		if withInstances {
			s.Instances, err = p.Instances(s.ID, false)
		}
		found, findErr := s.find(p.Ledger)
		if err := errors.Join(err, findErr); err != nil || found || s.Instances.Shown() {
			return title, s, err
		}
		s.ByPart = true
		if withInstances {
			s.Instances, err = p.Instances(s.ID, true)
		}
	}
	err = errors.Join(err, s.listOpen(p.Ledger), s.listEnded(p.Ledger))
	return title, s, err
}

// find lists the conversations that have the whole id, and reports whether there is any, even if it does not match.
func (s *conversationSearch[I]) find(ledger *conversation.Ledger) (bool, error) {
	found, err := ledger.Find(s.ID)
	for _, c := range found {
		switch {
		case !s.matches(c):
		case c.State == agreement.StateOpen:
			s.Open.Rows = append(s.Open.Rows, c)
		default:
			s.Ended.Rows = append(s.Ended.Rows, c)
		}
	}
	return len(found) > 0, err
}

func (s *conversationSearch[I]) listOpen(ledger *conversation.Ledger) error {
	limit, seen := s.Limit(agreement.StateOpen), 0
	if limit == 0 {
		return nil
	}
	skip, _ := strconv.Atoi(s.Cursor)
	for c, err := range ledger.Open() {
		if err != nil {
			return err
		}
		seen++
		if seen <= skip || !s.matches(c) {
			continue
		}
		if len(s.Open.Rows) == limit {
			s.Open.Next = s.Next(agreement.StateOpen, fmt.Sprint(seen-1))
			break
		}
		s.Open.Rows = append(s.Open.Rows, c)
	}
	return nil
}

func (s *conversationSearch[I]) listEnded(ledger *conversation.Ledger) error {
	if s.State == agreement.StateOpen {
		return nil
	}
	before, _ := strconv.ParseUint(s.Cursor, 10, 64)
	scanned := 0
	for item, err := range ledger.EndedBefore(conversation.Position(before)) {
		if err != nil {
			return err
		}
		matches := s.matches(item.Conversation)
		scanned++
		if scanned > maxScan || matches && len(s.Ended.Rows) == LongList {
			s.Ended.Next = s.Next(s.State, fmt.Sprint(item.Position+1))
			break
		} else if matches {
			s.Ended.Rows = append(s.Ended.Rows, item.Conversation)
		}
	}
	return nil
}

type conversationPage[I any] struct {
	*conversation.Conversation
	Steps     []step
	Instances Table[I]
}

func (p Party[I]) read(r *http.Request) (_ string, page conversationPage[I], _ error) {
	const unknown NotFound = "There is no such conversation."
	want := conversation.Ref{
		ID: r.FormValue("id"), PIP: pip.Code(r.FormValue("pip")),
		Initiator: agreement.Party(r.FormValue("initiator")), Responder: agreement.Party(r.FormValue("responder")),
	}
	if _, err := agreement.ParseID(want.ID); err != nil {
		return "", page, unknown
	}
	found, err := p.Ledger.Find(want.ID)
	i := slices.IndexFunc(found, func(c *conversation.Conversation) bool { return c.Ref == want })
	if err != nil || i < 0 {
		return "", page, cmp.Or[error](err, unknown)
	}
	page.Conversation, page.Steps = found[i], diagram(found[i], p.Name)
	if p.Instances != nil {
		page.Instances, err = p.Instances(want.ID, false)
	}
	return want.ID, page, err
}
