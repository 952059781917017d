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
	"github.com/synservice/synservice/internal/exchange/period"
	"github.com/synservice/synservice/pip"
)

// maxScan bounds the ended conversations that one page looks at. The next page goes on from there.
const maxScan = 1000

// maxTimeline bounds the rows for one id or number. A framework order may have thousands, and the latest matter most.
const maxTimeline = 500

type conversationSearch[I any] struct {
	Search[agreement.State]
	Kind   pip.Kind
	Kinds  []pip.Kind
	Period period.Period
	// Timeline has those with the whole id or number. Open and Ended are for any other search.
	Timeline, Open, Ended Table[*conversation.Conversation]
	Instances             Table[I]
}

func (s *conversationSearch[I]) matches(c *conversation.Conversation) bool {
	named := !s.ByPart || Contains(c.ID, s.ID) || Contains(c.Number, s.ID)
	return named && cmp.Or(s.State, c.State) == c.State && cmp.Or(s.With, c.With) == c.With &&
		cmp.Or(s.Kind, c.Kind) == c.Kind && s.Period.Has(c)
}

// readFilters reads the fields that only conversations have.
func (s *conversationSearch[I]) readFilters(catalogue *pip.Catalogue) (err error) {
	s.Kinds = []pip.Kind{pip.CreditNote}
	for _, p := range catalogue.All() {
		s.Kinds = append(s.Kinds, p.Kind(pip.Request))
	}
	slices.Sort(s.Kinds)
	s.Kinds = slices.DeleteFunc(slices.Compact(s.Kinds), func(k pip.Kind) bool { return k == "" })
	s.Period, err = period.Parse(s.Field("since"), s.Field("until"), s.Field("of"))
	if kind := s.Field("kind"); err == nil && kind != "" {
		s.Kind, err = pip.ParseKind(kind)
	}
	return err
}

func (p Party[I]) search(r *http.Request) (_ string, s conversationSearch[I], err error) {
	const title = "Conversations"
	s.Search = ReadSearch(r, agreement.StateOpen, agreement.StateSuccess, agreement.StateFailure)
	s.Error = cmp.Or(s.Error, s.readFilters(cmp.Or(p.Catalogue, pip.Builtin())))
	if s.Error != nil {
		return title, s, nil
	}
	if s.ID != "" {
		// Only a search by id alone also finds instances, since the other fields describe conversations.
		withInstances := p.Instances != nil && s.Party == "" && s.State == "" && s.Cursor == "" && s.Kind == "" &&
			!s.Period.Bounded()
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

// find lists the conversations that have the whole id or number, and reports whether there is any, even if it does not match.
func (s *conversationSearch[I]) find(ledger *conversation.Ledger) (bool, error) {
	found, err := ledger.Search(s.ID)
	for _, c := range found {
		if s.matches(c) {
			s.Timeline.Rows = append(s.Timeline.Rows, c)
		}
	}
	s.Timeline.Rows = s.Timeline.Rows[max(len(s.Timeline.Rows)-maxTimeline, 0):]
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
