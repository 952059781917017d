package runner_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestRecovery(t *testing.T) {
	onBoth(t,
		recoveryRunsNoStepAgain,
		checkpointSavesReadingTheJournalAndMayBeDamaged,
		checkpointReplacedDuringTheStartIsNoDamage,
		gapInTheJournalStopsTheStart,
		unreadableRecordStopsEveryReplica,
		purgedInputStopsTheStart,
		inputOlderThanTheJournalStopsTheStart,
		streamThatCouldLoseWorkIsRefused,
	)
}

func (w *world) refusesToOpen(want error) error {
	w.Helper()
	_, err := w.open(w.hub.Connect(), runner.Config{})
	if !errors.Is(err, want) {
		w.Errorf("got %v, want %v", err, want)
	}
	return err
}

func recoveryRunsNoStepAgain(w *world) {
	first := w.start(runner.Config{})
	first.do(command{Name: "open", Due: time.Now().Add(time.Hour)})
	first.do(command{Name: "closed", Close: true})
	first.do(command{Name: "open", Due: time.Now().Add(time.Hour)})
	first.stop()

	var steps atomic.Int32
	second := w.start(runner.Config{Machine: tally{func() { steps.Add(1) }}})
	w.equal("open entries", slices.Collect(second.State().Snapshot(machine.Key{})), slices.Collect(first.State().Snapshot(machine.Key{})))
	second.do(command{Name: "closed", Close: true})
	w.equal("count and steps", []any{second.count("closed"), steps.Load()}, "[2 1]")
}

func checkpointSavesReadingTheJournalAndMayBeDamaged(w *world) {
	slow(w, "it writes megabytes to cause a checkpoint")
	r := w.start(runner.Config{})
	ends := "_queues." + w.queue.Name + ".checkpoint.end"
	r.do(command{Name: "closed", Close: true})
	for range 5 {
		r.do(command{Name: "large", Pad: 900 << 10})
	}
	hubtest.Eventually(w, "there is a checkpoint", func() bool {
		_, err := w.stream("checkpoints").GetLastMsgForSubject(w.ctx, ends)
		return err == nil
	})
	r.do(command{Name: "after"})
	r.do(command{Name: "after"})
	r.stop()

	recordsRead := func() (delivered, asked int32) {
		link := w.hub.Link()
		var count, gets atomic.Int32
		link.Filter(func(m hubtest.Message) hubtest.Fault {
			if m.Inbound && strings.HasSuffix(m.Subject, ".journal") {
				count.Add(1)
			} else if strings.HasSuffix(m.Subject, ".MSG.GET."+w.queue.Name+"_journal") {
				gets.Add(1) // polls may overtake a slow consumer
			}
			return hubtest.Pass
		})
		reader, err := runner.Read(w.ctx, must(jetstream.New(link.Connect())), w.queue)
		w.check(err)
		again := &replica{Runner: &runner.Runner{Reader: reader}, w: w}
		w.equal("counts", []int{again.count("closed"), again.count("large"), again.count("after")}, []int{1, 5, 2})
		return count.Load(), gets.Load()
	}
	if records, _ := recordsRead(); records > 2 {
		w.Errorf("read %d records, though the checkpoint lacks only 2", records)
	}
	must(w.js.Publish(w.ctx, ends, []byte("damaged")))
	if records, asked := recordsRead(); records+asked < 8 {
		w.Errorf("read %d records, though the checkpoint is damaged", records)
	}
}

// staleManifest returns an old manifest once, as if it had been read just before its checkpoint was replaced.
type staleManifest struct {
	jetstream.Stream
	old *atomic.Pointer[jetstream.RawStreamMsg]
}

func (o staleManifest) GetLastMsgForSubject(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	if old := o.old.Swap(nil); old != nil {
		return old, nil
	}
	return o.Stream.GetLastMsgForSubject(ctx, subject)
}

