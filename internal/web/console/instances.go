package console

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/process"
)

// processLinks spares a party without processes from learning of them.
func (p partner) processLinks() []link {
	if !p.processes.Any() {
		return nil
	}
	return []link{{"/processes", "Processes"}}
}

type instanceSearch struct {
	ID, Process string
	State       process.State
	// Problem says what is wrong with the form.
	Problem string
	// ByPart means that nothing has the whole id.
	ByPart                bool
	Stuck, Running, Ended table[*process.Instance]
	// Conversations are those with the whole id.
	Conversations table[*conversation.Conversation]
}

// States are those that an instance can have.
func (instanceSearch) States() []process.State {
	return []process.State{process.Executing, process.Stuck, process.Done, process.Failed}
}

func (s *instanceSearch) check() error {
	if s.ID != "" {
		id, err := agreement.ParseID(s.ID)
		if err != nil {
			return err
		}
		s.ID = id
	}
	if s.Process != "" {
		name, err := plan.ParseName(s.Process)
		if err != nil {
			return err
		}
		s.Process = name
	}
	if s.State != "" && !slices.Contains(s.States(), s.State) {
		return fmt.Errorf("unknown state %.40q: use executing, stuck, done or failed", s.State)
	}
	return nil
}

func (p partner) searchInstances(r *http.Request, _ *trust.Member) (_ string, s instanceSearch, err error) {
	const title = "Processes"
	get := func(name string) string { return strings.TrimSpace(r.FormValue(name)) }
	s = instanceSearch{ID: get("id"), Process: get("process"), State: process.State(get("state"))}
	if err := s.check(); err != nil {
		s.Problem = err.Error()
		return title, s, nil
	}
	if s.ID != "" {
		if found, err := s.find(p); found || err != nil {
			return title, s, err
		}
		s.ByPart = true
	}
	err = s.list(p.processes, get("page"))
	return title, s, err
}

// find reports whether an instance or a conversation has the whole id.
func (s *instanceSearch) find(p partner) (bool, error) {
	found, err := p.instancesWith(s.ID)
	if err != nil {
		return false, err
	}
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
	if s.Process == "" && s.State == "" {
		s.Conversations.Rows, err = p.ledger.Find(s.ID)
	}
	return len(found) > 0 || s.Conversations.Shown(), err
}

// list shows, as for conversations, the start of the open work above the first page of a search for any state.
func (s *instanceSearch) list(b *browser, cursor string) (err error) {
	fill := func(t *table[*process.Instance], read func(selection, string, int) (found, error), state process.State, limit int) {
		page, failed := read(selection{IDPart: s.ID, Process: s.Process, State: state}, cursor, limit)
		t.Rows, err = page.Instances, errors.Join(err, failed)
		if page.Next != "" {
			t.Next = "/processes?" + url.Values{"id": {s.ID}, "process": {s.Process}, "state": {string(state)}, "page": {page.Next}}.Encode()
		}
	}
	switch {
	case s.State == process.Stuck:
		fill(&s.Stuck, b.Running, s.State, pageSize)
	case s.State == process.Executing:
		fill(&s.Running, b.Running, s.State, pageSize)
	case s.State == "" && cursor == "":
		fill(&s.Stuck, b.Running, process.Stuck, briefSize)
		fill(&s.Running, b.Running, process.Executing, briefSize)
		fallthrough
	default:
		fill(&s.Ended, b.Ended, s.State, pageSize)
	}
	return err
}

func (p partner) instancesWith(id string) ([]*process.Instance, error) {
	if p.processes == nil {
		return nil, nil
	}
	return p.processes.Find(id)
}

// instancesContaining is the first few, and leads to the search that has them all.
func (p partner) instancesContaining(part string) (t table[*process.Instance], _ error) {
	if p.processes == nil {
		return t, nil
	}
	open, openErr := p.processes.Running(selection{IDPart: part}, "", briefSize)
	ended, endedErr := p.processes.Ended(selection{IDPart: part}, "", briefSize)
	t.Rows = slices.Concat(open.Instances, ended.Instances)
	if open.Next != "" || ended.Next != "" {
		t.Next = "/processes?id=" + url.QueryEscape(part)
	}
	return t, errors.Join(openErr, endedErr)
}
