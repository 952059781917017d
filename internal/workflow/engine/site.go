package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/peer"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// MaxSites bounds the other parties that one instance runs at.
const MaxSites = 16

// Sites is the state of an instance whose outermost tasks are spread over several parties' engines. Each site evaluates
// the gates of its own tasks, and reports their changes to the sites that need them. The party that has started the
// instance is its home: it gets every report, and decides when the instance is over.
type Sites struct {
	// Of leaves out the tasks that run at home.
	Of    placement  `cbor:"1,keyasint,omitempty"`
	Clock peer.Clock `cbor:"2,keyasint,omitempty"`
	// Closed lists, at home, the sites that have nothing left to do. ClosedSent means that this site has reported that.
	Closed     []agreement.Party `cbor:"3,keyasint,omitempty"`
	ClosedSent bool              `cbor:"4,keyasint,omitempty"`
	// Failure is why this site cannot go on.
	Failure string `cbor:"5,keyasint,omitempty"`
}

// A placement maps the names of tasks to their sites.
type placement map[string]agreement.Party

var sorted, _ = cbor.EncOptions{Sort: cbor.SortCanonical}.EncMode() // fails only for unknown options

// MarshalCBOR gives the same bytes each time, as a step must.
func (p placement) MarshalCBOR() ([]byte, error) {
	return sorted.Marshal(map[string]agreement.Party(p))
}

func newSites(root *plan.Block, of map[string]agreement.Party) (*Sites, error) {
	s := &Sites{Of: placement{}, Clock: make(peer.Clock, len(root.Tasks))}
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
			return nil, store.Refuse(agreement.CodeForbidden, "%s must run at %s, as its definition says", t.Name, t.Site)
		} else if t.Site != "" {
			s.Of[t.Name] = t.Site
		}
	}
	if len(s.parties()) > MaxSites {
		return nil, store.Refuse(agreement.CodeLimit, "an instance runs at no more than %d sites", MaxSites)
	}
	return s, nil
}

func (s *Sites) parties() []agreement.Party { return slices.Compact(slices.Sorted(maps.Values(s.Of))) }

// queueForSites, at an instance's home, queues a message to each other site.
func (r *run) queueForSites(kind peer.Kind) {
	if r.Sites == nil || r.awayFromHome() {
		return
	}
	for _, site := range r.Sites.parties() {
		if site != r.Party {
			r.Outbox = append(r.Outbox, Queued{To: site, Kind: kind})
		}
	}
}

// halt fails the scope. Away from home it only asks for that, since the home may have told the other sites to commit.
func (r *run) halt(reason string) {
	if !r.awayFromHome() || r.Phase != running {
		r.stop(plan.Failed, reason)
	} else if !r.halted() {
		r.Sites.Failure, r.Outbox = store.Clip(reason), append(r.Outbox, Queued{To: r.home(), Kind: peer.Halt})
	}
}

func (f *Frame) halted() bool { return f.Sites != nil && f.Sites.Failure != "" }

// awaitsSites keeps a transaction open at its home until every site has committed or undone its part.
func (r *run) awaitsSites() bool {
	return r.Sites != nil && !r.awayFromHome() && r.block.Transaction != "" && len(r.openSites()) > 0
}

func (f *Frame) openSites() []agreement.Party {
	return slices.DeleteFunc(f.Sites.parties(), func(site agreement.Party) bool {
		return site == f.reader.Party || slices.Contains(f.Sites.Closed, site)
	})
}

func (s *step) onSiteMessage(from agreement.Party, m peer.Message) error {
	ref := Ref(m.Instance)
	if ref.From == s.Party {
		ref.From = ""
	}
	scope, update := store.Load[Scope](s, ref.Key()), m.Kind == peer.State || m.Kind == peer.End
	switch {
	case m.Kind == peer.Begin:
		s.onBegin(m, scope)
		return nil
	case scope == nil && ref.From != "" && update: // it has overtaken the Begin
		peer.Buffer(s, ref.Key(), from, m)
		return nil
	case scope == nil || scope.Sites == nil:
		return store.Refuse(store.CodeUnknown, "%s has no instance %s of %s that runs at several sites", s.Party, m.ID, m.Process)
	}
	r := s.run(ref.Key(), scope)
	switch {
	case r == nil || r.Phase == closed:
		return nil
	case m.Kind == peer.End && (r.Phase == running || r.Phase == admitting && m.State != plan.Done):
		r.stop(m.Update().State, m.Reason)
	case update:
		if m.Kind == peer.End || r.Phase < running || !r.applyIfInOrder(from, m) {
			peer.Buffer(s, ref.Key(), from, m)
			return nil
		}
	case r.awayFromHome() || !slices.Contains(r.Sites.parties(), from):
		return store.Refuse(agreement.CodeNotAParty, "%s is no site of an instance %s that has its home here", from, m.ID)
	default:
		if m.Kind == peer.Closed && !slices.Contains(r.Sites.Closed, from) {
			r.Sites.Closed = append(r.Sites.Closed, from)
		}
		r.stop(plan.Failed, fmt.Sprintf("site %s: %s", from, m.Reason))
	}
	r.advanceAndSave()
	return nil
}

