// Package hubtest gives tests real brokers and services on loopback, and connections that fail on cue.
package hubtest

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/wire/subject"
)

// Timeout bounds every wait, so that a hang fails its test and not the whole run. It is not a check of speed.
const Timeout = slowdown * time.Minute

// Main is a TestMain for tests that mostly wait: it runs more of them at once than there are cores.
func Main(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil { // the command line is parsed later, and overrides it
		panic(err)
	}
	m.Run()
}

// Context ends with the test, or after a minute.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

// Logger writes warnings and errors to the test's output.
func Logger(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// A Hub is one broker or a cluster. Whatever it starts ends with the test.
type Hub struct {
	t     testing.TB
	nodes []*node
}

type node struct {
	config broker.Config
	broker *broker.Broker // nil while stopped
}

// Broker starts one broker, and no service.
func Broker(t testing.TB) *Hub {
	t.Helper()
	return start(t, []broker.Config{{Listen: FreeAddress(t)}})
}

// Start starts one broker and a service.
func Start(t testing.TB) *Hub {
	t.Helper()
	h := Broker(t)
	h.StartService()
	return h
}

// Cluster starts three brokers, and no service. It returns once JetStream has a leader.
func Cluster(t testing.TB) *Hub {
	t.Helper()
	routes := []string{FreeAddress(t), FreeAddress(t), FreeAddress(t)}
	var configs []broker.Config
	for i, route := range routes {
		peers := slices.Delete(slices.Clone(routes), i, i+1)
		config := broker.Config{Name: fmt.Sprint("node", i), Listen: FreeAddress(t), ClusterListen: route, Peers: peers}
		configs = append(configs, config)
	}
	h := start(t, configs)
	Eventually(t, "JetStream has a leader", func() bool {
		return slices.ContainsFunc(h.nodes, func(n *node) bool { return n.broker.IsMetaLeader(len(h.nodes)) })
	})
	return h
}

func start(t testing.TB, configs []broker.Config) *Hub {
	t.Helper()
	h := &Hub{t: t}
	for i, config := range configs {
		// A server may log after its shutdown, when the test's output is closed.
		config.Dir, config.Logger = t.TempDir(), slog.New(slog.DiscardHandler)
		h.nodes = append(h.nodes, &node{config: config})
		t.Cleanup(func() { h.StopNode(i) })
		h.StartNode(i)
	}
	return h
}

var taken sync.Map

// FreeAddress picks a loopback port below the ephemeral range, so that no connection takes it while its node restarts.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", 12000+rand.IntN(20000))
		if _, again := taken.LoadOrStore(address, true); again {
			continue
		}
		if l, err := net.Listen("tcp", address); err == nil && l.Close() == nil {
			return address
		}
	}
	t.Fatal("no free port on loopback")
	return ""
}

// For returns the same brokers for a subtest, which then owns the connections and services that it starts.
func (h *Hub) For(t testing.TB) *Hub { return &Hub{t, h.nodes} }

// URL is where clients connect: every node, with commas between. It stays the same across restarts.
func (h *Hub) URL() string {
	var urls []string
	for _, n := range h.nodes {
		urls = append(urls, "nats://"+n.config.Listen)
	}
	return strings.Join(urls, ",")
}

// Replicas is the number of nodes. Node i of a cluster is named "node" and i, from 0.
func (h *Hub) Replicas() int { return len(h.nodes) }

// StopNode shuts a broker down, and keeps its data.
func (h *Hub) StopNode(i int) {
	if n := h.nodes[i]; n.broker != nil {
		n.broker.Close()
		n.broker = nil
	}
}

// StartNode starts a stopped broker again, with its data and its address.
func (h *Hub) StartNode(i int) {
	h.t.Helper()
	var err error
	if h.nodes[i].broker, err = broker.Start(Context(h.t), h.nodes[i].config); err != nil {
		h.t.Fatal(err)
	}
}

// Connect returns a connection over TCP that reconnects for ever.
func (h *Hub) Connect() *nats.Conn {
	h.t.Helper()
	return connect(h.t, h.URL())
}

func connect(t testing.TB, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	nc, err := nats.Connect(url, append(options,
		nats.Timeout(Timeout), nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond), nats.ReconnectJitter(0, 0))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	return nc
}

// StartService returns once a new replica of the service is the leader or a standby. stop shuts it down cleanly.
func (h *Hub) StartService() (stop func()) {
	h.t.Helper()
	return h.StartServiceOn(h.Connect())
}

// StartServiceOn is StartService on a given connection, such as a [Link]'s.
func (h *Hub) StartServiceOn(nc *nats.Conn) (stop func()) {
	h.t.Helper()
	s, err := service.Open(Context(h.t), nc, service.Config{Replicas: h.Replicas(), Logger: Logger(h.t)})
	if err != nil {
		h.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := s.Run(ctx); err != nil {
			h.t.Errorf("the service stopped: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	h.t.Cleanup(stop)
	if err := s.AwaitReady(Context(h.t)); err != nil {
		h.t.Fatal(err)
	}
	return stop
}

// Eventually polls a condition that has no channel to wait on.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > Timeout {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Receive waits for the next value of a channel, or for its close.
func Receive[T any](t testing.TB, what string, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(Timeout):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// AwaitResultMail waits until the service has put a result into the mailbox of a party, which may be offline.
func AwaitResultMail(t testing.TB, url, party string) {
	t.Helper()
	js, err := jetstream.New(connect(t, url))
	if err != nil {
		t.Fatal(err)
	}
	var ns subject.Namespace
	Eventually(t, party+" has a result in its mailbox", func() bool {
		stream, err := js.Stream(t.Context(), ns.PartyQueue(party, 0).InputStream())
		if err == nil {
			_, err = stream.GetLastMsgForSubject(t.Context(), ns.Mail(party, subject.Hub))
		}
		return err == nil
	})
}
