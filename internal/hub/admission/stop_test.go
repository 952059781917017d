package admission_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func startBroker(t *testing.T) (plain, *broker.Broker) {
	quiet := slog.New(slog.DiscardHandler)
	b := must(broker.Start(hubtest.Context(t), broker.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Logger: quiet}))
	t.Cleanup(b.Close)
	return connect(t, b.Conn), b
}

// unstoredAtStop adds up the counts that a closed gate has announced.
func (p plain) unstoredAtStop(refusals *nats.Subscription) (total int) {
	must(0, p.nc.Flush())
	pending, _, _ := refusals.Pending()
	for range pending {
		message := nextRefusal(refusals).Message
		if before, _, counted := strings.Cut(message, " messages on "); counted {
			var n int
			must(fmt.Sscan(before[strings.LastIndexByte(before, ' ')+1:], &n))
			total += n
		} else {
			total++
		}
	}
	return total
}

func TestACleanStopStoresWhatWaitsAndRefusesWhatFollows(t *testing.T) {
	slow(t, "sending 5,000 outcomes")
	const sent = 5000
	p, b := startBroker(t)
	q := ns.HubQueue(1)
	must(0, runner.CreateInput(p.ctx, p.js, q))
	refusals := must(p.nc.SubscribeSync(ns.Refused("buyer")))
	// Nothing reads the stream, so the window holds the lane back for a second.
	for n := range sent {
		must(0, p.nc.Publish(ns.Outcome("buyer"), []byte(outcome(fmt.Sprint("S-", n), "success"))))
	}
	must(0, p.nc.Flush())
	b.Gate().Drain()
	if _, err := p.store(ns.Outcome("buyer"), outcome("late", "success")); runner.RetryAfter(err) == 0 {
		t.Errorf("input during the stop gets %v", err)
	}
	must(0, p.nc.Publish(ns.Outcome("buyer"), []byte(outcome("unasked", "success"))))
	must(0, p.nc.Flush())
	waiting := b.Gate().Stats().WaitingBytes
	b.Gate().Close()

	stored := 0
	for _, msg := range p.stored(q) {
		stored += len(msg.Elements)
	}
	if refused := p.unstoredAtStop(refusals); waiting != 0 || refused == 0 || stored+refused != sent+1 {
		t.Errorf("of %d outcomes, %d are stored and %d refused, and %d bytes were left", sent+1, stored, refused, waiting)
	}
}

func TestAStopAnnouncesWhatItCannotStoreInTime(t *testing.T) {
	slow(t, "waiting out a stop")
	const sent = 2000
	p, b := startBroker(t)
	// A subscriber in place of the mailbox never answers.
	stuck := ns.Mail("nobody", "buyer")
	must(p.nc.Subscribe(stuck, func(*nats.Msg) {}))
	refusals := must(p.nc.SubscribeSync(ns.Refused("buyer")))
	for range sent {
		must(0, p.nc.Publish(stuck, []byte(`{}`)))
	}
	must(0, p.nc.Flush())
	b.Gate().Drain()
	b.Gate().Close()
	if refused := p.unstoredAtStop(refusals); refused != sent {
		t.Errorf("%d of %d messages are announced", refused, sent)
	}
}
