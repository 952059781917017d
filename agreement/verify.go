package agreement

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/rule"
)

// A PublicKey is an Ed25519 key as NATS writes it: 56 characters, starting with U.
type PublicKey string

// Keys are the public keys that the verifier has pinned. Get them from their owners, never from the evidence.
type Keys struct {
	Hub     []PublicKey
	Parties map[Party][]PublicKey
}

// Statement returns the bytes that a party signs.
func Statement(key Key, party Party, outcome Verdict, digest string) []byte {
	return []byte(strings.Join([]string{"synservice/outcome/1", string(key), string(party), string(outcome), digest}, "\n"))
}

// Verify checks a result offline, and returns the parties whose outcomes their own pinned keys prove.
//
// The hub must have signed it. A success of a party whose key is pinned must bear that party's signature, so the hub
// cannot have invented it. For everything else the hub is trusted: the other outcomes, all times, and so any timeout.
func (r Result) Verify(pinned Keys) (proven []Party, err error) {
	// Parse the bytes again, since the caller may have changed the fields.
	if r, err = ParseResult(r.raw); err != nil {
		return nil, err
	}
	signed, ok := bytes.CutSuffix(r.raw, []byte(`,"signature":"`+r.Signature+`"}`))
	if !ok {
		return nil, errors.New(
			"the result is not signed: its hub had no credentials when it was decided, or it has been rewritten")
	}
	signer, err := keys.Verify(r.Signature, slices.Concat(signed, []byte("}")))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the result has been changed: %w", err)
	case !slices.Contains(pinned.Hub, PublicKey(signer)):
		return nil, fmt.Errorf("the result is signed by %s, which is not a pinned key of the hub", signer)
	}
	if err := r.checkConsistent(); err != nil {
		return nil, fmt.Errorf("the hub has signed a wrong result: %w", err)
	}
	for _, party := range r.Parties {
		o, counted := r.Outcomes[party]
		if !counted || len(pinned.Parties[party]) == 0 || o.Outcome == Failure && o.Signature == "" {
			continue
		}
		if o.Signature == "" {
			return nil, fmt.Errorf("the success of %s is not signed, and a key of %[1]s is pinned", party)
		}
		signer, err := keys.Verify(o.Signature, Statement(r.Key, party, o.Outcome, o.Digest))
		if err != nil {
			return nil, fmt.Errorf("the outcome of %s: %w", party, err)
		}
		const unpin = "so no key of that party proves it: remove its keys from the pinned ones to rely on the hub's word"
		switch {
		case slices.Contains(pinned.Parties[party], PublicKey(signer)):
		case o.Inferred != "":
			return nil, fmt.Errorf("the outcome of %s was inferred by a bridge, %s", party, unpin)
		case o.Hosted:
			return nil, fmt.Errorf("the outcome of %s is signed by the hub, which hosted it, %s", party, unpin)
		default:
			return nil, fmt.Errorf("the outcome of %s is signed by %s, which is not a pinned key of %[1]s", party, signer)
		}
		proven = append(proven, party)
	}
	return proven, nil
}

// checkConsistent makes sure that a success follows from the outcomes that the result states.
func (r Result) checkConsistent() error {
	if r.Terms.Key() != r.Key {
		return errors.New("its key is not that of its terms")
	}
	if !r.Succeeded() {
		return nil
	}
	parsed, _, err := rule.Parse(string(r.Rule), names(r.Parties))
	if err != nil {
		return err
	}
	digest := r.Digest()
	if len(r.Parties) < 2 || !parsed.Holds(func(party string) bool {
		o := r.Outcomes[Party(party)]
		return o.Outcome == Success && o.Digest == digest && o.At.Before(r.Deadline)
	}) {
		return errors.New("the successes that it states, in time and about the same bytes, do not meet its rule")
	}
	return nil
}

// Digest is the digest that the parties agreed on, if the result is success.
func (r Result) Digest() string {
	if r.Rule != All || len(r.Parties) == 0 {
		return r.Fixed.Digest
	}
	return r.Outcomes[r.Parties[0]].Digest
}
