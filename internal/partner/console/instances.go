package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/web/pages"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/process"
)

type instanceTable = pages.Table[*process.Instance]

type instanceSearch struct {
	pages.Search[process.State]
	Process               string
	Stuck, Running, Ended instanceTable
	// Conversations are those with the whole id.
	Conversations pages.Table[*conversation.Conversation]
}

func (s instanceStore) search(p party, r *http.Request) (_ string, page instanceSearch, err error) {
	const title = "Processes"
	page.Search = pages.ReadSearch(r, process.Executing, process.Stuck, process.Done, process.Failed)
	page.Process = page.Field("process")
	if name, err := plan.ParseName(page.Process); err == nil {
		page.Process = name
	} else if page.Process != "" {
		page.Error = cmp.Or(page.Error, err)
	}
	if page.Error != nil {
		return title, page, nil
	}
	if page.ID != "" {
		found, err := page.find(s, p.Ledger)
		if found || err != nil {
			return title, page, err
		}
		page.ByPart = true
	}
	err = page.list(s)
	return title, page, err
}

// find lists what has the whole id, and reports whether there is any such instance or conversation.
func (s *instanceSearch) find(store instanceStore, ledger *conversation.Ledger) (bool, error) {
	found, err := store.find(s.ID)
	for _, i := range found {
		switch {
		case s.Process != "" && s.Process != i.Process, s.State != "" && s.State != i.State:
		case i.State == process.Stuck:
			s.Stuck.Rows = append(s.Stuck.Rows, i)
		case i.Ended.IsZero():
			s.Running.Rows = append(s.Running.Rows, i)
		default:
			s.Ended.Rows = append(s.Ended.Rows, i)
		}
	}
	if err == nil && s.Process == "" && s.State == "" {
		s.Conversations.Rows, err = ledger.Find(s.ID)
	}
	return len(found) > 0 || s.Conversations.Shown(), err
}

// list fills the tables of a search that is not for a whole id.
func (s *instanceSearch) list(store instanceStore) (err error) {
	fill := func(t *instanceTable, read func(filter, string, int) (instanceTable, error), state process.State, limit int) {
		if limit > 0 {
			page, readErr := read(filter{IDPart: s.ID, Process: s.Process, State: state}, s.Cursor, limit)
			t.Rows, t.Next, err = page.Rows, s.Next(state, page.Next), errors.Join(err, readErr)
		}
	}
	fill(&s.Stuck, store.running, process.Stuck, s.Limit(process.Stuck))
	fill(&s.Running, store.running, process.Executing, s.Limit(process.Executing))
	if s.State != process.Stuck && s.State != process.Executing {
		fill(&s.Ended, store.ended, s.State, pages.LongList)
	}
	return err
}

// byID finds instances for the pages of conversations. With byPart it returns the first few, and links to the full search.
func (s instanceStore) byID(id string, byPart bool) (t instanceTable, err error) {
	if !byPart {
		t.Rows, err = s.find(id)
		return t, err
	}
	running, runningErr := s.running(filter{IDPart: id}, "", pages.ShortList)
	ended, endedErr := s.ended(filter{IDPart: id}, "", pages.ShortList)
	t.Rows = slices.Concat(running.Rows, ended.Rows)
	if running.Next != "" || ended.Next != "" {
		t.Next = "/processes?id=" + url.QueryEscape(id)
	}
	return t, errors.Join(runningErr, endedErr)
}
