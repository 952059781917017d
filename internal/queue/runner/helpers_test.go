package runner_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

// onBoth runs each story on one server and on three, where the broker answers conflicts and repeats differently.
func onBoth(t *testing.T, stories ...func(*world)) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *hubtest.Hub{"one server": hubtest.Broker, "three servers": hubtest.Cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "three servers" {
				slow(t, "a cluster takes seconds to elect its leaders")
			}
			hub := start(t)
			for _, story := range stories {
				name := runtime.FuncForPC(reflect.ValueOf(story).Pointer()).Name()
				t.Run(name[strings.LastIndexByte(name, '.')+1:], func(t *testing.T) {
					t.Parallel()
					story(newWorld(t, hub.For(t)))
				})
			}
		})
	}
}

func slow(t testing.TB, why string) {
	t.Helper()
	if testing.Short() {
		t.Skip(why)
	}
}

// A command is the input of the tally machine. Each one counts once for its Name, and sets what else it names.
type command struct {
	Name    string
	Pad     int       `json:",omitzero"`
	Due     time.Time `json:",omitzero"`
	Work    string    `json:",omitzero"`
	Close   bool      `json:",omitzero"`
	Send    string    `json:",omitzero"` // a subject, which gets a command with this Name
	Receipt string    `json:",omitzero"` // the Name of the command that comes back then
}

// A tally counts commands, so that one that is lost or stepped twice shows. An expired entry goes to the feed "expired".
type tally struct{ stepped func() }

func (m tally) Step(tx *machine.Tx, in machine.Input) {
	if m.stepped != nil {
		m.stepped()
	}
	var c command
	if json.Unmarshal(in.Data, &c) != nil {
		return
	}
	key := machine.Key{Group: c.Name}
	old, _ := tx.Get(key)
	value := fmt.Append(nil, countOf(old)+1, strings.Repeat(" ", c.Pad))
	tx.Put(key, machine.Entry{Value: value, Due: c.Due, Work: machine.Work{Kind: c.Work}, Closed: c.Close})
	if c.Send != "" {
		out := machine.Output{Subject: c.Send, Data: encode(command{Name: c.Name})}
		if c.Receipt != "" {
			out.Receipt = encode(command{Name: c.Receipt})
		}
		tx.Send(out)
	}
}

func (tally) Expire(tx *machine.Tx, key machine.Key) {
	entry, _ := tx.Get(key)
	entry.Closed = true
	tx.Put(key, entry, "expired")
}

func countOf(e machine.Entry) int {
	n, _ := strconv.Atoi(strings.TrimSpace(string(e.Value)))
	return n
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encode(v any) []byte { return must(json.Marshal(v)) }

// A world is one queue on a hub.
type world struct {
	*testing.T
	ctx     context.Context
	hub     *hubtest.Hub
	js      jetstream.JetStream
	queue   machine.Queue
	subject string
	writer  *runner.Writer
}

func newWorld(t *testing.T, hub *hubtest.Hub) *world {
	name := "q" + rand.Text()
	w := &world{T: t, ctx: hubtest.Context(t), hub: hub, js: must(jetstream.New(hub.Connect())), subject: name + ".in"}
	w.queue = machine.Queue{Name: name, Subjects: []string{w.subject}, Replicas: hub.Replicas()}
	w.writer = runner.NewWriter(w.js, w.subject)
	return w
}

// another returns a second queue on the same hub.
func (w *world) another() *world { return newWorld(w.T, w.hub) }

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if g, wanted := fmt.Sprint(got), fmt.Sprint(want); g != wanted {
		w.Errorf("%s: got %.200s, want %.200s", what, g, wanted)
	}
}

func (w *world) createInput() {
	hubtest.Eventually(w, "the input exists", func() bool { return runner.CreateInput(w.ctx, w.js, w.queue) == nil })
}

// put stores commands as one message, and returns its sequence.
func (w *world) put(commands ...command) uint64 {
	w.Helper()
	ack, err := w.js.Publish(w.ctx, w.subject, encode(commands), jetstream.WithRetryAttempts(100))
	w.check(err)
	return ack.Sequence
}

func (w *world) stream(part string) jetstream.Stream {
	w.Helper()
	s, err := w.js.Stream(w.ctx, w.queue.Name+"_"+part)
	w.check(err)
	return s
}

// A replica is a running Runner.
type replica struct {
	*runner.Runner
	w     *world
	ended chan error
	stop  func()
}

func (w *world) start(config runner.Config) *replica {
	w.Helper()
	return w.startOn(w.hub.Connect(), config)
}

func (w *world) open(nc *nats.Conn, config runner.Config) (*runner.Runner, error) {
	config.Queue, config.Logger = w.queue, hubtest.Logger(w)
	if config.Machine == nil {
		config.Machine = tally{}
	}
	return runner.Open(w.ctx, must(jetstream.New(nc)), config)
}

func (w *world) startOn(nc *nats.Conn, config runner.Config) *replica {
	w.Helper()
	opened, err := w.open(nc, config)
	w.check(err)
	ctx, cancel := context.WithCancel(context.Background())
	r := &replica{Runner: opened, w: w, ended: make(chan error, 1)}
	var running sync.WaitGroup
	running.Go(func() { r.ended <- opened.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
		select {
		case err := <-r.ended:
			w.equal("the end of Run", err, nil)
		default:
		}
	}
	w.Cleanup(r.stop)
	return r
}

// do stores commands, and waits until they are committed.
func (r *replica) do(commands ...command) {
	r.w.Helper()
	r.w.check(r.AwaitInput(r.w.ctx, r.w.put(commands...)))
}

func (r *replica) count(name string) int {
	r.w.Helper()
	entry, _, err := r.State().Get(machine.Key{Group: name})
	r.w.check(err)
	return countOf(entry)
}

func (r *replica) await(name string, done func(machine.Entry) bool) machine.Entry {
	r.w.Helper()
	entry, err := r.AwaitEntry(r.w.ctx, machine.Key{Group: name}, done)
	r.w.check(err)
	return entry
}

func (r *replica) expired() (names []string) {
	r.w.Helper()
	r.w.check(r.State().Feed("expired", 0, func(_ uint64, c machine.Change) bool {
		names = append(names, c.Key.Group)
		return true
	}))
	return names
}

func exists(machine.Entry) bool   { return true }
func closed(e machine.Entry) bool { return e.Closed }

// pass sleeps until a deadline, for stories in which it passes while nothing runs.
func pass(deadline time.Time) { <-time.After(time.Until(deadline)) }
