package agreement

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/payload"
)

// A Submission is an outcome that is stored.
type Submission struct {
	client  *Client
	outcome Outcome
	key     Key
	data    []byte
	at      machine.Position
}

// Submit returns once o is stored, which may be before it is counted.
// After an error other than a [*Refusal], o may or may not be stored: submit it again.
func (c *Client) Submit(ctx context.Context, o Outcome) (*Submission, error) {
	s, err := c.prepare(o)
	if err != nil {
		return nil, err
	}
	if s.at, err = c.outcomes.Append(ctx, s.data); err != nil {
		return nil, c.unconfirmed(err)
	}
	return s, nil
}

// Key is the key of the agreement.
func (s *Submission) Key() Key { return s.key }

// Wait waits for the result, as [Client.Agree] does.
func (s *Submission) Wait(ctx context.Context) (Result, error) {
	w := s.client.waiters.add(s)
	defer s.client.waiters.remove(w)
	s.client.waiters.stored(w, s.at, 0)
	return s.client.waiters.wait(ctx, w)
}

// Check asks the service once. Without a result, or without an answer, it returns a [*PendingError].
func (s *Submission) Check(ctx context.Context) (Result, error) {
	found, err := s.client.lookup(ctx, []payload.Submitted{s.submitted(s.at)})
	if err != nil || len(found) == 0 {
		return Result{}, &PendingError{Key: s.key, cause: err}
	}
	end, status := s.interpret(found[0])
	if end == nil {
		return Result{}, &PendingError{Key: s.key, Status: status}
	}
	return end.result, end.err
}

func (c *Client) prepare(o Outcome) (*Submission, error) {
	o, err := o.Canonical(c.party)
	if err == nil && c.credentials != nil {
		o, err = c.credentials.Sign(o)
	}
	if err != nil {
		return nil, err
	}
	data, err := o.MarshalJSON()
	return &Submission{client: c, outcome: o, key: o.Terms().Key(), data: data}, err
}

func (s *Submission) submitted(at machine.Position) payload.Submitted {
	return payload.Submitted{ID: s.outcome.ID, Key: string(s.key), At: at}
}

// interpret returns how the wait ends, or else the status of the open agreement, if that is known.
func (s *Submission) interpret(found payload.LookupResult) (*waitResult, *Status) {
	var refusal Refusal
	if found.Refusal != nil && json.Unmarshal(found.Refusal, &refusal) == nil {
		return &waitResult{err: &refusal}, nil
	}
	if found.Result != nil {
		if result, err := ParseResult(found.Result); err == nil && result.Key == s.key {
			return &waitResult{result: result}, nil
		}
	}
	var status Status
	if found.Open != nil && json.Unmarshal(found.Open, &status) == nil {
		return nil, &status
	}
	return nil, nil
}
