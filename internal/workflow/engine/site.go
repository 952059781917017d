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

// maxSites bounds the other parties that one instance runs at.
const maxSites = 16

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
		if t.Site == "" {
			continue
		}
		if cmp.Or(s.Of[t.Name], t.Site) != t.Site {
			return nil, store.Refuse(agreement.CodeForbidden, "%s must run at %s, as its definition says", t.Name, t.Site)
		}
		s.Of[t.Name] = t.Site
	}
	if len(s.parties()) > maxSites {
		return nil, store.Refuse(agreement.CodeLimit, "an instance runs at no more than %d sites", maxSites)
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
			r.Outbox = append(r.Outbox, queued{To: site, Kind: kind})
		}
	}
}

// halt fails the scope. Away from home it only asks for that, since the home may have told the other sites to commit.
func (r *run) halt(reason string) {
	if !r.awayFromHome() || r.Phase != running {
		r.stop(plan.Failed, reason)
	} else if !r.halted() {
		r.Sites.Failure = store.Clip(reason)
		r.queueForHome(peer.Halt)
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
	s.create(ref, scope, err)
}

// onAdmission takes the configuration's answer on whether another party may start this instance.
func (r *run) onAdmission(refusal string) {
	switch {
	case r.Part != nil: // the answer is the gateway's outcome for the hand-over
		r.Phase = awaitingHandOver
		r.submit(r.partAgreements(r.Ref(), r.home())[waitHandOver], refusal, digestOf(r.Input), 0)
	case refusal != "":
		r.stop(plan.Failed, refusal)
	default:
		r.Phase = fresh
	}
}

// queued is a message to a peer that a scope has yet to send. It is built only then, so that one step sends few bytes.
type queued struct {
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
	r.Outbox = append(r.Outbox, queued{To: r.home(), Kind: kind})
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

// audience lists the other sites that get each change of a task: the home, those with tasks whose gates or expressions
// name it, and those with tasks in its loop.
func (f *Frame) audience(t *plan.Task) []agreement.Party {
	sites := []agreement.Party{f.home()}
	for reader := range (t.Readers | t.Loop).All {
		sites = append(sites, f.site(reader))
	}
	slices.Sort(sites)
	return slices.DeleteFunc(slices.Compact(sites), func(site agreement.Party) bool { return site == f.site(t.Index) })
}

func (f *Frame) inAudience(t *plan.Task) bool { return slices.Contains(f.audience(t), f.reader.Party) }

// broadcastState reports a change of a local task to its audience.
func (r *run) broadcastState(t *plan.Task) {
	if r.Sites == nil {
		return
	}
	r.Sites.Clock[t.Index].Changes++
	state := &r.Tasks[t.Index]
	m := peer.Message{
		Kind: peer.State, Instance: r.instance(), Task: t.Index, Clock: r.Sites.Clock,
		State: state.State, Round: state.Round, Reason: state.Reason, Forced: int(state.Forced),
		Stuck: state.Stuck && state.Deadline == 0, // a deadline will end it, and the other sites do not know of that
	}
	if state.State == plan.Done {
		m.Output = state.Output
	}
	r.sendToPeers(jsondata.Marshal(&m), r.audience(t)...)
}

// applyBuffered applies one buffered message that is now in order, and reports whether there was one.
func (r *run) applyBuffered() bool {
	if r.Sites == nil {
		return false
	}
	if end := peer.BufferedEnd(r, r.Key, r.home()); end != nil {
		r.stop(end.State, end.Reason)
		return true
	}
	for _, t := range r.block.Tasks {
		if r.local(t.Index) || r.halted() {
			continue
		}
		next := peer.BufferedChange(r, r.Key, r.site(t.Index), t.Index, r.Sites.Clock[t.Index].Changes+1)
		if next != nil && len(next.Clock) == len(r.Tasks) && r.inAudience(t) && r.inOrder(t, next.Clock) {
			r.apply(t, next)
			return true
		}
	}
	return false
}

// applyIfInOrder reports false for a State message that has come early. It applies any other, or drops it if it is
// a repeat or is not from the task's site.
func (r *run) applyIfInOrder(from agreement.Party, m peer.Message) bool {
	if len(m.Clock) != len(r.Tasks) || r.site(m.Task) != from || r.halted() {
		return true
	}
	t := r.block.Tasks[m.Task]
	if !r.inAudience(t) || m.Clock[m.Task].Changes <= r.Sites.Clock[m.Task].Changes {
		return true
	}
	if !r.inOrder(t, m.Clock) {
		return false
	}
	r.apply(t, m.Update())
	return true
}

// inOrder reports whether this site has applied all that led to a change. Sites apply changes in this causal order, however
// the messages travel: otherwise a task could start on the report of its predecessor, and read an earlier task whose output
// has not arrived. If the change restarts a loop, that loop must also have no task running here.
func (r *run) inOrder(changed *plan.Task, theirs peer.Clock) bool {
	for i, t := range r.block.Tasks {
		missing := theirs[i].Changes - r.Sites.Clock[i].Changes
		notNext := t == changed && missing != 1
		causeMissing := t != changed && missing > 0 && (r.local(i) || r.inAudience(t))
		loopBusy := theirs[i].Loops > r.Sites.Clock[i].Loops && (r.local(i) || r.busyIn(t.Loop))
		if notNext || causeMissing || loopBusy {
			return false
		}
	}
	return true
}

func (r *run) apply(t *plan.Task, u *peer.Update) {
	if err := r.fits(min(len(u.Output), jsondata.MaxBytes)); err != nil {
		r.halt(err.Error())
		return
	}
	overtaken := false
	for i, other := range r.block.Tasks {
		ours, theirs := &r.Sites.Clock[i], u.Clock[i]
		if theirs.Loops > ours.Loops {
			r.resetLoop(other)
		}
		overtaken = overtaken || theirs.Loops < ours.Loops && other.Loop.Has(t.Index)
		ours.Changes, ours.Loops = max(ours.Changes, theirs.Changes), max(ours.Loops, theirs.Loops)
	}
	state, forced := &r.Tasks[t.Index], forcedEnd(u.Forced)
	state.Round = u.Round
	if u.State != plan.Executing {
		state.Output, state.Reason = u.Output, u.Reason
	}
	// Overtaken means that a task outside the loop started this one, while the loop restarted at another site.
	// The change then belongs to an earlier iteration, and counts only if it is a failure that ends the instance.
	fatal := u.State != plan.Executing && u.State != plan.Done && !t.Caught && forced != forcedStop
	if overtaken && !fatal {
		return
	}
	state.State, state.Stuck, state.Began = u.State, u.Stuck && u.State == plan.Executing, cmp.Or(state.Began, r.now)
	if state.ended() {
		r.Ends++
		state.Forced, state.Order, state.Ended = forced, r.Ends, r.now
	}
}

func (r *run) busyIn(loop plan.TaskSet) bool {
	running := func(task int) bool { return r.local(task) && r.Tasks[task].State == plan.Executing }
	return slices.ContainsFunc(slices.Collect(loop.All), running)
}
