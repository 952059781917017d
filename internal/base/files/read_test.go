package files_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/base/files"
)

func TestReadRefusesWhatIsPastItsLimit(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	if _, err := files.Read(name, 3); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	if err := os.WriteFile(name, []byte("abc"), 0o600); err != nil {
		t.Fatal(err)
	}
	if data, err := files.Read(name, 3); err != nil || string(data) != "abc" {
		t.Errorf("at the limit: %q, %v", data, err)
	}
	tooLarge := []string{name}
	if runtime.GOOS != "windows" {
		tooLarge = append(tooLarge, "/dev/zero")
	}
	for _, name := range tooLarge {
		if _, err := files.Read(name, 2); err == nil || !strings.Contains(err.Error(), "too large") {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
