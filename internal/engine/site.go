package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/plan"
)

// MaxSites bounds the other parties that one instance runs at.
const MaxSites = 16

// Sites spreads an instance's outermost tasks over several parties' engines. Each holds the gates of its own tasks, and
// tells the sites that need to know. The party that has started it, its home, hears all and says when it is over.
type Sites struct {
	// Of leaves out the tasks that run at home.
	Of map[string]agreement.Party `cbor:"1,keyasint,omitempty"`
	// Inbox has what has come, until the instance runs.
	Inbox []received `cbor:"2,keyasint,omitempty"`
	// Closed has the sites that have nothing left to do. Told means that this one has said so.
	Closed []agreement.Party `cbor:"3,keyasint,omitempty"`
	Told   bool              `cbor:"4,keyasint,omitempty"`
}

type received struct {
	From agreement.Party `cbor:"1,keyasint"`
	Link Data            `cbor:"2,keyasint"`
}

func newSites(root *plan.Block, of map[string]agreement.Party) (*Sites, error) {
	s := &Sites{Of: map[string]agreement.Party{}}
	for _, name := range slices.Sorted(maps.Keys(of)) {
		party, err := agreement.ParseParty(string(of[name]))
		if err != nil {
			return nil, err
		}
		if s.Of[name] = party; root.Task(name) == nil {
			return nil, fmt.Errorf("a site is given for %.70q, which is none of the outermost tasks of %s", name, root.Name)
		}
	}
	if len(s.parties()) > MaxSites {
		return nil, refuse(agreement.CodeLimit, "an instance runs at no more than %d sites", MaxSites)
	}
	return s, nil
}

func (s *Sites) parties() []agreement.Party { return slices.Compact(slices.Sorted(maps.Values(s.Of))) }

func (r *run) tellSites(kind linkKind) {
	if r.Sites == nil || r.follows() {
		return
	}
	for _, site := range r.Sites.parties() {
		if site != r.Party {
			r.Untold = append(r.Untold, Untold{To: site, Kind: kind})
		}
	}
}

func (r *run) tellEnd() { r.tellSites(linkEnd) }

// tellState tells the home, and the sites whose gates or expressions name the task.
func (r *run) tellState(t *plan.Task) {
	if r.Sites == nil {
		return
	}
	sites := []agreement.Party{r.home()}
	for reader := range t.Readers.All {
		sites = append(sites, r.site(reader))
	}
	for _, site := range sites {
		if u := (Untold{site, linkState, t.Index}); site != r.Party && !slices.Contains(r.Untold, u) {
			r.Untold = append(r.Untold, u)
		}
	}
}

// describe says which iteration a state belongs to: by the rounds of each loop that the task is part of.
func (r *run) describe(l *link, t *plan.Task) {
	state := &r.Tasks[t.Index]
	l.Task, l.State, l.Reason, l.Doom, l.Rounds = t.Name, state.State, state.Reason, state.Doom, map[string]int{t.Name: state.Round}
	if state.State == plan.Done {
		l.Output = state.Output
	}
	for _, first := range r.block.Tasks {
		if first.Loop.Has(t.Index) {
			l.Rounds[first.Name] = r.Tasks[first.Index].Round
		}
	}
}

// awaitsSites keeps a transaction open at its home until every site has committed or undone its part.
func (r *run) awaitsSites() bool {
	return r.Sites != nil && !r.follows() && r.block.Transaction != "" && len(r.openSites()) > 0
}

func (f *Frame) openSites() []agreement.Party {
	return slices.DeleteFunc(f.Sites.parties(), func(site agreement.Party) bool {
		return site == f.reader.Party || slices.Contains(f.Sites.Closed, site)
	})
}

func (s *step) siteLink(from agreement.Party, l link) error {
	if l.From == s.Party {
		l.From = ""
	}
	scope := load[Scope](s.Reader, l.Key())
	if scope == nil && l.From != "" {
		scope = &Scope{Phase: expecting, Began: s.now, Deadline: s.now.Add(DefaultKeep), Sites: &Sites{}}
	}
	if scope == nil || scope.Sites == nil {
		return refuse(CodeUnknown, "%s has no instance %s of %s that runs at several sites", s.Party, l.ID, l.Process)
	}
	r := s.run(l.Key(), scope)
	switch data := marshal(&l); {
	case r == nil || r.Phase == closed:
		return nil
	case l.Kind == linkBegin && r.Phase == expecting:
		if err := r.begun(l); err != nil {
			r.stop(plan.Failed, err.Error())
		}
	case r.Phase >= running:
		r.hear(from, l)
	case r.size()+len(data) > maxScopeData:
		return refuse(agreement.CodeLimit, "too much has come about %s before its start", l.ID)
	default:
		r.Sites.Inbox = append(r.Sites.Inbox, received{from, data})
	}
	r.settle()
	return nil
}

