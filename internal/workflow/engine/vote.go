package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// A Vote leaves a scope's verdict to a result: that of a two-phase commit, of a part's end, or of a conversation.
type Vote struct {
	Wait    Wait              `cbor:"1,keyasint"`
	Scope   string            `cbor:"2,keyasint,omitempty"`
	Parties []agreement.Party `cbor:"3,keyasint,omitempty"`
	Talk    *Conversation     `cbor:"4,keyasint,omitempty"`
	// Digest is that of the received document.
	Digest  string `cbor:"5,keyasint,omitempty"`
	Decided bool   `cbor:"6,keyasint,omitempty"`
}

func (f *Frame) newVote(scope string, parties ...agreement.Party) (*Vote, error) {
	self := f.reader.Party
	o, err := agreement.Outcome{ID: f.Key.Group, Scope: scope, Parties: append(parties, self), Outcome: agreement.Success}.Canonical(self)
	return &Vote{Wait: resultWait(o.Terms()), Scope: o.Scope, Parties: o.Parties}, err
}

// beginVote finds the parties of a two-phase commit. If there are no others, the engine's own commit is the decision.
func (r *run) beginVote() error {
	if r.block.Transaction != plan.TwoPhase {
		return nil
	}
	names, err := r.block.Parties.Texts(r.vars)
	if err != nil {
		return err
	}
	var parties []agreement.Party
	for _, name := range names {
		party, err := agreement.ParseParty(name)
		if err != nil {
			return err
		}
		parties = append(parties, party)
	}
	usual := r.block.Name
	if r.Sites != nil {
		parties, usual = append(append(parties, r.home()), r.Sites.parties()...), usual+"/"+string(r.home())
	}
	parties = slices.DeleteFunc(parties, func(p agreement.Party) bool { return p == r.Party })
	if len(parties) == 0 {
		return nil
	}
	scope, err := r.block.Scope.Text(r.vars, usual)
	if err != nil {
		return err
	}
	// Each item, and each further run, is an agreement of its own.
	for part := range strings.SplitSeq(r.Key.Name, "/") {
		if _, run, again := strings.Cut(part, "#"); again {
			scope += "/run-" + run
		} else if part[0] >= '0' && part[0] <= '9' && !strings.Contains(part, "@") {
			scope += "/" + part
		}
	}
	vote, err := r.newVote("process/"+scope, parties...)
	if err != nil {
		return err
	}
	if r.inUse(vote) || !r.claim(vote) {
		if !r.follows() { // its sites must not begin, or they would say failure in the other's agreement
			r.Sites, r.Untold = nil, nil
		}
		return r.sharedAgreement(vote)
	}
	r.Vote = vote
	return nil
}

func (f *Frame) outcome(v *Vote, verdict plan.State, reason, digest string, timeout time.Duration) agreement.Outcome {
	o := agreement.Outcome{ID: f.Key.Group, Scope: v.Scope, Parties: v.Parties, Rule: agreement.All, Outcome: agreement.Success, Digest: digest}
	o.Timeout = min(timeout, agreement.MaxTimeout)
	if verdict != plan.Done {
		o.Outcome, o.Reason, o.Digest = agreement.Failure, reason, ""
	}
	return o
}

// vote says the scope's verdict. From a success on, only the result can end it.
func (r *run) vote() {
	v, reason := r.Vote, ""
	if r.Verdict == plan.Failed {
		reason = r.publicReason()
	}
	if v.Talk != nil {
		r.give(Errand{Verb: Respond, Wait: v.Wait, Talk: v.Talk, Digest: v.Digest, Document: r.Output, Reason: reason})
		return
	}
	digest, timeout := "", time.Duration(0)
	if r.Part != nil {
		digest = digestOf(r.Output)
		r.Untold = append(r.Untold, Untold{To: r.home(), Kind: linkReport})
	}
	if r.Urgency != 0 {
		timeout = max(time.Duration(r.Urgency-r.now), time.Second)
	}
	r.say(r.outcome(v, r.Verdict, reason, digest, timeout))
}

// digestOf leaves out where references are held, which differs from party to party.
func digestOf(parts ...Data) string {
	var texts []string
	for _, data := range parts {
		texts = append(texts, string(Reference.ReplaceAll(data, []byte("$1"))))
	}
	return fmt.Sprintf("%x", hash(texts...))
}

// decide takes the result. A failure may come at any time.
func (r *run) decide(e *Event) {
	r.unwait(itself, &r.Vote.Wait)
	r.Vote.Decided = true
	switch prepared := r.Phase == voting && r.Verdict == plan.Done; {
	case r.Phase > voting:
		return
	case e.Error != "" && r.Verdict != plan.Failed:
		r.Verdict, r.Output = "", nil
		r.stop(plan.Failed, e.Error)
	case prepared && r.Vote.Talk == nil && r.Part == nil && r.Sites == nil && !r.claim(r.Vote): // release 0.1.0 has prepared two
		r.Verdict, r.Output = "", nil
		r.stop(plan.Failed, r.sharedAgreement(r.Vote).Error())
	case e.Error != "" || prepared:
	case r.Vote.Talk != nil: // somebody else has answered, and the other party goes by that
		r.Verdict, r.Reason = plan.Done, ""
	default:
		r.stop(plan.Failed, "the agreement had succeeded before this process was prepared: is its id used twice?")
	}
	r.Phase = stopping
}
