package agreement_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

var both = []agreement.Party{"buyer", "seller"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func success(id string) agreement.Outcome {
	return agreement.Outcome{ID: id, Parties: both, Outcome: agreement.Success}
}

func failure(id string) agreement.Outcome {
	return agreement.Outcome{ID: id, Parties: both, Outcome: agreement.Failure}
}

func within(timeout time.Duration, o agreement.Outcome) agreement.Outcome {
	o.Timeout = timeout
	return o
}

func notifying(listener agreement.Party, o agreement.Outcome) agreement.Outcome {
	o.Notify = []agreement.Party{listener}
	return o
}

// A party is a client whose calls must work.
type party struct {
	*agreement.Client
	t   *testing.T
	ctx context.Context
}

func join(t *testing.T, nc *nats.Conn, name agreement.Party, options ...agreement.Option) party {
	p := party{must(agreement.NewClient(nc, name, options...)), t, hubtest.Context(t)}
	t.Cleanup(p.Close)
	return p
}

func (p party) submit(o agreement.Outcome) *agreement.Submission {
	p.t.Helper()
	s, err := p.Submit(p.ctx, o)
	if err != nil {
		p.t.Fatal(err)
	}
	return s
}

// agree and await return the result, which must have this reason.
func (p party) agree(o agreement.Outcome, want agreement.Reason) agreement.Result {
	p.t.Helper()
	result, err := p.Agree(p.ctx, o)
	return p.expect(result, err, want)
}

func (p party) await(s *agreement.Submission, want agreement.Reason) agreement.Result {
	p.t.Helper()
	result, err := s.Wait(p.ctx)
	return p.expect(result, err, want)
}

func (p party) expect(result agreement.Result, err error, want agreement.Reason) agreement.Result {
	p.t.Helper()
	if err != nil || result.Reason != want || result.Succeeded() != (want == agreement.Agreed) {
		p.t.Errorf("got %.300s, %v; want a result with the reason %s", result.Bytes(), err, want)
	}
	return result
}

// feed waits for n results after a position.
func (p party) feed(after agreement.Position, n int) (items []agreement.FeedItem) {
	p.t.Helper()
	for item, err := range p.Watch(p.ctx, after) {
		if err != nil {
			p.t.Fatalf("after %d of %d results: %v", len(items), n, err)
		}
		items = append(items, item)
		if len(items) == n {
			break
		}
	}
	return items
}

// deadline returns that of an open agreement.
func (p party) deadline(s *agreement.Submission) (deadline time.Time) {
	p.t.Helper()
	hubtest.Eventually(p.t, "the service has read the outcome", func() bool {
		result, err := s.Check(p.ctx)
		if err == nil {
			deadline = result.Deadline
		} else if status := as[*agreement.PendingError](p.t, err).Status; status != nil {
			deadline = status.Deadline
		}
		return !deadline.IsZero()
	})
	return deadline
}

func as[E error](t *testing.T, err error) E {
	t.Helper()
	e, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got %v, want a %T", err, e)
	}
	return e
}

func sameBytes(t *testing.T, want agreement.Result, others ...agreement.Result) {
	t.Helper()
	for _, r := range others {
		if string(r.Bytes()) != string(want.Bytes()) {
			t.Errorf("two results:\n%.400s\n%.400s", want.Bytes(), r.Bytes())
		}
	}
}

// pass sleeps until a deadline, for stories in which it passes while nothing runs.
func pass(deadline time.Time) { <-time.After(time.Until(deadline)) }

func slow(t testing.TB, why string) {
	t.Helper()
	if testing.Short() {
		t.Skip(why)
	}
}
