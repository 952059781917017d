package release

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/testenv"
)

// The flag -update would hide a removal, so the records are compared with those that were released.
func TestTheRecordsKeepEveryLineThatWasReleased(t *testing.T) {
	source := testenv.Source(t, testenv.FirstRelease)
	for _, name := range []string{"testdata/api.txt", "testdata/commands.txt"} {
		released, err := fs.ReadFile(source, "test/release/"+name)
		if err != nil {
			t.Fatal(err)
		}
		current, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(strings.ReplaceAll(string(current), "\r", ""), "\n")
		for line := range strings.Lines(string(released)) {
			if !slices.Contains(lines, strings.TrimSpace(line)) {
				t.Errorf("%s has lost a released line: %s", name, line)
			}
		}
	}
}
