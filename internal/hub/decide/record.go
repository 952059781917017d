package decide

import (
	"fmt"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/terse"
)

// A record is an agreement as it is stored. Once it has a Result, the terms and the counted outcomes are only in that.
type record struct {
	Scope         string            `cbor:"1,keyasint,omitempty"`
	Parties       []agreement.Party `cbor:"2,keyasint,omitempty"`
	Rule          agreement.Rule    `cbor:"3,keyasint,omitempty"`
	Outcomes      []outcome         `cbor:"4,keyasint,omitempty"`
	Deadline      codec.Time        `cbor:"5,keyasint,omitempty"`
	DeadlineNamed bool              `cbor:"6,keyasint,omitempty"` // an outcome gave it, so it is not the default
	Listeners     []agreement.Party `cbor:"7,keyasint,omitempty"`
	Result        []byte            `cbor:"8,keyasint,omitempty"`
	Late          []outcome         `cbor:"9,keyasint,omitempty"`
	FixedDeadline codec.Time        `cbor:"10,keyasint,omitempty"`
	FixedDigest   string            `cbor:"11,keyasint,omitempty"`
	Opener        string            `cbor:"12,keyasint,omitempty"` // the counter of open agreements that it is charged to
	// OnlyParty is the one party that gets the result, if the registry does not let it trade with the others.
	OnlyParty agreement.Party `cbor:"13,keyasint,omitempty"`
	// Epoch is the last epoch in which the agreement was found not to be held, and so the one in which it is decided.
	Epoch uint64 `cbor:"14,keyasint,omitempty"`
	// ListedFor is the party whose [heldList] has the agreement.
	ListedFor agreement.Party `cbor:"15,keyasint,omitempty"`
	// Extended means that the end of a hold has moved the deadline. An absolute deadline then does not move it back.
	Extended bool `cbor:"16,keyasint,omitempty"`
}

// An outcome is an [agreement.Outcome] as it is stored, without its terms.
type outcome struct {
	Party     agreement.Party   `cbor:"1,keyasint"`
	Outcome   agreement.Verdict `cbor:"2,keyasint"`
	At        codec.Time        `cbor:"3,keyasint"`
	Digest    string            `cbor:"4,keyasint,omitempty"`
	Reason    string            `cbor:"5,keyasint,omitempty"`
	Signature string            `cbor:"6,keyasint,omitempty"`
	Trace     string            `cbor:"7,keyasint,omitempty"`
	Inferred  string            `cbor:"8,keyasint,omitempty"`
	Hosted    bool              `cbor:"9,keyasint,omitempty"`
}

func (o outcome) describe() string {
	if o.Digest == "" {
		return string(o.Outcome)
	}
	return fmt.Sprintf("%s with digest %s", o.Outcome, o.Digest)
}

func outcomeOf(outcomes []outcome, party agreement.Party) (outcome, bool) {
	if i := slices.IndexFunc(outcomes, func(o outcome) bool { return o.Party == party }); i >= 0 {
		return outcomes[i], true
	}
	return outcome{}, false
}

func (r *record) isNew() bool { return r.Result == nil && len(r.Outcomes) == 0 }

// unpack fills in the terms and the counted outcomes from the result.
func (r *record) unpack() error {
	result, err := agreement.ParseResult(r.Result)
	if err != nil {
		return fmt.Errorf("%w: %w", machine.ErrDamaged, err)
	}
	r.setTerms(result.Terms)
	for _, party := range result.Parties {
		if o, ok := result.Outcomes[party]; ok {
			counted := outcome{
				party, o.Outcome, codec.At(o.At), o.Digest, o.Reason, o.Signature, o.Traceparent, o.Inferred, o.Hosted,
			}
			r.Outcomes = append(r.Outcomes, counted)
		}
	}
	return nil
}

func (r *record) terms(id string) agreement.Terms {
	fixed := agreement.Fixed{Deadline: r.FixedDeadline.Time(), Digest: r.FixedDigest}
	return agreement.Terms{ID: id, Scope: r.Scope, Parties: r.Parties, Rule: r.Rule, Fixed: fixed}
}

