package runner_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestCluster(t *testing.T) {
	t.Parallel()
	slow(t, "a cluster takes seconds to elect its leaders")
	hub := hubtest.Cluster(t)
	for name, story := range map[string]func(*world){
		"work goes on without consumers":             workGoesOnWithoutConsumers,
		"a leader without followers is not believed": leaderWithoutFollowersIsNotBelieved,
		"one stale answer is not damage":             oneStaleAnswerIsNotDamage,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(newWorld(t, hub.For(t)))
		})
	}
}

// No consumer can be created while the cluster elects its meta leader.
func workGoesOnWithoutConsumers(w *world) {
	link := w.hub.Link()
	link.Filter(func(m hubtest.Message) hubtest.Fault {
		if strings.Contains(m.Subject, ".CONSUMER.CREATE.") {
			return hubtest.Drop
		}
		return hubtest.Pass
	})
	first, second := w.startOn(link.Connect(), runner.Config{}), w.startOn(link.Connect(), runner.Config{})
	for range 3 {
		second.do(command{Name: "a"})
	}
	w.check(first.Sync(w.ctx))
	w.equal("counts", []int{first.count("a"), second.count("a")}, []int{3, 3})
}

// wrapping replaces the stream whose name has a suffix.
type wrapping struct {
	jetstream.JetStream
	suffix string
	wrap   func(jetstream.Stream) jetstream.Stream
}

func (w wrapping) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := w.JetStream.Stream(ctx, name)
	if err != nil || !strings.HasSuffix(name, w.suffix) {
		return stream, err
	}
	return w.wrap(stream), nil
}

// staleLeader lets a leader that was cut off answer in place of the real one.
func (w *world) staleLeader(suffix string, info func(*jetstream.StreamInfo)) jetstream.JetStream {
	return wrapping{w.js, suffix, func(s jetstream.Stream) jetstream.Stream { return staleLeaderStream{s, info} }}
}

type staleLeaderStream struct {
	jetstream.Stream
	info func(*jetstream.StreamInfo)
}

func (d staleLeaderStream) Info(ctx context.Context, opts ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	info, err := d.Stream.Info(ctx, opts...)
	if err != nil {
		return nil, err
	}
	stale := *info
	d.info(&stale)
	return &stale, nil
}

func leaderWithoutFollowersIsNotBelieved(w *world) {
	w.start(runner.Config{}).do(command{Name: "a"})
	var asked atomic.Int32
	reader, err := runner.Read(w.ctx, w.staleLeader("_journal", func(info *jetstream.StreamInfo) {
		if asked.Add(1) <= 3 {
			info.State.LastSeq = 0
			info.Cluster = &jetstream.ClusterInfo{Leader: "old", Replicas: []*jetstream.PeerInfo{{Active: 5 * time.Second}, {}}}
		}
	}), w.queue)
	w.check(err)
	w.equal("records read", reader.State().Head().Sequence, 1)
}

func oneStaleAnswerIsNotDamage(w *world) {
	w.start(runner.Config{}).do(command{Name: "a"})
	var asked atomic.Int32
	_, err := runner.Read(w.ctx, w.staleLeader("_input", func(info *jetstream.StreamInfo) {
		if asked.Add(1) == 1 {
			info.State.LastSeq = 0
		}
	}), w.queue)
	w.check(err)
	_, err = runner.Read(w.ctx, w.staleLeader("_input", func(info *jetstream.StreamInfo) { info.State.LastSeq = 0 }), w.queue)
	if !errors.Is(err, machine.ErrDamaged) {
		w.Errorf("an input that stays too short: got %v", err)
	}
}
