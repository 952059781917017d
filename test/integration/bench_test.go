package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestTheBenchChecksEveryKindOfWorkAndLeavesNothing(t *testing.T) {
	s := newSite(t)
	must(0, os.Mkdir(filepath.Join(s.dir, "disk"), 0o777))
	for _, flags := range []string{"", "--sign", "--work http --credentials", "--work conversations --credentials"} {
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
	for _, flags := range []string{"--clients 0", "--clients 50001", "--duration 0", "--work chat", "--replicas 2", "--server " + s.listen} {
		s.run(2, "synservice bench "+flags)
	}
}