func (r *record) setTerms(t agreement.Terms) {
	r.Scope, r.Parties, r.Rule = t.Scope, t.Parties, t.Rule
	r.FixedDeadline, r.FixedDigest = codec.At(t.Fixed.Deadline), t.Fixed.Digest
}

func byParty(outcomes []outcome) map[agreement.Party]agreement.StoredOutcome {
	m := make(map[agreement.Party]agreement.StoredOutcome, len(outcomes))
	for _, o := range outcomes {
		m[o.Party] = agreement.StoredOutcome{
			Outcome: o.Outcome, At: o.At.Time(), Digest: o.Digest, Reason: o.Reason, Signature: o.Signature, Traceparent: o.Trace,
			Inferred: o.Inferred, Hosted: o.Hosted,
		}
	}
	return m
}

// Result returns the bytes of an agreement's result, or nil while it is open.
func Result(entry machine.Entry) ([]byte, error) {
	r, err := codec.Decode[record](entry.Value)
	return r.Result, err
}

// ResultIn is Result for the agreement at a key. It also returns nil if the state has no such agreement.
func ResultIn(state *machine.State, key machine.Key) ([]byte, error) {
	r, _, err := entries.Read[record](state, key)
	return r.Result, err
}

// Status decodes an agreement's entry.
func Status(c machine.Change) (agreement.Status, error) {
	r, err := codec.Decode[record](c.Entry.Value)
	if err != nil {
		return agreement.Status{}, err
	}
	if r.Result != nil {
		result, err := agreement.ParseResult(r.Result)
		status := result.Status()
		status.Listeners, status.Late = r.Listeners, byParty(r.Late)
		return status, err
	}
	status := agreement.Status{
		Key: agreement.Key(c.Key.Name), Terms: r.terms(c.Key.Group), State: agreement.StateOpen,
		Outcomes: byParty(r.Outcomes), Deadline: r.Deadline.Time(), Listeners: r.Listeners,
	}
	for _, party := range r.Parties {
		if _, counted := status.Outcomes[party]; !counted {
			status.Missing = append(status.Missing, party)
		}
	}
	return status, nil
}

// encodeResult returns an [agreement.Result] as JSON. An audit compares these bytes, so the encoding must never change
// for a log that exists.
func (r *record) encodeResult(key machine.Key, reason agreement.Reason, at codec.Time) ([]byte, error) {
	size := 256 + len(key.Group) + len(r.Scope)
	for _, o := range r.Outcomes {
		size += 96 + len(o.Digest) + len(o.Reason) + len(o.Signature)
	}
	j := terse.Begin(size)
	j.String("key", key.Name)
	j.String("id", key.Group)
	j.Optional("scope", r.Scope)
	terse.Strings(&j, "parties", r.Parties)
	j.String("rule", string(r.Rule))
	if r.FixedDeadline != 0 || r.FixedDigest != "" {
		j.Open("fixed")
		j.Time("deadline", r.FixedDeadline.Time())
		j.Optional("digest", r.FixedDigest)
		j.Close()
	}
	verdict := agreement.Failure
	if reason == agreement.Agreed {
		verdict = agreement.Success
	}
	j.String("result", string(verdict))
	j.String("reason", string(reason))

	var missing []agreement.Party
	j.Open("outcomes")
	for _, party := range r.Parties {
		o, counted := outcomeOf(r.Outcomes, party)
		if !counted {
			missing = append(missing, party)
			continue
		}
		j.Open(string(party))
		j.String("outcome", string(o.Outcome))
		j.Time("at", o.At.Time())
		j.Optional("digest", o.Digest)
		j.Optional("reason", o.Reason)
		j.Optional("signature", o.Signature)
		j.Optional("traceparent", o.Trace)
		j.Optional("inferred", o.Inferred)
		if o.Hosted {
			j.True("hosted")
		}
		j.Close()
	}
	j.Close()
	terse.Strings(&j, "missing", missing)
	j.Time("deadline", r.Deadline.Time())
	j.Time("decided_at", at.Time())
	j.Number("epoch", r.Epoch)
	return j.End()
}
