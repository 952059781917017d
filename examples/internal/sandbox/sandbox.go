// Package sandbox spares the examples any set-up: it starts a hub in a temporary folder, and ends a run at the first error.
package sandbox

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/internal/partner"
	"github.com/synservice/synservice/process"
)

// A Sandbox is one run of an example. Whatever it starts ends with the run.
type Sandbox struct {
	Context context.Context
	URL     string

	out      io.Writer
	cleanups []func()
}

type failure struct{ error }

// Check ends the run unless err is nil.
func Check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Must is Check for a call that also returns a value.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Main runs an example as a program.
func Main(example func(*Sandbox)) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, example)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run runs an example on a hub of its own.
func run(ctx context.Context, out io.Writer, example func(*Sandbox)) (err error) {
	h, err := hub.StartTemporary(ctx)
	if err != nil {
		return err
	}
	s := &Sandbox{Context: ctx, out: out, URL: h.URL()}
	s.Cleanup(func() { _ = h.Close() })
	defer func() {
		s.cleanUp()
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

// Printf writes to the example's output.
func (s *Sandbox) Printf(format string, args ...any) { _, _ = fmt.Fprintf(s.out, format, args...) }

// Cleanup registers a function to call when the run ends. The latest is called first.
func (s *Sandbox) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

// Connect returns a new connection to the hub.
func (s *Sandbox) Connect() *nats.Conn {
	nc := Must(nats.Connect(s.URL, nats.MaxReconnects(-1)))
	s.Cleanup(nc.Close)
	return nc
}

// Quiet logs only errors.
var Quiet = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

// Engine opens a party's engine, with the definitions in the named files.
func (s *Sandbox) Engine(config process.Config, files fs.FS, names ...string) *process.Engine {
	for _, name := range names {
		config.Definitions = append(config.Definitions, Must(process.Load(files, name)))
	}
	config.Logger = Quiet
	e := Must(process.Open(s.Context, s.Connect(), config))
	s.Cleanup(func() { _ = e.Close() })
	return e
}

// Serve does what "partner serve" does, until the run ends.
func (s *Sandbox) Serve(config partner.Config) {
	ctx, stop := context.WithCancel(s.Context)
	nc, stopped := s.Connect(), make(chan struct{})
	go func() {
		defer close(stopped)
		if err := partner.Serve(ctx, nc, config); err != nil {
			Quiet.Error("the partner has stopped", "error", err)
		}
		for _, l := range []net.Listener{config.HTTP, config.Bridge} {
			if l != nil {
				_ = l.Close() // so that no request waits for a partner that never started
			}
		}
	}()
	s.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		stop()
		<-stopped
	})
}

// Output runs an example in a test, and returns what it has printed.
func Output(t testing.TB, example func(*Sandbox)) string {
	t.Helper()
	if testing.Short() {
		t.Skip("a whole example runs a hub and several engines, which takes seconds")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out, example); err != nil {
		t.Fatalf("%v, after\n%s", err, &out)
	}
	return out.String()
}

// AnotherHub returns a sandbox with a hub of its own, which ends with this run.
func (s *Sandbox) AnotherHub() *Sandbox {
	h := Must(hub.StartTemporary(s.Context))
	other := &Sandbox{Context: s.Context, out: s.out, URL: h.URL()}
	other.Cleanup(func() { _ = h.Close() })
	s.Cleanup(other.cleanUp)
	return other
}

func (s *Sandbox) cleanUp() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}
