package agreement

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/wire/terse"
)

// A Reason says why an agreement ended as it did.
type Reason string

// The reasons. Only Agreed goes with success.
const (
	Agreed         Reason = "agreed"
	Refused        Reason = "refused"
	DigestMismatch Reason = "digest-mismatch"
	Timeout        Reason = "timeout"
)

// A StoredOutcome is a party's outcome as the service has stored it.
type StoredOutcome struct {
	Outcome     Verdict   `json:"outcome"`
	At          time.Time `json:"at"`
	Digest      string    `json:"digest,omitzero"`
	Reason      string    `json:"reason,omitzero"`
	Signature   string    `json:"signature,omitzero"`
	Traceparent string    `json:"traceparent,omitzero"`
	Inferred    string    `json:"inferred,omitzero"` // see [Outcome]
	// Hosted means that the hub ran the party's manager, and that the signature is the hub's. It proves nothing against the hub.
	Hosted bool `json:"hosted,omitzero"`
}

// A Result is the one global outcome of an agreement. It never changes.
type Result struct {
	Key Key `json:"key"`
	Terms
	Result    Verdict                 `json:"result"`
	Reason    Reason                  `json:"reason"`
	Outcomes  map[Party]StoredOutcome `json:"outcomes"` // those that were counted
	Missing   []Party                 `json:"missing"`
	Deadline  time.Time               `json:"deadline"`
	DecidedAt time.Time               `json:"decided_at"`
	// Epoch is 0, unless the hub had been restored from a backup when it decided. It is greater after each restore.
	Epoch uint64 `json:"epoch,omitzero"`
	// Signature is the hub's, if it has credentials. See [Result.Verify].
	Signature string `json:"signature,omitzero"`

	raw []byte
}

// ParseResult reads a result as the service publishes it. The result keeps data, which must not be modified.
func ParseResult(data []byte) (Result, error) {
	var r Result
	if err := r.parse(data); err != nil {
		return Result{}, err
	}
	return r, nil
}

func (r *Result) parse(data []byte) error {
	if !r.readTerse(data) {
		var other Result
		if err := json.Unmarshal(data, &other); err != nil {
			return fmt.Errorf("unreadable result: %w", err)
		}
		*r = other
	}
	r.raw = data
	if r.Result != Success && r.Result != Failure {
		return fmt.Errorf("unreadable result: %.40q is neither success nor failure", r.Result)
	}
	return nil
}

func (r *Result) readTerse(data []byte) bool {
	j := terse.Read(data)
	r.Key, r.ID, r.Scope = Key(j.String("key")), j.String("id"), j.String("scope")
	r.Parties, r.Rule = terse.ReadStrings[Party](&j, "parties"), Rule(j.String("rule"))
	if j.Open("fixed") {
		r.Fixed = Fixed{j.Time("deadline"), j.String("digest")}
		j.Close()
	}
	r.Result, r.Reason = Verdict(j.String("result")), Reason(j.String("reason"))
	if j.Open("outcomes") {
		r.Outcomes = map[Party]StoredOutcome{}
		for party, more := j.OpenNext(); more; party, more = j.OpenNext() {
			if _, twice := r.Outcomes[Party(party)]; twice {
				j.Fail()
			}
			r.Outcomes[Party(party)] = StoredOutcome{Verdict(j.String("outcome")), j.Time("at"),
				j.String("digest"), j.String("reason"), j.String("signature"), j.String("traceparent"), j.String("inferred"),
				false}
			j.Close()
		}
		j.Close()
	}
	r.Missing = terse.ReadStrings[Party](&j, "missing")
	r.Deadline, r.DecidedAt = j.Time("deadline"), j.Time("decided_at")
	r.Epoch, r.Signature = j.Number("epoch"), j.String("signature")
	return j.End()
}

// Succeeded reports whether the result is success.
func (r Result) Succeeded() bool { return r.Result == Success }

// Bytes returns the result as the service published it: the same bytes for everyone.
func (r Result) Bytes() []byte { return r.raw }

// A State says whether an agreement has a result, and which.
type State string

// The states.
const (
	StateOpen    State = "open"
	StateSuccess State = "success"
	StateFailure State = "failure"
)

// A Status is a view of an agreement at one moment, for people. Act on a [Result].
type Status struct {
	Key Key `json:"key"`
	Terms
	State     State                   `json:"state"`
	Result    Verdict                 `json:"result,omitzero"`
	Reason    Reason                  `json:"reason,omitzero"`
	Outcomes  map[Party]StoredOutcome `json:"outcomes"`
	Missing   []Party                 `json:"missing"`
	Deadline  time.Time               `json:"deadline"`
	DecidedAt time.Time               `json:"decided_at,omitzero"`
	// Held means that the deadline is suspended, since the hub was restored. With credentials, so is the decision.
	Held      bool                    `json:"held,omitzero"`
	Late      map[Party]StoredOutcome `json:"late,omitempty"` // outcomes that came after the result
	Listeners []Party                 `json:"listeners,omitempty"`
}

// Status returns the view of a decided agreement.
func (r Result) Status() Status {
	return Status{
		Key: r.Key, Terms: r.Terms, State: State(r.Result), Result: r.Result, Reason: r.Reason,
		Outcomes: r.Outcomes, Missing: r.Missing, Deadline: r.Deadline, DecidedAt: r.DecidedAt,
	}
}
