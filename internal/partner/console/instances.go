package console

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/web/pages"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/process"
)

type instanceTable = pages.Table[*process.Instance]

type instanceSearch struct {
	pages.Search[process.State]
	Process                     string
	Held, Stuck, Running, Ended instanceTable
	// Conversations are those with the whole id.
	Conversations pages.Table[*conversation.Conversation]
}

func (s instanceStore) search(p party, r *http.Request) (_ string, page instanceSearch, err error) {
	const title = "Processes"
	page.Search = pages.ReadSearch(r, process.Executing, process.Held, process.Stuck, process.Done, process.Failed)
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
		case i.State == process.Held:
			s.Held.Rows = append(s.Held.Rows, i)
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
	fill(&s.Held, store.running, process.Held, s.Limit(process.Held))
	fill(&s.Stuck, store.running, process.Stuck, s.Limit(process.Stuck))
	fill(&s.Running, store.running, process.Executing, s.Limit(process.Executing))
	if s.State == "" || s.State == process.Done || s.State == process.Failed {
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

// These bound what one page of a search looks at. Open entries are in memory, and ended ones are read from the broker.
const (
	maxOpenScan  = 25_000
	maxEndedScan = 1000
)

// A filter selects instances. An empty field selects all.
type filter struct {
	// IDPart is contained in the id, in any letter case.
	IDPart  string
	Process string
	State   process.State
}

func (f filter) selects(ref engine.Ref) bool {
	return (f.Process == "" || f.Process == ref.Process) && pages.Contains(ref.ID, f.IDPart)
}

// An instanceStore reads what this replica has seen so far, so that the pages also work while the hub is unreachable.
// In the tables that it returns, Next is a cursor. A table can be empty and still have one.
type instanceStore struct{ host *host.Host }

func (s instanceStore) state() *machine.State { return s.host.Runner().State() }

func (s instanceStore) engine() *process.Engine { return (*process.Engine)(s.host) }

func (s instanceStore) view(ref engine.Ref) (*process.Instance, error) {
	return s.engine().Peek(process.Ref(ref))
}

// everUsed reports whether the party has ever had an instance.
func (s instanceStore) everUsed() bool {
	state := s.state()
	for c := range state.Snapshot(engine.FirstInstance) {
		if _, outermost := engine.RefOf(c.Key); outermost {
			return true
		}
	}
	return state.FeedLength(engine.FeedEnded) > 0
}

// find returns the instances with a canonical id.
func (s instanceStore) find(id string) (all []*process.Instance, err error) {
	group, err := s.state().Group(id)
	for _, c := range group {
		if ref, outermost := engine.RefOf(c.Key); outermost {
			instance, err := s.view(ref)
			if err != nil {
				return nil, err
			}
			all = append(all, instance)
		}
	}
	return all, err
}

// running returns a page of the instances that have not ended. from is empty, or the cursor of the page before.
func (s instanceStore) running(f filter, from string, limit int) (page instanceTable, err error) {
	state := s.state()
	first, scanned := engine.FirstInstance, 0
	if name, id, ok := strings.Cut(from, " "); ok {
		first = machine.Key{Group: id, Name: name}
	}
	for c := range state.Snapshot(first) {
		ref, outermost := engine.RefOf(c.Key)
		if !outermost {
			continue
		}
		matches := f.selects(ref) && (f.State == "" || string(f.State) == engine.StateOf(c.Entry))
		scanned++
		if scanned > maxOpenScan || matches && len(page.Rows) == limit {
			page.Next = c.Key.Name + " " + c.Key.Group
			break
		}
		if matches {
			instance, err := s.view(ref)
			if err != nil {
				return page, err
			}
			page.Rows = append(page.Rows, instance)
		}
	}
	return page, nil
}

// ended returns a page of the instances that have ended, the latest first.
func (s instanceStore) ended(f filter, from string, limit int) (page instanceTable, err error) {
	state := s.state()
	last, scanned := uint64(math.MaxUint64), 0
	if n, err := strconv.ParseUint(from, 10, 64); err == nil {
		last = n
	}
	readErr := state.FeedReverse(engine.FeedEnded, last, func(number uint64, c machine.Change) bool {
		var instance *process.Instance
		if ref, _ := engine.RefOf(c.Key); f.selects(ref) && s.host.IsLatestEnd(c) {
			instance, err = s.view(ref)
		}
		matches := instance != nil && (f.State == "" || f.State == instance.State)
		scanned++
		if scanned > maxEndedScan || matches && len(page.Rows) == limit {
			page.Next = strconv.FormatUint(number, 10)
		} else if matches {
			page.Rows = append(page.Rows, instance)
		}
		return err == nil && page.Next == ""
	})
	return page, cmp.Or(readErr, err)
}
