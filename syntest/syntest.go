// Package syntest gives your tests a hub of their own: a real broker and a real SynService, inside the test's process.
//
//	func TestOrdersAreConfirmed(t *testing.T) {
//		hub := syntest.NewHub(t)
//		hub.Manager(conversation.Config{Party: "seller", Handle: confirm})
//		buyer := hub.Manager(conversation.Config{Party: "buyer"})
//		c, err := buyer.Send(t.Context(), conversation.Request{ID: "PO-1", To: "seller", PIP: "3A4", Document: order})
//		...
//	}
//
// [Hub.Skip] lets days pass in milliseconds, [Hub.Counterpart] fakes another firm, and package processtest runs a process.
// [conversation.Config.Disturb] loses and repeats messages. Import this package in tests only: it links the NATS server.
package syntest

import (
	"log/slog"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/internal/queue/runner"
)

// A Hub listens on a free loopback port. It is closed when the test ends, as is whatever its methods return. The methods
// fail the test on any error, so call them from the test's own goroutine.
type Hub struct {
	t     testing.TB
	url   string
	clock *runner.Clock
}

// NewHub returns once the service answers.
func NewHub(t testing.TB) *Hub {
	t.Helper()
	server, clock, err := hub.StartForTest(t.Context())
	h := &Hub{t: t, clock: clock}
	h.check(err)
	t.Cleanup(func() { h.check(server.Close()) })
	h.url = server.URL()
	return h
}

func (h *Hub) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal("syntest:", err)
	}
}

// URL is where clients connect, such as a program under test.
func (h *Hub) URL() string { return h.url }

// Connect returns a new connection.
func (h *Hub) Connect() *nats.Conn {
	h.t.Helper()
	nc, err := nats.Connect(h.url, nats.MaxReconnects(-1))
	h.check(err)
	h.t.Cleanup(nc.Close)
	return nc
}

// Manager opens a party's manager. Unless config has a logger, its warnings go to the test's output.
func (h *Hub) Manager(config conversation.Config) *conversation.Manager {
	h.t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(h.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	m, err := conversation.Open(h.t.Context(), h.Connect(), config)
	h.check(err)
	h.t.Cleanup(func() { h.check(m.Close()) })
	return m
}

// Client returns a party's or a listener's client for plain agreements and feeds.
func (h *Hub) Client(party agreement.Party) *agreement.Client {
	h.t.Helper()
	client, err := agreement.NewClient(h.Connect(), party)
	h.check(err)
	h.t.Cleanup(client.Close)
	return client
}
