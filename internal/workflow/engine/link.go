package engine

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
)

type linkKind string

const (
	linkOffer  linkKind = "offer"  // hands a part over
	linkReport linkKind = "report" // tells of the part
	linkBegin  linkKind = "begin"  // starts an instance at a site
	linkState  linkKind = "state"  // tells of one task
	linkEnd    linkKind = "end"    // gives a site the instance's verdict
	linkHalt   linkKind = "halt"   // asks the home to end the instance as failed
	linkClosed linkKind = "closed" // says that a site has nothing left to do
)

// A link is a message from one party's engine to another's. Each may come twice, and in any order.
type link struct {
	Version int      `json:"version,omitzero"`
	Kind    linkKind `json:"kind"`
	// Ref is the instance at the gateway or site. Its From is the submitter, or the home of a distributed instance.
	Ref

	Digest string                     `json:"digest,omitzero"`
	Sites  map[string]agreement.Party `json:"sites,omitempty"`
	Via    []agreement.Party          `json:"via,omitempty"`
	Input  Data                       `json:"input,omitzero"`

	State   plan.State `json:"state,omitzero"`
	Output  Data       `json:"output,omitzero"`
	Reason  string     `json:"reason,omitzero"`
	Outline Data       `json:"outline,omitzero"`

	// Task is an index, since all sites have the same definition.
	Task  int  `json:"task,omitzero"`
	Round int  `json:"round,omitzero"`
	Doom  doom `json:"doom,omitzero"`
	Stuck bool `json:"stuck,omitzero"`
	Past  past `json:"past,omitzero"`
}

// Untold is a link that a scope owes. It is written when its turn comes, so that one step sends few.
type Untold struct {
	To   agreement.Party `cbor:"1,keyasint"`
	Kind linkKind        `cbor:"2,keyasint"`
}

func (s *step) mail(to agreement.Party, l link) { s.mailAll([]agreement.Party{to}, marshal(&l)) }

// mailAll leaves to a note those for whom the step has no room.
func (s *step) mailAll(parties []agreement.Party, data Data) {
	for i, to := range parties {
		if i > 0 && s.spent+len(data) > stepBudget {
			s.send(machine.Key{}, note{Kind: noteMail, Parties: parties[i:], Link: data})
			return
		}
		s.spent += len(data)
		s.tx.Send(machine.Output{Subject: s.Namespace.Link(string(to), string(s.Party)), Data: data})
	}
}

// tell sends one link that is owed, and reports whether there was one.
func (r *run) tell() bool {
	if len(r.Untold) == 0 {
		return false
	}
	u := r.Untold[0]
	r.Untold = r.Untold[1:]
	l := link{Kind: u.Kind, Ref: r.Ref(), State: r.Verdict, Reason: r.Reason}
	switch l.From = r.home(); u.Kind {
	case linkBegin:
		l.Digest, l.Sites, l.Input = r.Scope.Definition, r.Sites.Of, r.Input
	case linkHalt:
		l.Reason = r.Sites.Failure
	case linkReport:
		l.Output, l.Outline, l.Reason = r.Output, r.outline(), "" // the outcome has the public reason
	case linkOffer, linkState, linkEnd, linkClosed:
	}
	r.mail(u.To, l)
	return true
}

func (s *step) link(from agreement.Party, data []byte) (id string, err error) {
	if from, err = agreement.ParseParty(string(from)); err != nil {
		return "", err
	}
	// A reference can be fetched only from whoever has sent it.
	data, err = compact(data, maxLinkDepth)
	if err != nil {
		return "", refuse(agreement.CodeMalformed, "%v", err)
	}
	data = Reference.ReplaceAll(data, fmt.Appendf(nil, `{"$$ref":"${1}@%s"}`, from))
	var l link
	if err := json.Unmarshal(data, &l); l.Version > Version {
		return l.ID, refuse(agreement.CodeVersion, "the link has version %d, and this release knows %d", l.Version, Version)
	} else if err != nil {
		return l.ID, refuse(agreement.CodeMalformed, "%v", err)
	}
	if l.Ref, err = l.Canonical(); err != nil {
		return l.ID, err
	}
	for _, value := range []*Data{&l.Input, &l.Output, &l.Outline} {
		// The holder's name may have grown.
		*value, _ = compact(*value, maxLinkDepth)
		if len(*value) > MaxValue+MaxValue/8 {
			return l.ID, refuse(agreement.CodeLimit, "a value has %d bytes, and the limit is %d", len(*value), MaxValue)
		}
	}
	l.Reason = clip(l.Reason)
	fromHome := l.Kind == linkOffer || l.Kind == linkBegin || l.Kind == linkEnd
	switch forPart := l.Kind == linkOffer || l.Kind == linkReport; {
	case from == s.Party || l.From == "" || fromHome && l.From != from || forPart != (l.Part != ""):
		return l.ID, refuse(agreement.CodeNotAParty, "%s cannot send this about an instance of %.70s", from, l.From)
	case l.Kind == linkOffer:
		return l.ID, s.partOffered(l)
	case l.Kind == linkReport:
		return l.ID, s.partReported(from, l)
	}
	return l.ID, s.siteLink(from, l)
}
