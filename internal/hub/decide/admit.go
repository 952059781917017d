package decide

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/subject"
)

// admit checks an outcome against the registry. A conversation manager cannot correct a refused outcome, and would stay
// in doubt for ever. So where a conversation names someone whom it may not, admit changes o and does not refuse it.
func (s *step) admit(in *submitted, o *agreement.Outcome) error {
	sender, members := in.sender, trust.Members(s.tx)
	from, err := members.Party(sender)
	if err != nil {
		return err
	}
	signer := from
	if from.StandInFor == "" {
		o.Inferred = ""
	} else if signer, err = members.Party(from.StandInFor); err != nil {
		return err
	} else if len(o.Parties) == 2 {
		o.Inferred = cmp.Or(o.Inferred, agreement.NoReceipt)
	}
	// A repeat gets its first answer, whatever the operator has changed since.
	_, repeat := outcomeOf(s.Outcomes, sender)
	if !repeat {
		if err := s.checkSignature(from, signer, in); err != nil {
			return err
		}
	}
	conversation := subject.IsConversation(o.Scope)
	var badListener error
	o.Notify = slices.DeleteFunc(o.Notify, func(name agreement.Party) bool {
		err := members.MayAddress(from, name, true)
		badListener = cmp.Or(badListener, err)
		return err != nil
	})
	if badListener != nil && !conversation && !repeat && s.Result == nil {
		return badListener
	}
	// Only the first outcome has its parties checked. They can all finish, whatever the operator changes later.
	if !s.isNew() {
		return nil
	}
	for _, party := range o.Parties {
		err := members.MayAddress(from, party, false)
		if refusal, ok := errors.AsType[*agreement.Refusal](err); ok && conversation {
			o.Outcome, o.Digest, o.Signature, o.Reason = agreement.Failure, "", "", "barred by the hub: "+refusal.Message
			s.OnlyParty, s.hosted = sender, false
		} else if err != nil {
			return err
		}
	}
	s.opener = openCounter(sender, o)
	mayStayOpen := o.Outcome == agreement.Success || o.Rule != agreement.All
	limit := from.Limits.Open
	if limit > 0 && conversation {
		limit += trust.Allowance(s.tx)
	}
	if limit > 0 && mayStayOpen && entries.Add(s.tx, s.opener, 0) >= limit {
		return entries.Refusef(agreement.CodeLimit,
			"%s has opened %d agreements that have no result, which is its limit: wait, or ask the operator", sender, limit)
	}
	return nil
}

// openCounter names the counter of open agreements that a first outcome is charged to. A responder does not choose its
// conversations, so it has a separate counter for each initiator: no initiator can use up the responder's whole limit.
func openCounter(sender agreement.Party, o *agreement.Outcome) string {
	if parts := strings.Split(o.Scope, "/"); subject.IsConversation(o.Scope) && len(parts) > 2 {
		if initiator := agreement.Party(parts[2]); initiator != sender && slices.Contains(o.Parties, initiator) {
			return string(sender + "/" + initiator)
		}
	}
	return string(sender)
}

// checkSignature takes the keys from signer, which for a stand-in is the party whose bridge runs it.
func (s *step) checkSignature(from, signer *trust.Member, o *submitted) error {
	if o.Signature == "" && from.MustSign {
		return entries.Refusef(agreement.CodeSignature,
			"%s must sign its outcomes: use its credentials file with partner or the Go client", from.Name)
	} else if o.Signature == "" {
		return nil
	}
	key := o.signer
	if o.signatureErr != nil {
		return entries.Refusef(agreement.CodeSignature, "%v", o.signatureErr)
	}
	// Outcomes that the hub has signed may still be under way when their party moves out, or when the hub rotates.
	if from.WasHosted {
		chain := trust.Chain(s.tx)
		s.hosted = chain.Index(key) >= chain.Stolen()
	}
	if !s.hosted && !slices.ContainsFunc(signer.ValidKeys(s.tx.Now()), func(k trust.Key) bool { return k.Signing == key }) {
		return entries.Refusef(agreement.CodeSignature,
			"%s is not a valid signing key of %s: use the newest credentials file", key, from.Name)
	}
	return nil
}