// begun takes the definition from this party's own repository, never from the sender.
func (r *run) begun(l link) error {
	scope, err := r.instantiate(Start{Ref: l.Ref, Digest: cmp.Or(l.Digest, "none"), Input: l.Input, Sites: l.Sites})
	if err != nil || scope.Sites == nil {
		return cmp.Or(err, fmt.Errorf("%s has no task here", l.Process))
	}
	r.Scope.Definition, r.Version, r.Input, r.Sites.Of, r.Deadline = scope.Definition, scope.Version, scope.Input, scope.Sites.Of, 0
	r.Phase, r.block = admitting, r.Reader.Definition(scope.Definition).Root
	return nil
}

// admitted follows the configuration's word on a start by another party.
func (r *run) admitted(refusal string) {
	switch {
	case r.Part != nil:
		r.answerOffer(refusal)
	case refusal != "":
		r.stop(plan.Failed, refusal)
	default:
		r.Phase = fresh
	}
}

func (r *run) readInbox() bool {
	if r.Sites == nil || len(r.Sites.Inbox) == 0 {
		return false
	}
	var l link
	next := r.Sites.Inbox[0]
	r.Sites.Inbox = r.Sites.Inbox[1:]
	r.Reader.fail(json.Unmarshal(next.Link, &l))
	r.hear(next.From, l)
	return true
}

func (r *run) hear(from agreement.Party, l link) {
	switch {
	case r.block == nil || len(r.Tasks) == 0:
	case l.Kind == linkEnd && l.State == plan.Done:
		r.stop(plan.Done, "")
	case l.Kind == linkEnd:
		r.stop(plan.Failed, l.Reason)
	case l.Kind == linkClosed && !r.follows() && slices.Contains(r.openSites(), from):
		r.Sites.Closed = append(r.Sites.Closed, from)
		r.stop(plan.Failed, fmt.Sprintf("site %s: %s", from, l.Reason))
	case l.Kind == linkState:
		if t := r.block.Task(l.Task); t != nil && r.site(t.Index) == from {
			r.hearState(t, l)
		}
	}
}

func (r *run) hearState(t *plan.Task, l link) {
	loops := slices.DeleteFunc(slices.Clone(r.block.Tasks), func(first *plan.Task) bool { return !first.Loop.Has(t.Index) })
	stale := func(t *plan.Task) bool { return l.Rounds[t.Name] < r.Tasks[t.Index].Round }
	if stale(t) || slices.ContainsFunc(loops, stale) || !slices.Contains([]plan.State{plan.Executing, plan.Done, plan.Failed, plan.TimedOut}, l.State) {
		return
	}
	for _, first := range loops {
		if round := l.Rounds[first.Name]; round > r.Tasks[first.Index].Round && !r.local(first.Index) && !r.busyIn(first.Loop) {
			if round > 1 {
				r.resetLoop(first)
			}
			r.Tasks[first.Index].Round = round
		}
	}
	state := &r.Tasks[t.Index]
	if state.ended() {
		return
	}
	if err := r.fits(min(len(l.Output), MaxValue)); err != nil {
		r.stop(plan.Failed, err.Error())
		return
	}
	state.State, state.Round, state.Began = l.State, l.Rounds[t.Name], cmp.Or(state.Began, r.now)
	if state.ended() {
		r.Ends++
		state.Output, state.Reason, state.Doom, state.Order, state.Ended = l.Output, l.Reason, l.Doom, r.Ends, r.now
	}
}

// busyIn is never true where all sites keep to the protocol: a loop begins anew only when all of it has ended.
func (r *run) busyIn(loop plan.Group) bool {
	for task := range loop.All {
		if r.local(task) && r.Tasks[task].State == plan.Executing {
			return true
		}
	}
	return false
}
