package link_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/shaper"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startHub returns a broker on which "echo" returns each request, and "mute" takes requests without an answer.
func startHub(t *testing.T) (hub *hubtest.Hub, muted chan *nats.Msg) {
	if testing.Short() {
		t.Skip("skipped: a slow link takes seconds")
	}
	t.Parallel()
	hub, muted = hubtest.Broker(t), make(chan *nats.Msg, 1)
	nc := hub.Connect()
	_, err := nc.Subscribe("echo", func(m *nats.Msg) { _ = m.Respond(m.Data) })
	check(t, err)
	_, err = nc.ChanSubscribe("mute", muted)
	check(t, errors.Join(err, nc.Flush()))
	return hub, muted
}

func TestTheTimeOnTheLinkDoesNotCountAgainstARequest(t *testing.T) {
	hub, _ := startHub(t)
	nc, _ := hub.ConnectSlowly(shaper.Shape{Rate: 100_000})
	if link.Slow(nc) {
		t.Error("a new connection is slow")
	}
	// The request and its answer each need three times the timeout.
	reply, err := link.Ask(hubtest.Context(t), nc, time.Second, "echo", make([]byte, 300_000))
	if err != nil || len(reply.Data) != 300_000 {
		t.Fatalf("got %v", err)
	}
	if !link.Slow(nc) {
		t.Error("the link was not found to be slow")
	}
}

func TestARequestWithoutAnAnswerIsLost(t *testing.T) {
	hub, _ := startHub(t)
	ctx := hubtest.Context(t)
	if _, err := link.Ask(ctx, hub.Connect(), 0, "mute", nil); !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
		t.Errorf("got %v, with a context that has %v", err, ctx.Err())
	}
}

func TestABrokenConnectionEndsARequest(t *testing.T) {
	hub, muted := startHub(t)
	nc, proxy := hub.ConnectSlowly(shaper.Shape{})
	ended := make(chan error)
	go func() {
		_, err := link.Ask(t.Context(), nc, time.Hour, "mute", nil)
		ended <- err
	}()
	hubtest.Receive(t, "the request", muted)
	proxy.Cut()
	if err := hubtest.Receive(t, "its end", ended); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestNoRequestIsBufferedDuringAnOutage(t *testing.T) {
	hub, _ := startHub(t)
	nc := hub.Connect()
	hub.StopNode(0)
	hubtest.Eventually(t, "the connection is down", nc.IsReconnecting)
	if _, err := link.Ask(t.Context(), nc, 0, "echo", nil); !errors.Is(err, context.DeadlineExceeded) || nc.Stats().OutMsgs != 0 {
		t.Errorf("got %v after %d messages", err, nc.Stats().OutMsgs)
	}
}

func TestAnIdleTimeoutWaitsForTraffic(t *testing.T) {
	hub, _ := startHub(t)
	nc, _ := hub.ConnectSlowly(shaper.Shape{Rate: 200_000})
	ctx, cancel := link.WithIdleTimeout(t.Context(), nc, 2*time.Second)
	defer cancel()
	for range 25 { // five seconds
		_, err := link.Ask(ctx, nc, time.Minute, "echo", make([]byte, 20_000))
		check(t, err)
	}
	hubtest.Receive(t, "the timeout", ctx.Done())
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Errorf("got %v", ctx.Err())
	}
}

func TestTheWatchdogKeepsABusyConnection(t *testing.T) {
	hub, muted := startHub(t)
	watchdog := new(link.Watchdog)
	nc, _ := hub.ConnectSlowly(shaper.Shape{Rate: 100_000}, nats.SetCustomDialer(watchdog))
	go watchdog.Watch(nc)
	check(t, nc.Publish("mute", make([]byte, 700_000))) // for seven seconds, nothing comes back
	hubtest.Receive(t, "the message", muted)
	if n := nc.Stats().Reconnects; n != 0 {
		t.Errorf("%d reconnects", n)
	}
}

func TestTheWatchdogLeavesAFrozenServer(t *testing.T) {
	hub, _ := startHub(t)
	watchdog, proxy := new(link.Watchdog), hub.Link()
	nc, err := nats.Connect(proxy.URL(), nats.SetCustomDialer(watchdog), nats.MaxReconnects(-1))
	check(t, err)
	defer nc.Close()
	go watchdog.Watch(nc)
	left := nc.StatusChanged(nats.RECONNECTING)
	proxy.At(hubtest.Freeze, hubtest.Publishing("mute"))
	check(t, nc.Publish("mute", nil))
	hubtest.Receive(t, "the end of the connection", left)
	proxy.Heal()
}
