package console

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/pip"
	"github.com/synservice/synservice/process"
)

// maxScan bounds the ended conversations that one page looks at. The next page goes on from there.
const maxScan = 1000

// Partner adds a party's console at /. Unless token is empty, visitors must log in with it.
// engine is nil for a party that runs only a manager.
func Partner(mux *http.ServeMux, party agreement.Party, ledger *conversation.Ledger, engine *host.Host, token string) {
	s := &site{
		Name: string(party), Search: "/", Links: []link{{"/", "Conversations"}},
		authenticate: func(offered string) (*trust.Member, error) {
			if token == "" {
				return nil, nil
			}
			if subtle.ConstantTimeCompare([]byte(offered), []byte(token)) != 1 {
				return nil, service.ErrUnknownToken
			}
			return &trust.Member{Name: party, Kind: trust.Party}, nil
		},
	}
	s.register(mux)
	p := partner{party: party, ledger: ledger}
	if engine != nil {
		p.processes = &browser{engine}
		s.moreLinks = p.processLinks
		handle(mux, s, "/processes?id&process&state&page", newLayout[instanceSearch]("instances"), p.searchInstances)
		handle(mux, s, "/process?id&process&from&part", newLayout[instancePage]("instance"), p.readInstance)
	}
	handle(mux, s, "/{$}?id&party&state&page", newLayout[conversationSearch]("conversations"), p.search)
	handle(mux, s, "/conversation?id&pip&initiator&responder", newLayout[conversationPage]("conversation"), p.read)
}

type partner struct {
	party     agreement.Party
	ledger    *conversation.Ledger
	processes *browser // may be nil
}

type conversationSearch struct {
	query
	Open, Ended table[*conversation.Conversation]
	// Instances are found only by an id.
	Instances table[*process.Instance]
}

func (s *conversationSearch) matches(c *conversation.Conversation) bool {
	return s.filter.MatchesID(c.ID) && (s.filter.State == "" || s.filter.State == c.State) && (s.filter.Party == "" || s.filter.Party == c.With)
}

func (p partner) search(r *http.Request, _ *trust.Member) (_ string, s conversationSearch, err error) {
	const title = "Conversations"
	s.query = readQuery(r)
	if s.Problem != "" {
		return title, s, nil
	}
	if s.ID != "" {
		// The other fields describe conversations.
		both := s.Party == "" && s.State == "" && s.cursor == ""
		if both {
			if s.Instances.Rows, err = p.instancesWith(s.ID); err != nil {
				return title, s, err
			}
		}
		if found, err := s.find(p.ledger); found || err != nil || s.Instances.Shown() {
			return title, s, err
		}
		s.filter.Part = s.ID
		if both {
			s.Instances, err = p.instancesContaining(s.ID)
		}
	}
	err = errors.Join(err, s.listOpen(p.ledger), s.listEnded(p.ledger))
	return title, s, err
}

// find reports whether a conversation has the whole id.
func (s *conversationSearch) find(ledger *conversation.Ledger) (bool, error) {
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

func (s *conversationSearch) listOpen(ledger *conversation.Ledger) error {
	limit := s.openLimit()
	if limit == 0 {
		return nil
	}
	skip, _ := strconv.Atoi(s.cursor)
	seen := 0
	for c, err := range ledger.Open() {
		if err != nil {
			return err
		}
		seen++
		if seen <= skip || !s.matches(c) {
			continue
		}
		if len(s.Open.Rows) == limit {
			s.Open.Next = s.next(agreement.StateOpen, fmt.Sprint(seen-1))
			break
		}
		s.Open.Rows = append(s.Open.Rows, c)
	}
	return nil
}

func (s *conversationSearch) listEnded(ledger *conversation.Ledger) error {
	if s.filter.State == agreement.StateOpen {
		return nil
	}
	before, _ := strconv.ParseUint(s.cursor, 10, 64)
	scanned := 0
	for item, err := range ledger.EndedBefore(conversation.Position(before)) {
		if err != nil {
			return err
		}
		matches := s.matches(item.Conversation)
		scanned++
		if scanned > maxScan || matches && len(s.Ended.Rows) == pageSize {
			s.Ended.Next = s.next(s.filter.State, fmt.Sprint(item.Position+1))
			break
		} else if matches {
			s.Ended.Rows = append(s.Ended.Rows, item.Conversation)
		}
	}
	return nil
}

type conversationPage struct {
	*conversation.Conversation
	Steps     []step
	Instances table[*process.Instance]
}

func (p partner) read(r *http.Request, _ *trust.Member) (string, conversationPage, error) {
	want := conversation.Ref{
		ID: r.FormValue("id"), PIP: pip.Code(r.FormValue("pip")),
		Initiator: agreement.Party(r.FormValue("initiator")), Responder: agreement.Party(r.FormValue("responder")),
	}
	unknown := mistake{http.StatusNotFound, "There is no such conversation."}
	if _, err := agreement.ParseID(want.ID); err != nil {
		return "", conversationPage{}, unknown
	}
	found, err := p.ledger.Find(want.ID)
	if err != nil {
		return "", conversationPage{}, err
	}
	for _, c := range found {
		if c.Ref == want {
			page := conversationPage{Conversation: c, Steps: diagram(c, p.party)}
			page.Instances.Rows, err = p.instancesWith(c.ID)
			return c.ID, page, err
		}
	}
	return "", conversationPage{}, unknown
}
