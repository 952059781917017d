package filestore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/synservice/synservice/internal/base/retry"
)

// goneCheck is how often a running hub looks for the folders of its own streams.
const goneCheck = 100 * time.Millisecond

func isGone(dir string) bool {
	_, err := os.Stat(dir)
	return errors.Is(err, fs.ErrNotExist)
}

func folderGone() *finding { return &finding{what: "its folder is missing"} }

// goneInputs returns the missing folders of inputs whose journals are among dirs. An input is created before its journal, and
// is never deleted. That does not hold for the copies on a cluster's node.
func (f Folder) goneInputs(dirs []string) (gone []string) {
	for _, dir := range dirs {
		s := &stream{name: filepath.Base(dir)}
		if !s.classify() || s.kind != journal {
			continue
		}
		inputDir := filepath.Join(filepath.Dir(dir), s.queue.InputStream())
		if !isGone(inputDir) {
			continue
		}
		// The journal's own check reports what cannot be read here.
		if ours, _ := f.open(dir, false); ours != nil && ours.settings.Created != "" {
			gone = append(gone, inputDir)
		}
	}
	return gone
}

// watchVital returns damage once the folder of the outcome log or of the hub's journal vanishes, or nil when ctx ends.
// The server would go on writing to its open files, and a round of all streams can take minutes.
func (f Folder) watchVital(ctx context.Context) error {
	dirs := map[string]string{} // by stream
	for pause := time.Duration(0); retry.Sleep(ctx, pause); pause = goneCheck {
		for _, name := range []string{f.Hub.InputStream(), f.Hub.JournalStream()} {
			dir, seen := dirs[name]
			if !seen {
				for _, found := range f.glob("*/streams/" + name) {
					dirs[name] = found
				}
			} else if isGone(dir) && !f.clustered() {
				s := &stream{folder: f, dir: dir, name: name, gone: true}
				s.classify()
				return s.report(folderGone())
			}
		}
	}
	return nil
}
