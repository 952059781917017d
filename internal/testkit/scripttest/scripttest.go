// Package scripttest runs the testscript files in a package's testdata against both programs, with no build.
//
// A script has $REPO, the repository's folder, and $NATS_URL, $LISTEN and $HTTP, which are free loopback addresses.
// It has these commands besides testscript's own:
//
//	hub                                 start a hub in the test's process, and point $NATS_URL at it
//	exits CODE PROGRAM ARGS...          run a program, which must exit with CODE
//	eventually PATTERN PROGRAM ARGS...  repeat a program until it exits with 0 and its stdout matches
package scripttest

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/cli/hubcmd"
	"github.com/synservice/synservice/internal/cli/partnercmd"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/testenv"
)

// Main is the TestMain of a package with scripts. It lets the test binary act as either program.
func Main(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"partner":    func() { os.Exit(cli.Run(partnercmd.Command())) },
		"synservice": func() { os.Exit(cli.Run(hubcmd.Command())) },
	})
}

type testKey struct{}

// Run runs each script as a parallel subtest.
func Run(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:  "testdata",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"hub": hub, "exits": exits, "eventually": eventually},
		Setup: func(env *testscript.Env) error {
			t := env.T().(testing.TB)
			listen := hubtest.FreeAddress(t)
			env.Values[testKey{}] = t
			env.Vars = append(env.Vars, "REPO="+testenv.Root(t), "NATS_URL=nats://"+listen, "LISTEN="+listen,
				"HTTP="+hubtest.FreeAddress(t), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
			return nil
		},
	})
}

func hub(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Setenv("NATS_URL", hubtest.Start(ts.Value(testKey{}).(testing.TB)).URL())
}

func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARGS...")
	}
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

func eventually(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: eventually PATTERN PROGRAM ARGS...")
	}
	pattern, deadline := regexp.MustCompile(args[0]), time.Now().Add(hubtest.Timeout)
	for ts.Exec(args[1], args[2:]...) != nil || !pattern.MatchString(ts.ReadFile("stdout")) {
		if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting for %q", pattern)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
