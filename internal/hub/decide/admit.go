package decide

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

func refusef(code agreement.Code, format string, args ...any) error {
	return &agreement.Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

// admit applies the registry to an outcome. It may take listeners out of a conversation's outcome, or turn it into
// failure: a manager cannot correct a refused one, and would stay in doubt for ever.
func (s *step) admit(sender agreement.Party, o *agreement.Outcome) error {
	find := lookup(s.tx)
	from := find(sender)
	if from == nil || from.Revoked || from.Kind != trust.Party {
		return refusef(agreement.CodeForbidden, "%s is not a party of this hub", sender)
	}
	// A repeat gets its first answer, whatever the operator has changed since.
	_, repeat := s.voteOf(sender)
	if !repeat {
		if err := s.checkSignature(from, o); err != nil {
			return err
		}
	}
	conversation := subject.IsConversation(o.Scope)
	var barred error
	o.Notify = slices.DeleteFunc(o.Notify, func(name agreement.Party) bool {
		err := find.MayAddress(from, name, true)
		barred = cmp.Or(barred, err)
		return err != nil
	})
	if barred != nil && !conversation && !repeat && s.Result == nil {
		return barred
	}
	// Who was named in the terms may speak to the end, whatever the operator has changed since.
	if len(s.Votes) > 0 || s.Result != nil {
		return nil
	}
	for _, party := range o.Parties {
		err := find.MayAddress(from, party, false)
		if refusal, ok := errors.AsType[*agreement.Refusal](err); ok && conversation {
			o.Outcome, o.Digest, o.Signature, o.Reason = agreement.Failure, "", "", "barred by the hub: "+refusal.Message
			s.Only = sender
		} else if err != nil {
			return err
		}
	}
	waits := o.Outcome == agreement.Success || o.Rule != agreement.All
	// A responder does not choose to open one, so each initiator can use up only a share of its own.
	s.opener = sender
	if parts := strings.Split(o.Scope, "/"); conversation && len(parts) > 2 && parts[2] != string(sender) && slices.Contains(o.Parties, agreement.Party(parts[2])) {
		s.opener += agreement.Party("/" + parts[2])
	}
	if limit := from.Limits.Open; limit > 0 && waits && countOpened(s.tx, s.opener, 0) >= limit {
		return refusef(agreement.CodeLimit, "%s has opened %d agreements that have no result, which is its limit: wait, or ask the operator", sender, limit)
	}
	return nil
}

func (s *step) checkSignature(from *trust.Member, o *agreement.Outcome) error {
	if o.Signature == "" {
		if from.MustSign {
			return refusef(agreement.CodeSignature, "%s must sign its outcomes: use its credentials file with partner or the Go client", from.Name)
		}
		return nil
	}
	key, err := keys.Verify(o.Signature, agreement.Statement(agreement.Key(s.key.Name), from.Name, o.Outcome, o.Digest))
	if err != nil {
		return refusef(agreement.CodeSignature, "%v", err)
	}
	if !slices.ContainsFunc(from.ValidKeys(s.tx.Now()), func(k trust.Key) bool { return k.Signing == key }) {
		return refusef(agreement.CodeSignature, "%s is not a valid signing key of %s: use the newest credentials file", key, from.Name)
	}
	return nil
}

// reinstate takes back a result that this hub has signed, and has forgotten in a restore.
func (m Machine) reinstate(tx *machine.Tx, sender agreement.Party, data []byte) error {
	key := signer(tx)
	if key == nil {
		return errors.New("this hub has no credentials, so it has signed nothing")
	}
	result, err := agreement.ParseResult(bytes.Clone(data))
	if err == nil {
		_, err = result.Verify(agreement.Keys{Hub: []agreement.PublicKey{agreement.PublicKey(key.Public())}})
	}
	if err != nil {
		return refusef(agreement.CodeSignature, "%v", err)
	}
	s := m.load(tx, EntryKey(result.ID, result.Key))
	switch {
	case bytes.Equal(s.Result, data):
		return nil
	case s.Result != nil:
		return &agreement.Refusal{Code: agreement.CodeConflict, ID: result.ID, Key: result.Key,
			Message: fmt.Sprintf("the agreement was decided again after the restore, and that result stands; the earlier one was %s", result.Result)}
	}
	s.setTerms(result.Terms)
	s.Result = result.Bytes()
	s.addListeners([]agreement.Party{sender})
	s.publish(result.Reason)
	return nil
}

// sign appends the hub's signature to a result, as its last member.
func sign(key *keys.Secret, result []byte) ([]byte, error) {
	signature, err := key.Sign(result)
	return fmt.Appendf(result[:len(result)-1], `,"signature":%q}`, signature), err
}

// noteOpen counts an agreement against the party that has opened it, from when it first has to wait.
func (s *step) noteOpen() {
	if s.opener != "" {
		s.Opener = s.opener
		countOpened(s.tx, s.opener, 1)
	}
	s.tx.Put(s.key, machine.Entry{Value: codec.Encode(s.record), Due: s.Deadline.Time()})
}