// onBegin starts an instance at this site. The definition comes from this party's own repository, never from the sender.
func (s *step) onBegin(m peer.Message, old *Scope) {
	if old != nil {
		if old.Sites == nil {
			reply := peer.Message{Kind: peer.Closed, Instance: m.Instance, Reason: "it has another instance with this id"}
			s.sendToPeers(jsondata.Marshal(&reply), m.From)
		}
		return
	}
	ref := Ref(m.Instance)
	scope, err := s.instantiate(Start{Ref: ref, Digest: cmp.Or(m.Digest, "none"), Input: m.Input, Sites: m.Sites})
	if err == nil && (scope.Sites == nil || !slices.Contains(scope.Sites.parties(), s.Party)) {
		err = fmt.Errorf("%s has no task here", m.Process)
	}
	if err != nil {
		scope = &Scope{Began: s.now, Sites: &Sites{}}
	}
	scope.Phase = admitting
	if r := s.run(ref.Key(), scope); r != nil {
		if err != nil {
			r.stop(plan.Failed, err.Error())
		}
		r.advanceAndSave()
	}
}

// onAdmission takes the configuration's answer on whether another party may start this instance.
func (r *run) onAdmission(refusal string) {
	switch {
	case r.Part != nil:
		r.answerOffer(refusal)
	case refusal != "":
		r.stop(plan.Failed, refusal)
	default:
		r.Phase = fresh
	}
}

// Queued is a message to a peer that a scope has yet to send. It is built only then, so that one step sends few bytes.
type Queued struct {
	To   agreement.Party `cbor:"1,keyasint"`
	Kind peer.Kind       `cbor:"2,keyasint"`
}

// sendToPeers sends an encoded message. The parties for which this step has no room get it in a later one.
func (s *step) sendToPeers(data Data, parties ...agreement.Party) {
	for i, to := range parties {
		if i > 0 && s.spent+len(data) > stepBudget {
			s.send(machine.Key{}, message{Kind: msgToPeers, Parties: parties[i:], ForPeers: data})
			return
		}
		s.spent += len(data)
		s.tx.Send(machine.Output{Subject: s.Namespace.Link(string(to), string(s.Party)), Data: data})
	}
}

// instance is the scope's instance as its peers name it.
func (f *Frame) instance() peer.Instance {
	ref := f.Ref()
	ref.From = f.home()
	return peer.Instance(ref)
}

func (r *run) queueForHome(kind peer.Kind) {
	r.Outbox = append(r.Outbox, Queued{To: r.home(), Kind: kind})
}

// sendQueued sends the first message in the outbox, and reports whether there was one.
func (r *run) sendQueued() bool {
	if len(r.Outbox) == 0 {
		return false
	}
	next := r.Outbox[0]
	r.Outbox = r.Outbox[1:]
	m := peer.Message{Kind: next.Kind, Instance: r.instance(), State: r.Verdict, Reason: r.Reason}
	switch m.Kind {
	case peer.Begin:
		m.Digest, m.Sites, m.Input = r.Definition, r.Sites.Of, r.Input
	case peer.Halt:
		m.Reason = r.Sites.Failure
	case peer.Report:
		m.Output, m.Outline, m.Reason = r.Output, r.outline(), "" // the reason is private, and the outcome has the public one
	}
	r.sendToPeers(jsondata.Marshal(&m), next.To)
	return true
}

// onPeerMessage takes a message from another party's engine, and returns the id of its instance.
func (s *step) onPeerMessage(from agreement.Party, data []byte) (id string, err error) {
	if from, err = agreement.ParseParty(string(from)); err != nil {
		return "", err
	}
	m, err := peer.Decode(from, data)
	if err != nil {
		return m.ID, err
	}
	ref, err := Ref(m.Instance).Canonical()
	m.Instance = peer.Instance(ref)
	if err = cmp.Or(err, m.Check(from, s.Party)); err != nil {
		return m.ID, err
	}
	switch m.Kind {
	case peer.Offer:
		return m.ID, s.onPartOffer(m)
	case peer.Report:
		return m.ID, s.onPartReport(from, m)
	}
	return m.ID, s.onSiteMessage(from, m)
}
