// Package stage spares the examples any set-up: it starts a hub in a temporary folder, and ends a run at the first error.
package stage

import (
	"context"
	"io"
	"io/fs"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/process"
)

// A Stage is one run of an example. Whatever it starts ends with the run.
type Stage struct {
	Context context.Context
	Out     io.Writer
	URL     string

	cleanups []func()
}

type failure struct{ error }

// Check ends the run unless err is nil.
func Check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Must is Check for a value.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Main runs an example as a program.
func Main(example func(*Stage)) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := Run(ctx, os.Stdout, example)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// Run runs an example on a hub of its own.
func Run(ctx context.Context, out io.Writer, example func(*Stage)) (err error) {
	h, err := hub.StartTemporary(ctx)
	if err != nil {
		return err
	}
	s := &Stage{Context: ctx, Out: out, URL: h.URL()}
	s.Cleanup(func() { _ = h.Close() })
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
		if p := recover(); p != nil {
			failed, ours := p.(failure)
			if !ours {
				panic(p)
			}
			err = failed.error
		}
	}()
	example(s)
	return nil
}

// Cleanup runs at the end, the latest first.
func (s *Stage) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

// Connect returns a new connection to the hub.
func (s *Stage) Connect() *nats.Conn {
	nc := Must(nats.Connect(s.URL, nats.MaxReconnects(-1)))
	s.Cleanup(nc.Close)
	return nc
}

// Quiet logs only errors.
var Quiet = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

// Engine opens a party's engine, with the definitions that have these names.
func (s *Stage) Engine(config process.Config, files fs.FS, names ...string) *process.Engine {
	for _, name := range names {
		config.Definitions = append(config.Definitions, Must(process.Load(files, name)))
	}
	config.Logger = Quiet
	e := Must(process.Open(s.Context, s.Connect(), config))
	s.Cleanup(func() { _ = e.Close() })
	return e
}
