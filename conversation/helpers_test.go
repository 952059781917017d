package conversation_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func as[E error](t *testing.T, err error) E {
	t.Helper()
	target, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got the error %v, want a %T", err, target)
	}
	return target
}

var (
	order        = []byte(`{"id": "PO-1", "item": "bearing"}`)
	confirmation = []byte(`{"confirmed": true}`)
)

func orderRequest() conversation.Request {
	return conversation.Request{ID: "PO-1", To: "seller", PIP: "3A4", Document: order}
}

func invoiceRequest() conversation.Request {
	return conversation.Request{ID: "INV-1", To: "seller", PIP: "3C3", Document: order}
}

// An erp records what a party's application was given, across restarts of its manager.
type erp struct {
	mu      sync.Mutex
	handled []string
	agreed  []string
}

func (e *erp) counts() (handled, agreed int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.handled), len(e.agreed)
}

func (e *erp) want(t *testing.T, handled, agreed int) {
	t.Helper()
	if gotHandled, gotAgreed := e.counts(); gotHandled != handled || gotAgreed != agreed {
		t.Errorf("the application handled %d documents and was handed %d as agreed, want %d and %d", gotHandled, gotAgreed, handled, agreed)
	}
}

// config accepts everything, unless verdict says otherwise.
func (e *erp) config(party agreement.Party, verdict func(*conversation.Received) error) conversation.Config {
	return conversation.Config{
		Party: party,
		Handle: func(_ context.Context, doc *conversation.Received) ([]byte, error) {
			e.mu.Lock()
			e.handled = append(e.handled, string(doc.Body))
			e.mu.Unlock()
			if verdict != nil {
				return confirmation, verdict(doc)
			}
			return confirmation, nil
		},
		Ended: func(ctx context.Context, c *conversation.Conversation) error {
			body, err := c.Agreed(ctx)
			e.mu.Lock()
			defer e.mu.Unlock()
			if body != nil {
				e.agreed = append(e.agreed, string(body))
			}
			return err
		},
	}
}

type world struct {
	*hubtest.Hub
	t   *testing.T
	ctx context.Context
}

func newWorld(t *testing.T) world {
	t.Parallel()
	return world{hubtest.Start(t), t, hubtest.Context(t)}
}

func (w world) open(config conversation.Config) *conversation.Manager {
	w.t.Helper()
	config.Logger = hubtest.Logger(w.t)
	m, err := conversation.Open(w.ctx, w.Connect(), config)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { w.close(m) })
	return m
}

func (w world) close(m *conversation.Manager) {
	if err := m.Close(); err != nil {
		w.t.Error(err)
	}
}

func (w world) buyer() *conversation.Manager { return w.open(conversation.Config{Party: "buyer"}) }

// until waits for a state of a conversation.
func (w world) until(m *conversation.Manager, ref conversation.Ref, what string, holds func(*conversation.Conversation) bool) (c *conversation.Conversation) {
	w.t.Helper()
	hubtest.Eventually(w.t, what, func() bool {
		var err error
		c, err = m.Get(ref)
		return err == nil && holds(c)
	})
	return c
}

// ends waits until each manager's application has been given the end, which must be the given one.
func (w world) ends(ref conversation.Ref, want agreement.State, managers ...*conversation.Manager) {
	w.t.Helper()
	for _, m := range managers {
		if c := w.until(m, ref, "the end is handed over", func(c *conversation.Conversation) bool { return c.EndTaken }); c.State != want {
			w.t.Errorf("the counterpart of %s ended with %s (%s), want %s", c.With, c.State, c.Reason, want)
		}
	}
}

func events(c *conversation.Conversation, kind conversation.EventType) []conversation.Event {
	return slices.DeleteFunc(slices.Clone(c.Timeline), func(e conversation.Event) bool { return e.Type != kind })
}

// losing loses the first n messages of a type.
func losing(kind conversation.EventType, n int) func(conversation.Envelope) int {
	var mu sync.Mutex
	return func(e conversation.Envelope) int {
		mu.Lock()
		defer mu.Unlock()
		if e.Type == kind && n > 0 {
			n--
			return 0
		}
		return 1
	}
}

func slow(t testing.TB, why string) {
	t.Helper()
	if testing.Short() {
		t.Skip(why)
	}
}
