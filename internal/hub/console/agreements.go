package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/underway"
	"github.com/synservice/synservice/internal/web/pages"
)

type agreementSearch struct {
	pages.Search[agreement.State]
	From, Before  string
	Open, Decided pages.Table[agreement.Status]
	UnderWay      underWay
	// Differences are the terms in which the agreements with the id differ.
	Differences []string
	// Refused is recently refused input with the id, which is often why a party's outcome is missing.
	Refused pages.Table[agreement.Refusal]
}

func searchAgreements(v service.View, r *http.Request) (_ string, s agreementSearch, _ error) {
	const title = "Agreements"
	s.Search = pages.ReadSearch(r, agreement.StateOpen, agreement.StateSuccess, agreement.StateFailure)
	s.From, s.Before = s.Field("from"), s.Field("before")
	from, fromErr := parseTime(s.From)
	before, beforeErr := parseTime(s.Before)
	s.Error = cmp.Or(s.Error, fromErr, beforeErr)
	if s.Error != nil {
		return title, s, nil
	}
	filter := service.Filter{Party: s.With, State: s.State, From: from, Before: before}
	if s.Limit(agreement.StateOpen) > 0 && s.Cursor == "" {
		s.UnderWay = readUnderWay(v, r, pages.LongList, func(c underway.Conversation) bool {
			inPeriod := !c.Until.Before(from) && (before.IsZero() || c.Until.Before(before))
			return inPeriod && (s.With == "" || s.With == c.Initiator || s.With == c.Responder) &&
				(pages.Contains(c.ID, s.ID) || pages.Contains(c.Number, s.ID))
		})
	}
	if s.ID != "" {
		found, err := s.find(v, filter)
		if found || err != nil {
			return title, s, err
		}
		filter.Part, s.ByPart = s.ID, true
	}
	filter.Final = true // only a whole id shows both syncs of a conversation
	if limit := s.Limit(agreement.StateOpen); limit > 0 {
		open, err := v.Open(filter, s.Cursor, limit)
		if err != nil {
			return title, s, err
		}
		s.Open.Rows, s.Open.Next = onePerConversation(open.Items), s.Next(agreement.StateOpen, open.Next)
	}
	if s.State == agreement.StateOpen {
		return title, s, nil
	}
	decided, err := v.Decided(filter, s.Cursor, pages.LongList)
	s.Decided.Rows, s.Decided.Next = decided.Items, s.Next(s.State, decided.Next)
	return title, s, err
}

func parseTime(s string) (time.Time, error) {
	if s == "" {
		return time.Time{}, nil
	}
	for _, format := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05", time.DateOnly, time.RFC3339} {
		// Deadlines are stored as 64 bits of nanoseconds, which cover only a few centuries.
		if t, err := time.Parse(format, s); err == nil && t.Year() >= 1970 && t.Year() <= 2200 {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time from 1970 to 2200: write it as 2026-03-02T09:00", s)
}

// find lists the agreements that have the whole id, and reports whether there is any, even if it does not match.
func (s *agreementSearch) find(v service.View, filter service.Filter) (bool, error) {
	found, err := v.Find(s.ID)
	s.Differences = protocol.Differences(found)
	for _, a := range newestFirst(found) {
		switch {
		case !filter.Matches(a):
		case a.State == agreement.StateOpen:
			s.Open.Rows = append(s.Open.Rows, a)
		default:
			s.Decided.Rows = append(s.Decided.Rows, a)
		}
	}
	if err == nil && s.Cursor == "" {
		var refused service.Listing[agreement.Refusal]
		refused, err = v.Refused(s.ID, "", pages.ShortList)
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
	PartyOutcomes []partyOutcome
	Others        []otherAgreement
}

// A partyOutcome is a party and its outcome, which is zero if it has submitted none.
type partyOutcome struct {
	Party agreement.Party
	agreement.StoredOutcome
	Late bool
}

// An otherAgreement has the same id. If it has no differences, it is the other sync of the same conversation.
type otherAgreement struct {
	agreement.Status
	Differences []string
}

func readAgreement(v service.View, r *http.Request) (_ string, p agreementPage, _ error) {
	const unknown pages.NotFound = "There is no such agreement, or it is not yours to see."
	id, err := agreement.ParseID(r.FormValue("id"))
	if err != nil {
		return "", p, unknown
	}
	found, err := v.Find(id)
	i := slices.IndexFunc(newestFirst(found), func(s agreement.Status) bool { return string(s.Key) == r.FormValue("key") })
	if err != nil || i < 0 {
		return "", p, cmp.Or[error](err, unknown)
	}
	p.Status = found[i]
	for _, s := range slices.Delete(found, i, i+1) {
		p.Others = append(p.Others, otherAgreement{s, protocol.Differences([]agreement.Status{p.Status, s})})
	}
	var submitted, missing []partyOutcome
	for _, party := range p.Parties {
		if o, counted := p.Outcomes[party]; counted {
			submitted = append(submitted, partyOutcome{party, o, false})
		} else if o, late := p.Late[party]; late {
			submitted = append(submitted, partyOutcome{party, o, true})
		} else {
			missing = append(missing, partyOutcome{Party: party})
		}
	}
	slices.SortStableFunc(submitted, func(a, b partyOutcome) int { return a.At.Compare(b.At) })
	p.PartyOutcomes = slices.Concat(submitted, missing)
	return id, p, nil
}

func readRefused(v service.View, r *http.Request) (string, pages.Table[agreement.Refusal], error) {
	refused, err := v.Refused("", r.FormValue("page"), pages.LongList)
	t := pages.Table[agreement.Refusal]{Rows: refused.Items}
	if refused.Next != "" {
		t.Next = "/refused?page=" + refused.Next
	}
	return "Refused input", t, err
}
