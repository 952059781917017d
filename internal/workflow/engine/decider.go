package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/peer"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// A Decider is the agreement or the conversation whose result decides a scope: a two-phase commit, a part's end,
// or the conversation that an answer task is in.
type Decider struct {
	Wait         eventlog.Wait     `cbor:"1,keyasint"`
	Scope        string            `cbor:"2,keyasint,omitempty"` // the agreement's
	Parties      []agreement.Party `cbor:"3,keyasint,omitempty"`
	Conversation *Conversation     `cbor:"4,keyasint,omitempty"`
	Digest       string            `cbor:"5,keyasint,omitempty"` // of the conversation's received document
	Decided      bool              `cbor:"6,keyasint,omitempty"`
}

func (f *Frame) newDecider(scope string, parties ...agreement.Party) (*Decider, error) {
	o := agreement.Outcome{ID: f.Key.Group, Scope: scope, Parties: append(parties, f.reader.Party), Outcome: agreement.Success}
	o, err := o.Canonical(f.reader.Party)
	return &Decider{Wait: resultWait(o.Terms()), Scope: o.Scope, Parties: o.Parties}, err
}

// beginTwoPhase gives a two-phase block its agreement. With no other party it needs none: the engine's own commit decides.
func (r *run) beginTwoPhase() error {
	if r.block.Transaction != plan.TwoPhase {
		return nil
	}
	parties, err := r.parties(r.block.Parties)
	if err != nil {
		return err
	}
	defaultScope := r.block.Name
	if r.Sites != nil {
		parties, defaultScope = append(append(parties, r.home()), r.Sites.parties()...), defaultScope+"/"+string(r.home())
	}
	parties = slices.DeleteFunc(parties, func(p agreement.Party) bool { return p == r.Party })
	if len(parties) == 0 {
		return nil
	}
	scope, err := r.block.Scope.Text(r.vars, defaultScope)
	if err != nil {
		return err
	}
	// Each item of a list, and each further run of a task, has an agreement of its own.
	for part := range strings.SplitSeq(r.Key.Name, "/") {
		if _, run, again := strings.Cut(part, "#"); again {
			scope += "/run-" + run
		} else if part[0] >= '0' && part[0] <= '9' && !strings.Contains(part, "@") {
			scope += "/" + part
		}
	}
	d, err := r.newDecider("process/"+scope, parties...)
	if err != nil {
		return err
	}
	if r.usedWithoutClaim(d) || !r.claim(d) {
		if !r.awayFromHome() { // its sites must not begin, or they would submit failure in the other scope's agreement
			r.Sites, r.Outbox = nil, nil
		}
		return r.agreementTaken(d)
	}
	r.Decider = d
	return nil
}

// parties computes a list of parties.
func (f *Frame) parties(list *plan.Value) (parties []agreement.Party, err error) {
	names, err := list.Texts(f.vars)
	for _, name := range names {
		party, nameErr := agreement.ParseParty(name)
		parties, err = append(parties, party), cmp.Or(err, nameErr)
	}
	return parties, err
}

// submit submits this party's outcome for an agreement, again and again until the result has come.
// The outcome is success, unless there is a reason for failure.
func (r *run) submit(d *Decider, failure, digest string, timeout time.Duration) {
	o := agreement.Outcome{ID: r.Key.Group, Scope: d.Scope, Parties: d.Parties, Rule: agreement.All}
	o.Outcome, o.Digest, o.Timeout = agreement.Success, digest, min(timeout, agreement.MaxTimeout)
	if failure != "" {
		o.Outcome, o.Reason, o.Digest = agreement.Failure, failure, ""
	}
	data, err := o.MarshalJSON()
	r.Fail(err)
	r.request(Request{Verb: Submit, Wait: d.Wait, Outcome: data})
}

// submitVerdict makes the scope's verdict this party's outcome. After a success, only the result can end the scope.
func (r *run) submitVerdict() {
	d, reason := r.Decider, ""
	if r.Verdict == plan.Failed {
		reason = r.publicReason()
	}
	if d.Conversation != nil {
		r.request(Request{
			Verb: Respond, Wait: d.Wait, Conversation: d.Conversation, Digest: d.Digest, Document: r.Output, Reason: reason,
		})
		return
	}
	digest, timeout := "", time.Duration(0)
	if r.Part != nil {
		digest = digestOf(r.Output)
		r.queueForHome(peer.Report)
	}
	if r.OuterDeadline != 0 {
		timeout = max(time.Duration(r.OuterDeadline-r.now), time.Second)
	}
	r.submit(d, reason, digest, timeout)
}

// digestOf leaves out which party holds each referenced value, since that differs from party to party.
func digestOf(data Data) string {
	return fmt.Sprintf("%x", store.Hash(string(jsondata.Reference.ReplaceAll(data, []byte("$1")))))
}

// onResult takes the result of the scope's decider. A failure may come in any phase.
func (r *run) onResult(e *eventlog.Event) {
	r.unsubscribe(noTask, &r.Decider.Wait)
	r.Decider.Decided = true
	submittedSuccess := r.Phase == awaitingResult && r.Verdict == plan.Done
	localTwoPhase := r.Decider.Conversation == nil && r.Part == nil && r.Sites == nil
	switch {
	case r.Phase > awaitingResult:
		return
	case e.Error != "" && r.Verdict != plan.Failed:
		r.Verdict, r.Output = "", nil
		r.stop(plan.Failed, e.Error)
	case submittedSuccess && localTwoPhase && !r.claim(r.Decider): // release 0.1.0 has prepared two scopes for it
		r.Verdict, r.Output = "", nil
		r.stop(plan.Failed, r.agreementTaken(r.Decider).Error())
	case e.Error != "" || submittedSuccess:
	case r.Decider.Conversation != nil: // another handler has accepted the request, and the other party acts on that
		r.Verdict, r.Reason = plan.Done, ""
	default:
		r.stop(plan.Failed, "the agreement had succeeded before this process was prepared: is its id used twice?")
	}
	r.Phase = stopping
}

// claim gives a two-phase agreement to this scope for good, and reports false if another has it. The hub counts one outcome
// for each party, so a second scope with the same terms would commit on a success that was meant for the first.
func (r *run) claim(d *Decider) bool {
	key := d.Wait.Topic().Key("\x00v", 0)
	if holder := store.Load[store.Address](r, key); holder != nil {
		return holder.Key() == r.Key
	}
	store.PutClosed(r, key, new(store.AddressOf(r.Key)))
	return true
}

// usedWithoutClaim recognises an agreement of a scope that release 0.1.0 began, which wrote no claim. Either that scope
// still waits for the result, or the result is a success, which needed this party's outcome.
func (s *step) usedWithoutClaim(d *Decider) bool {
	if at := eventlog.Find(s, d.Wait.Topic()); at != nil {
		if result := eventlog.Get(s, at.Key()); result != nil && result.Error == "" {
			return true
		}
	}
	return eventlog.FindWaiter(s, d.Wait.Topic(), func(w eventlog.Waiter) bool { return w.Task == noTask }) != nil
}

// agreementTaken does not name the other instance, since a reason can reach a counterpart.
func (r *run) agreementTaken(d *Decider) error {
	name, _, _ := strings.Cut(strings.TrimPrefix(d.Scope, "process/"), "/")
	return fmt.Errorf("agreement %.100s in scope %s belongs to another instance or block with this id: "+
		`give each its own with a computed scope, such as scope: '="%s/" + sender'`,
		r.Key.Group, d.Scope, cmp.Or(name, r.block.Name))
}
