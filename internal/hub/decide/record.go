package decide

import (
	"fmt"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A record is an agreement as it is stored. Once there is a result, that holds the terms and the votes.
type record struct {
	Scope    string            `cbor:"1,keyasint,omitempty"`
	Parties  []agreement.Party `cbor:"2,keyasint,omitempty"`
	Rule     agreement.Rule    `cbor:"3,keyasint,omitempty"`
	Votes    []vote            `cbor:"4,keyasint,omitempty"`
	Deadline codec.Time        `cbor:"5,keyasint,omitempty"`
	Named    bool              `cbor:"6,keyasint,omitempty"` // an outcome named the deadline

	Listeners []agreement.Party `cbor:"7,keyasint,omitempty"`
	Result    []byte            `cbor:"8,keyasint,omitempty"`
	Late      []vote            `cbor:"9,keyasint,omitempty"`

	FixedDeadline codec.Time      `cbor:"10,keyasint,omitempty"`
	FixedDigest   string          `cbor:"11,keyasint,omitempty"`
	Opener        agreement.Party `cbor:"12,keyasint,omitempty"` // whose limit it counts against
	Only          agreement.Party `cbor:"13,keyasint,omitempty"` // the one party that was told, if the others are barred
}

// A vote is an outcome without its terms.
type vote struct {
	Party     agreement.Party   `cbor:"1,keyasint"`
	Outcome   agreement.Verdict `cbor:"2,keyasint"`
	At        codec.Time        `cbor:"3,keyasint"`
	Digest    string            `cbor:"4,keyasint,omitempty"`
	Reason    string            `cbor:"5,keyasint,omitempty"`
	Signature string            `cbor:"6,keyasint,omitempty"`
	Trace     string            `cbor:"7,keyasint,omitempty"`
}

func (v vote) describe() string {
	if v.Digest == "" {
		return string(v.Outcome)
	}
	return fmt.Sprintf("%s with digest %s", v.Outcome, v.Digest)
}

func (r *record) voteOf(party agreement.Party) (vote, bool) {
	if i := slices.IndexFunc(r.Votes, func(v vote) bool { return v.Party == party }); i >= 0 {
		return r.Votes[i], true
	}
	return vote{}, false
}

// unpack takes the terms and the votes out of the result again.
func (r *record) unpack() error {
	result, err := agreement.ParseResult(r.Result)
	if err != nil {
		return fmt.Errorf("%w: %w", machine.ErrDamaged, err)
	}
	r.setTerms(result.Terms)
	for _, party := range result.Parties {
		if s, ok := result.Outcomes[party]; ok {
			r.Votes = append(r.Votes, vote{party, s.Outcome, codec.At(s.At), s.Digest, s.Reason, s.Signature, s.Traceparent})
		}
	}
	return nil
}

func (r *record) terms(id string) agreement.Terms {
	return agreement.Terms{ID: id, Scope: r.Scope, Parties: r.Parties, Rule: r.Rule, Fixed: agreement.Fixed{Deadline: r.FixedDeadline.Time(), Digest: r.FixedDigest}}
}

func (r *record) setTerms(t agreement.Terms) {
	r.Scope, r.Parties, r.Rule, r.FixedDeadline, r.FixedDigest = t.Scope, t.Parties, t.Rule, codec.At(t.Fixed.Deadline), t.Fixed.Digest
}

func byParty(votes []vote) map[agreement.Party]agreement.StoredOutcome {
	m := make(map[agreement.Party]agreement.StoredOutcome, len(votes))
	for _, v := range votes {
		m[v.Party] = agreement.StoredOutcome{Outcome: v.Outcome, At: v.At.Time(), Digest: v.Digest, Reason: v.Reason, Signature: v.Signature, Traceparent: v.Trace}
	}
	return m
}

func (r *record) missing(outcomes map[agreement.Party]agreement.StoredOutcome) (missing []agreement.Party) {
	for _, party := range r.Parties {
		if _, ok := outcomes[party]; !ok {
			missing = append(missing, party)
		}
	}
	return missing
}

// Result returns the bytes of an agreement's result, or nil while it is open.
func Result(entry machine.Entry) ([]byte, error) {
	r, err := codec.Decode[record](entry.Value)
	return r.Result, err
}

// Status returns the view of an agreement's entry.
func Status(c machine.Change) (agreement.Status, error) {
	r, err := codec.Decode[record](c.Entry.Value)
	if err != nil {
		return agreement.Status{}, err
	}
	if r.Result == nil {
		outcomes := byParty(r.Votes)
		return agreement.Status{
			Key: agreement.Key(c.Key.Name), Terms: r.terms(c.Key.Group), State: agreement.StateOpen,
			Outcomes: outcomes, Missing: r.missing(outcomes), Deadline: r.Deadline.Time(), Listeners: r.Listeners,
		}, nil
	}
	result, err := agreement.ParseResult(r.Result)
	status := result.Status()
	status.Listeners, status.Late = r.Listeners, byParty(r.Late)
	return status, err
}
