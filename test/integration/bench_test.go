package integration

import (
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestTheBenchChecksEveryKindOfWorkAndLeavesNothing(t *testing.T) {
	s := newSite(t)
	must(0, os.Mkdir(filepath.Join(s.dir, "disk"), 0o777))
	for _, flags := range []string{"", "--sign", "--work http --with-credentials", "--work conversations --with-credentials", "--namespace other --sign", "--namespace other --work conversations"} {
		var report map[string]float64
		must(0, json.Unmarshal([]byte(s.run(0, "synservice bench --json --clients 4 --duration 300ms --in disk "+flags).stdout.String()), &report))
		for _, name := range []string{"per_second", "p50_ms", "p99_ms", "wrong"} {
			if _, ok := report[name]; !ok || report["wrong"] != 0 {
				t.Errorf("%s: %v", flags, report)
			}
		}
	}
	if left := must(os.ReadDir(filepath.Join(s.dir, "disk"))); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestTheBenchUsesItsNamespaceAndLeavesNothingAfterAHangup(t *testing.T) {
	s := newSite(t)
	// Under nohup the bench would inherit that the signal is ignored, unless this process handles it.
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, syscall.SIGHUP)
	must(0, os.Mkdir(s.path("disk"), 0o777))
	bench := s.start("synservice bench --clients 1 --duration 1h --in disk --namespace other")
	signal.Stop(handled)
	hubtest.Eventually(t, "the namespace has a log", func() bool {
		return len(must(filepath.Glob(s.path("disk/*/node0/jetstream/*/streams/other_hub_input")))) > 0
	})
	bench.signal(syscall.SIGHUP)
	bench.wait()
	if left := must(os.ReadDir(s.path("disk"))); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
