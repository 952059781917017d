// Package queues runs a state machine of your own as queued transactions on NATS JetStream:
//
//	read input in stream order -> step -> commit {cursor, changed state, outputs} -> deliver
//
// Taking input, changing state and giving output happen together or not at all, whatever crashes, and however many
// replicas run. It is the mechanism under the SynService, its conversation managers and its process engines.
//
// Write a [Machine], [Open] a [Runner] for it in any number of processes, and give it input with [Runner.Append]
// or any NATS client. The server needs "sync_interval: always", as a hub has it.
package queues

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

// Config says what a Runner runs. Name and Machine are required.
type Config struct {
	// Name is made of letters, digits, "-" and "_". The streams are NAME_input, NAME_journal and NAME_checkpoints.
	Name string
	// Subjects are those of the input. A message there is one JSON value, or an array of them.
	Subjects []string
	// Replicas is how many servers hold each stream. Zero means one.
	Replicas int
	// MaxBytes limits each stream that Open creates, as some NATS accounts demand. Zero means no limit. A full stream
	// refuses input, and discards nothing.
	MaxBytes int64
	Machine  Machine

	// Kinds are prefixes of the kinds of [Work] that this process takes.
	// Work does one work item. Its answer, a JSON object, comes back as input. After an error it is called again later,
	// and a crash can make it run twice. ctx ends when the work is no longer wanted.
	Kinds []string
	Work  func(ctx context.Context, key Key, entry Entry) (answer []byte, err error)

	Logger *slog.Logger
}

func (c Config) check() error {
	switch {
	case c.Name == "" || strings.ContainsAny(c.Name, " \t\r\n.*>/\\"):
		return fmt.Errorf(`the Name %.40q cannot be that of a stream: use letters, digits, "-" and "_"`, c.Name)
	case c.Machine == nil:
		return errors.New("the config has no Machine")
	case len(c.Kinds) > 0 && c.Work == nil:
		return errors.New("the config has Kinds, and no Work to do them")
	}
	return nil
}

// A Runner is one replica of a machine: the leader, which runs the steps, or a standby. It is safe for concurrent use.
type Runner struct {
	runner  *runner.Runner
	running *runner.Background
}

// Open creates the streams where they are missing, recovers the state, and works until Close. ctx bounds only the start.
// The caller keeps the connection. Connect with nats.MaxReconnects(-1), so that the runner outlasts any outage.
func Open(ctx context.Context, nc *nats.Conn, config Config) (*Runner, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	queue := machine.Queue{Name: config.Name, Subjects: config.Subjects, Replicas: config.Replicas, MaxBytes: config.MaxBytes}
	inner, err := runner.Open(ctx, js, runner.Config{
		Queue: queue, Machine: adapted{config.Machine}, Kinds: config.Kinds, Logger: config.Logger,
		Work: func(ctx context.Context, key machine.Key, e machine.Entry) ([]byte, error) {
			return config.Work(ctx, Key(key), entry(e))
		},
	})
	if err != nil {
		return nil, err
	}
	return &Runner{inner, inner.Start(ctx, func() {})}, nil
}

// Done is closed when the runner has stopped: by Close, or by an error that needs a person, which Close returns.
func (r *Runner) Done() <-chan struct{} { return r.running.Done() }

// Close stops the replica. The next leader sends the outputs that are not delivered yet.
func (r *Runner) Close() error { return r.running.Stop() }

// Append stores a JSON object as input, and returns once its step is committed. Concurrent calls share one write.
// It may be stored more than once. After an error it may or may not be stored: append it again.
func (r *Runner) Append(ctx context.Context, element []byte) error {
	at, err := r.runner.Append(ctx, element)
	if err != nil {
		return err
	}
	return r.runner.AwaitInput(ctx, at.Sequence)
}

// Get returns an entry as it is after all input that was stored before the call.
func (r *Runner) Get(ctx context.Context, key Key) (Entry, bool, error) {
	if err := r.runner.Sync(ctx); err != nil {
		return Entry{}, false, err
	}
	e, ok, err := r.runner.State().Get(machine.Key(key))
	return entry(e), ok, err
}

// Group is Get for all entries of a group, by name.
func (r *Runner) Group(ctx context.Context, group string) (map[string]Entry, error) {
	if err := r.runner.Sync(ctx); err != nil {
		return nil, err
	}
	changes, err := r.runner.State().Group(group)
	entries := map[string]Entry{}
	for _, c := range changes {
		entries[c.Key.Name] = entry(c.Entry)
	}
	return entries, err
}

// Await returns an entry once it exists and done is true. It calls done now, and after each change to the entry.
func (r *Runner) Await(ctx context.Context, key Key, done func(Entry) bool) (Entry, error) {
	e, err := r.runner.AwaitEntry(ctx, machine.Key(key), func(e machine.Entry) bool { return done(entry(e)) })
	return entry(e), err
}