func checkpointReplacedDuringTheStartIsNoDamage(w *world) {
	slow(w, "checkpoints are five seconds apart")
	r := w.start(runner.Config{})
	var old atomic.Pointer[jetstream.RawStreamMsg]
	hubtest.Eventually(w, "a checkpoint is replaced", func() bool {
		r.do(command{Name: "large", Pad: 900 << 10})
		checkpoints := w.stream("checkpoints")
		if end, err := checkpoints.GetLastMsgForSubject(w.ctx, "_queues."+w.queue.Name+".checkpoint.end"); err == nil {
			old.CompareAndSwap(nil, end)
		}
		return old.Load() != nil && checkpoints.CachedInfo().State.FirstSeq > old.Load().Sequence
	})
	r.stop()

	var log strings.Builder
	js := wrapping{w.js, "_checkpoints", func(s jetstream.Stream) jetstream.Stream { return staleManifest{s, &old} }}
	_, err := runner.Open(w.ctx, js, runner.Config{Queue: w.queue, Machine: tally{}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	w.check(err)
	w.equal("the log", log.String(), "")
}

func gapInTheJournalStopsTheStart(w *world) {
	config := runner.Streams(w.queue)[1]
	config.DenyDelete = false
	journal := must(w.js.CreateStream(w.ctx, config))
	r := w.start(runner.Config{})
	for range 3 {
		r.do(command{Name: "a"})
	}
	r.stop()
	w.check(journal.DeleteMsg(w.ctx, 2))
	w.refusesToOpen(machine.ErrDamaged)
}

func unreadableRecordStopsEveryReplica(w *world) {
	leader, standby := w.start(runner.Config{}), w.start(runner.Config{})
	standby.do(command{Name: "a"})
	must(w.js.Publish(w.ctx, "_queues."+w.queue.Name+".journal", []byte("not a record")))
	w.put(command{Name: "a"})
	for _, r := range []*replica{leader, standby} {
		if err := hubtest.Receive(w, "the replica to stop", r.ended); !errors.Is(err, machine.ErrDamaged) || !errors.Is(r.Err(), machine.ErrDamaged) {
			w.Errorf("got %v and %v, want ErrDamaged", err, r.Err())
		}
		w.equal("count", r.count("a"), 1)
	}
	w.refusesToOpen(machine.ErrDamaged)
}

func purgedInputStopsTheStart(w *world) {
	w.createInput()
	w.put(command{Name: "never read"})
	w.check(w.stream("input").Purge(w.ctx))
	w.refusesToOpen(machine.ErrDamaged)
}

func inputOlderThanTheJournalStopsTheStart(w *world) {
	r := w.start(runner.Config{})
	r.do(command{Name: "a"})
	r.stop()
	w.check(w.js.DeleteStream(w.ctx, w.queue.Name+"_input"))
	w.equal("hint", hint.Of(w.refusesToOpen(machine.ErrDamaged)), "restore both streams from the same backup")
}

func streamThatCouldLoseWorkIsRefused(w *world) {
	config := runner.Streams(w.queue)[0]
	config.MaxAge = time.Hour
	must(w.js.CreateStream(w.ctx, config))
	if err := w.refusesToOpen(runner.ErrUnsafe); !strings.Contains(fmt.Sprint(err), "max_age") {
		w.Errorf("%v does not name the setting", err)
	}
}

func TestRunnerAndWriterOutlastARestartOfTheBroker(t *testing.T) {
	slow(t, "it waits for a reconnection")
	t.Parallel()
	w := newWorld(t, hubtest.Broker(t))
	r := w.start(runner.Config{})
	must(w.writer.Append(w.ctx, encode(command{Name: "before"})))
	r.do(command{Name: "due", Due: time.Now().Add(300 * time.Millisecond)})

	w.hub.StopNode(0)
	hubtest.Eventually(t, "the runner reports the outage", func() bool { return r.Err() != nil })
	appended := make(chan error)
	go func() {
		_, err := w.writer.Append(w.ctx, encode(command{Name: "during"}))
		appended <- err
	}()
	w.hub.StartNode(0)
	w.check(<-appended)
	r.await("during", exists)
	r.await("due", closed)
	w.equal("count and fault", []any{r.count("before"), r.Err()}, "[1 <nil>]")
}

func TestRunnerOutlastsTheLossOfTheJournalsLeader(t *testing.T) {
	t.Parallel()
	slow(t, "a cluster takes seconds to elect its leaders")
	w := newWorld(t, hubtest.Cluster(t))
	r := w.start(runner.Config{})
	r.do(command{Name: "a"})
	w.hub.StopNode(must(strconv.Atoi(strings.TrimPrefix(w.stream("journal").CachedInfo().Cluster.Leader, "node"))))

	at, err := r.Append(w.ctx, encode(command{Name: "b"}))
	w.check(err)
	w.check(r.AwaitInput(w.ctx, at.Sequence))
	// A write that timed out may be stored twice. Each stored one counts once.
	w.equal("counts", []int{r.count("a"), r.count("b")}, []uint64{1, r.State().Head().Cursor.Sequence - 2})
}

func TestReplicaStopsIfItsJournalWasReplacedByOneOfAnyLength(t *testing.T) {
	slow(t, "it waits for reconnections")
	t.Parallel()
	hub := hubtest.Broker(t)
	for _, commits := range []int{1, 2, 5} {
		w, link := newWorld(t, hub), hub.Link()
		stale := w.startOn(link.Connect(), runner.Config{})
		stale.do(command{Name: "lost"})
		stale.do(command{Name: "lost"})
		link.Cut()
		for _, stream := range runner.Streams(w.queue) {
			w.check(w.js.DeleteStream(w.ctx, stream.Name))
		}
		fresh := w.start(runner.Config{})
		for range commits {
			fresh.do(command{Name: "new"})
		}
		link.Heal()
		if err := hubtest.Receive(w, "the stale replica to stop", stale.ended); !errors.Is(err, machine.ErrDamaged) {
			t.Errorf("after %d commits: got %v, want ErrDamaged", commits, err)
		}
		fresh.do(command{Name: "new"})
		w.equal("the counts", []int{stale.count("new"), fresh.count("lost"), fresh.count("new")}, []int{0, 0, commits + 1})
	}
}

func TestAnAppendToARestoredInputIsNotTakenForOneThatWasRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t, hubtest.Broker(t))
	link := w.hub.Link()
	stale := w.startOn(link.Connect(), runner.Config{})
	stale.do(command{Name: "lost"})
	link.Cut()
	for _, stream := range runner.Streams(w.queue) {
		w.check(w.js.DeleteStream(w.ctx, stream.Name))
	}
	w.start(runner.Config{})
	link.Heal()
	if at, err := stale.Append(w.ctx, encode(command{Name: "new"})); !strings.Contains(fmt.Sprint(err), "has lost input") {
		t.Errorf("got %v and %v", at, err)
	}
	_ = hubtest.Receive(w, "the stale replica to stop", stale.ended)
}
