package protocol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// Duplicates says what becomes of a document whose identity is open or agreed under another id. Empty means FlagDuplicates.
type Duplicates string

// The policies.
const (
	AllowDuplicates  Duplicates = "allow"
	FlagDuplicates   Duplicates = "flag"
	RefuseDuplicates Duplicates = "refuse"
)

// maxHolders bounds the open conversations that one identity remembers. Only allow and flag can bring about more than one.
const maxHolders = 64

// A holder is a conversation that has claimed an identity. It may have failed since.
type holder struct {
	ID  string   `cbor:"1,keyasint"`
	PIP pip.Code `cbor:"2,keyasint"`
}

// A Getter reads an entry, as [machine.State.Get] does.
type Getter func(machine.Key) (machine.Entry, bool, error)

func identityKey(r Ref, i Identity) machine.Key {
	name := strings.Join([]string{string(r.Initiator), string(r.Responder), i.Type, i.Year, i.Sequence}, "\n")
	return machine.Key{Group: identityGroup + i.Number, Name: name}
}

// mayBeAgreed reports whether the conversation has succeeded, or still can.
func (c *Conversation) mayBeAgreed() bool {
	if c.End != "" {
		return c.agreed() && c.Reported == ""
	}
	return c.Communication.Outcome != agreement.Failure && c.FinalOutcome() != agreement.Failure
}

// A Claim is the state of an identity between two parties.
type Claim struct {
	// Original is the first conversation with the identity that is open or agreed, or nil.
	Original *Conversation
	// Failed are those before it. Only the latest few are remembered.
	Failed []*Conversation

	holders []holder // from Original on
}

// ClaimOf looks up an identity between the parties of r. It leaves out the conversation r itself.
func ClaimOf(get Getter, self agreement.Party, r Ref, identity Identity) (claim Claim, _ error) {
	entry, claimed, err := get(identityKey(r, identity))
	if !claimed || err != nil {
		return claim, err
	}
	stored, err := codec.Decode[[]holder](entry.Value)
	if err != nil {
		return claim, err
	}
	holders := slices.DeleteFunc(*stored, func(h holder) bool { return h == holder{r.ID, r.PIP} })
	for i, h := range holders {
		r.ID, r.PIP = h.ID, h.PIP
		entry, stored, err := get(r.Key())
		if err != nil {
			return claim, err
		} else if !stored { // its restore was refused
			continue
		}
		switch c, err := Load(self, r.Key(), entry); {
		case err != nil:
			return claim, err
		case c.Identity() != identity: // it has been corrected
		case c.mayBeAgreed():
			claim.Original, claim.holders = c, holders[i:]
			return claim, nil
		default:
			claim.Failed = append(claim.Failed, c)
		}
	}
	return claim, nil
}

// Refusal is the error for a duplicate of the claim's Original.
func (c Claim) Refusal() error { return refuse(agreement.CodeDuplicate, "%s", c.describe()) }

func (c Claim) describe() string {
	state := "is open"
	if c.Original.End != "" {
		state = "has been agreed"
	}
	h := c.Original.Header
	return fmt.Sprintf("%s %s %s under the id %s",
		strings.ToLower(h.Kind.Title()), h.Number, state, c.Original.ID)
}

func (s *step) claimOf(h *Header) Claim {
	if h.Identity(s.PIP) == (Identity{}) {
		return Claim{}
	}
	claim, err := ClaimOf(func(key machine.Key) (machine.Entry, bool, error) {
		entry, ok := s.tx.Get(key)
		return entry, ok, nil
	}, s.Self, s.Ref, h.Identity(s.PIP))
	s.tx.Fail(err)
	return claim
}

// identify gives the conversation its request's header, and adds it to the holders of that identity.
func (s *step) identify(h *Header, claim Claim, policy Duplicates) {
	s.Header, s.DuplicateOf, s.changed = h, "", true
	s.index()
	if claim.Original != nil && policy != AllowDuplicates {
		s.DuplicateOf = claim.Original.ID
	}
	for _, failed := range claim.Failed { // the document has come again, if under another id
		s.dismiss(failed.failureNotice().Key())
	}
	s.noteOtherNumber()
	// In mode full, a success stands for good.
	taken := claim.Original != nil && claim.Original.End != "" && claim.Original.Terms.Mode == Full
	if s.Identity() != (Identity{}) && !taken && len(claim.holders) < maxHolders {
		holders := append(claim.holders, holder{s.ID, s.PIP}) //nolint:gocritic // the claim is not used again
		s.tx.Put(identityKey(s.Ref, s.Identity()), machine.Entry{Value: codec.Encode(&holders), Closed: true})
	}
}

// identifyOwn takes the header of a request that is about to be sent, unless it is a duplicate that must not be.
func (s *step) identifyOwn(c Command) error {
	h, policy := c.Header, c.Duplicates
	claim := s.claimOf(h)
	if claim.Original != nil && policy == RefuseDuplicates {
		return claim.Refusal()
	}
	for _, failed := range claim.Failed {
		if err := failed.CheckDoubt(c.Anyway); err != nil {
			return err
		}
	}
	s.identify(h, claim, policy)
	return nil
}

// overtook reports whether this retry has come before the result of the attempt that it follows, which is on its way.
func (s *step) overtook(original *Conversation) bool {
	return original != nil && original.End == "" && original.Terms.Mode != None && s.Terms.RetryOf != "" &&
		(original.RetriedAs != "" || original.FirstID() == s.FirstID())
}
