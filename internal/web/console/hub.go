package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/trust"
)

// Hub adds a hub's console at /. running returns the service, or why there is none.
func Hub(mux *http.ServeMux, running func() (*service.Service, error)) {
	h := hub{mux, running, &site{
		Name: "Hub", Search: "/agreements",
		Links: []link{{"/", "Overview"}, {"/agreements", "Agreements"}, {"/refused", "Refused input"}},
		authenticate: func(token string) (*trust.Member, error) {
			s, err := running()
			if err != nil {
				return nil, err
			}
			return s.Authenticate(token)
		},
	}}
	h.site.register(mux)
	handleView(h, "/{$}", "overview", readOverview)
	handleView(h, "/agreements?id&party&state&from&before&page", "agreements", searchAgreements)
	handleView(h, "/agreement?id&key", "agreement", readAgreement)
	handleView(h, "/refused?page", "refused", readRefused)
}

type hub struct {
	mux     *http.ServeMux
	running func() (*service.Service, error)
	site    *site
}

// handleView gives a page the visitor's view and no more, so that it cannot show what is somebody else's.
func handleView[T any](h hub, pattern, template string, read func(*http.Request, service.View) (string, T, error)) {
	handle(h.mux, h.site, pattern, newLayout[T](template), func(r *http.Request, member *trust.Member) (_ string, none T, _ error) {
		s, err := h.running()
		if err != nil {
			return "", none, err
		}
		return read(r, s.View(member))
	})
}

type agreementSearch struct {
	query
	Open, Decided table[agreement.Status]
	// Differences are the terms in which the agreements with the id differ.
	Differences []string
	// Refused is recent input with the id, which is often why a party seems silent.
	Refused table[agreement.Refusal]
}

func searchAgreements(r *http.Request, v service.View) (string, agreementSearch, error) {
	const title = "Agreements"
	s := agreementSearch{query: readQuery(r)}
	if s.Problem != "" {
		return title, s, nil
	}
	if s.ID != "" {
		if found, err := s.find(v); found || err != nil {
			return title, s, err
		}
		s.filter.Part = s.ID
	}
	s.filter.Final = true // only a whole id shows both syncs of a conversation
	if limit := s.openLimit(); limit > 0 {
		open, err := v.Open(s.filter, s.cursor, limit)
		if err != nil {
			return title, s, err
		}
		s.Open = table[agreement.Status]{onePerConversation(open.Items), s.next(agreement.StateOpen, open.Next)}
	}
	if s.filter.State == agreement.StateOpen {
		return title, s, nil
	}
	decided, err := v.Decided(s.filter, s.cursor, pageSize)
	s.Decided = table[agreement.Status]{decided.Items, s.next(s.filter.State, decided.Next)}
	return title, s, err
}

// find reports whether an agreement has the whole id.
func (s *agreementSearch) find(v service.View) (bool, error) {
	found, err := v.Find(s.ID)
	s.Differences = protocol.Differences(found)
	for _, a := range newestFirst(found) {
		switch {
		case !s.filter.Matches(a):
		case a.State == agreement.StateOpen:
			s.Open.Rows = append(s.Open.Rows, a)
		default:
			s.Decided.Rows = append(s.Decided.Rows, a)
		}
	}
	if err == nil && s.cursor == "" {
		var refused service.Listing[agreement.Refusal]
		refused, err = v.Refused(s.ID, "", briefSize)
		s.Refused.Rows = refused.Items
	}
	return len(found) > 0, err
}

func newestFirst(list []agreement.Status) []agreement.Status {
	slices.SortFunc(list, func(a, b agreement.Status) int {
		return cmp.Or(b.DecidedAt.Compare(a.DecidedAt), cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Key, b.Key))
	})
	return list
}

type agreementPage struct {
	agreement.Status
	Voices []voice
	Others []other
}

// A voice is what one party has said, if anything.
type voice struct {
	Party agreement.Party
	agreement.StoredOutcome
	Late bool
}

// An other has the same id. Without differences it is the other sync of the same conversation.
type other struct {
	agreement.Status
	Differences []string
}

func readAgreement(r *http.Request, v service.View) (_ string, p agreementPage, _ error) {
	unknown := mistake{http.StatusNotFound, "There is no such agreement, or it is not yours to see."}
	id, err := agreement.ParseID(r.FormValue("id"))
	if err != nil {
		return "", p, unknown
	}
	found, err := v.Find(id)
	if err != nil {
		return "", p, err
	}
	i := slices.IndexFunc(newestFirst(found), func(s agreement.Status) bool { return string(s.Key) == r.FormValue("key") })
	if i < 0 {
		return "", p, unknown
	}
	p.Status = found[i]
	for _, s := range slices.Delete(found, i, i+1) {
		p.Others = append(p.Others, other{s, protocol.Differences([]agreement.Status{p.Status, s})})
	}
	var spoke, silent []voice
	for _, party := range p.Parties {
		if o, counted := p.Outcomes[party]; counted {
			spoke = append(spoke, voice{party, o, false})
		} else if o, late := p.Late[party]; late {
			spoke = append(spoke, voice{party, o, true})
		} else {
			silent = append(silent, voice{Party: party})
		}
	}
	slices.SortStableFunc(spoke, func(a, b voice) int { return a.At.Compare(b.At) })
	p.Voices = slices.Concat(spoke, silent)
	return id, p, nil
}

func readRefused(r *http.Request, v service.View) (string, table[agreement.Refusal], error) {
	refused, err := v.Refused("", r.FormValue("page"), pageSize)
	t := table[agreement.Refusal]{Rows: refused.Items}
	if refused.Next != "" {
		t.Next = "/refused?page=" + refused.Next
	}
	return "Refused input", t, err
}
