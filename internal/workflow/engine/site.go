package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// MaxSites bounds the other parties that one instance runs at.
const MaxSites = 16

// Sites spreads an instance's outermost tasks over several parties' engines. Each holds the gates of its own tasks, and
// tells the sites that need to know. The party that has started it, its home, hears all and says when it is over.
type Sites struct {
	// Of leaves out the tasks that run at home.
	Of   placement `cbor:"1,keyasint,omitempty"`
	Past past      `cbor:"2,keyasint,omitempty"`
	// Closed has the sites that have nothing left to do. Told means that this one has said so.
	Closed []agreement.Party `cbor:"3,keyasint,omitempty"`
	Told   bool              `cbor:"4,keyasint,omitempty"`
	// Failure is why this site cannot go on.
	Failure string `cbor:"5,keyasint,omitempty"`
}

// A placement gives tasks their sites.
type placement map[string]agreement.Party

var sorted, _ = cbor.EncOptions{Sort: cbor.SortCanonical}.EncMode() // fails only for unknown options

// MarshalCBOR gives the same bytes each time, as a step must.
func (p placement) MarshalCBOR() ([]byte, error) {
	return sorted.Marshal(map[string]agreement.Party(p))
}

func newSites(root *plan.Block, of map[string]agreement.Party) (*Sites, error) {
	s := &Sites{Of: placement{}, Past: make(past, len(root.Tasks))}
	for _, name := range slices.Sorted(maps.Keys(of)) {
		party, err := agreement.ParseParty(string(of[name]))
		if err != nil {
			return nil, err
		}
		s.Of[name] = party
		if root.Task(name) == nil {
			return nil, fmt.Errorf("a site is given for %.70q, which is none of the outermost tasks of %s", name, root.Name)
		}
	}
	for _, t := range root.Tasks {
		if given := s.Of[t.Name]; t.Site != "" && given != "" && given != t.Site {
			return nil, refuse(agreement.CodeForbidden, "%s must run at %s, as its definition says", t.Name, t.Site)
		} else if t.Site != "" {
			s.Of[t.Name] = t.Site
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

// halt fails the scope. A site may not do that alone, since its home may have told the others to commit: it asks for it.
func (r *run) halt(reason string) {
	if !r.follows() || r.Phase != running {
		r.stop(plan.Failed, reason)
	} else if !r.halted() {
		r.Sites.Failure, r.Untold = clip(reason), append(r.Untold, Untold{To: r.home(), Kind: linkHalt})
	}
}

func (f *Frame) halted() bool { return f.Sites != nil && f.Sites.Failure != "" }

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
	key := l.Key()
	if l.From == s.Party {
		key = Ref{ID: l.ID, Process: l.Process}.Key()
	}
	scope := load[Scope](s.Reader, key)
	switch {
	case l.Kind == linkBegin:
		s.begun(l, scope)
		return nil
	case l.Kind == linkState && !l.wellFormed(), !slices.Contains([]linkKind{linkState, linkEnd, linkHalt, linkClosed}, l.Kind):
		return refuse(agreement.CodeMalformed, "this is nothing that one site tells another")
	case scope == nil && l.From != s.Party && (l.Kind == linkState || l.Kind == linkEnd): // it has overtaken the start
		s.shelve(key, from, l)
		return nil
	case scope == nil || scope.Sites == nil:
		return refuse(CodeUnknown, "%s has no instance %s of %s that runs at several sites", s.Party, l.ID, l.Process)
	}
	r := s.run(key, scope)
	switch {
	case r == nil || r.Phase == closed:
		return nil
	case l.Kind == linkEnd && (r.Phase == running || r.Phase == admitting && l.State != plan.Done):
		r.ended(l.State, l.Reason)
	case l.Kind == linkState && r.Phase >= running && r.hearState(from, l):
	case l.Kind == linkState || l.Kind == linkEnd:
		s.shelve(key, from, l)
		return nil
	case r.follows() || !slices.Contains(r.Sites.parties(), from):
		return refuse(agreement.CodeNotAParty, "%s is no site of an instance %s that has its home here", from, l.ID)
	default:
		if l.Kind == linkClosed && !slices.Contains(r.Sites.Closed, from) {
			r.Sites.Closed = append(r.Sites.Closed, from)
		}
		r.stop(plan.Failed, fmt.Sprintf("site %s: %s", from, l.Reason))
	}
	r.settle()
	return nil
}

// begun takes the definition from this party's own repository, never from the sender.
func (s *step) begun(l link, old *Scope) {
	if old != nil {
		if old.Sites == nil {
			s.mail(l.From, link{Kind: linkClosed, Ref: l.Ref, Reason: "it has another instance with this id"})
		}
		return
	}
	scope, err := s.instantiate(Start{Ref: l.Ref, Digest: cmp.Or(l.Digest, "none"), Input: l.Input, Sites: l.Sites})
	if err == nil && (scope.Sites == nil || !slices.Contains(scope.Sites.parties(), s.Party)) {
		err = fmt.Errorf("%s has no task here", l.Process)
	}
	if err != nil {
		scope = &Scope{Began: s.now, Sites: &Sites{}}
	}
	scope.Phase = admitting
	if r := s.run(l.Key(), scope); r != nil {
		if err != nil {
			r.stop(plan.Failed, err.Error())
		}
		r.settle()
	}
}

// ended takes the home's verdict.
func (r *run) ended(verdict plan.State, reason string) {
	if verdict != plan.Done {
		verdict = plan.Failed
	}
	r.stop(verdict, reason)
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
