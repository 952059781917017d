package folders

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/text"
)

// No party and no escaped id has a "~", so these are never the names of a conversation's files.
const (
	misplaced = "~misplaced"
	notTaken  = "~not-taken"
)

// refuse moves a claimed file to failed/, with the reason beside it.
func (f *Folders) refuse(c claim, why error) error {
	f.log.Warn("a dropped file goes to failed/", "file", c.path, "reason", why)
	reason := fmt.Sprintf("%s was not taken: %s\n", c.path, strings.ReplaceAll(why.Error(), c.file(), "it"))
	dir := filepath.Join(string(failed), misplaced)
	if parts := strings.Split(c.path, "/"); len(parts) == pipDepth+2 && parts[1] != misplaced {
		dir = filepath.Join(string(failed), parts[1], parts[2])
	}
	if err := f.makeDir(dir); err != nil {
		return err
	}
	stem, ext := splitExt(path.Base(c.path))
	f.naming.Lock()
	defer f.naming.Unlock()
	for n := 1; ; n++ {
		target := f.path(dir, text.Clip(stem, maxStem)+notTaken)
		if n > 1 {
			target += fmt.Sprint("-", n)
		}
		taken, err := exists(target + ext)
		// The same reason without its file is what a crash has left.
		earlier, readErr := os.ReadFile(target + "." + reasonExt)
		if err := errors.Join(err, ignoreMissing(readErr)); err != nil {
			return err
		}
		if taken || readErr == nil && string(earlier) != reason {
			continue
		}
		if err := files.Replace(target+"."+reasonExt, []byte(reason)); err != nil {
			return err
		}
		return files.Rename(c.file(), target+ext)
	}
}
