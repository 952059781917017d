package folders

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/pip"
)

// partsExt ends the name of a batch that has the documents of one file. Those are sent under their own numbers.
const partsExt = ".parts"

func (c claim) isPart() bool { return strings.HasSuffix(c.batch, partsExt) }

// split replaces a claimed file that has several documents with a batch of them, and reports whether it has.
//
// The batch appears whole, by one rename, and the next scan takes it. Its name follows from the claim, and sorts after that
// of the claim's own batch. So after a crash the claim is seen first, and finds its batch there.
func (s *scanner) split(c claim, d drop, body []byte) (bool, error) {
	batch := c.batch + "-" + digestOf([]byte(c.path))[:16] + partsExt
	written, err := exists(batch)
	if err == nil && !written {
		written, err = writeParts(batch, c.path, d.pip.Split(pip.Request, body), body)
	}
	if err != nil || !written {
		return false, err
	}
	s.log.Info("the file has several documents, which are sent one by one", "file", c.path)
	if err := os.Remove(c.file()); err != nil {
		return true, err
	}
	return true, files.SyncDir(filepath.Dir(c.file()))
}

// writeParts reports false, and writes nothing, if the only part is the whole file.
func writeParts(batch, path string, parts iter.Seq2[[]byte, string], whole []byte) (bool, error) {
	staged := batch + stagedExt
	dir := filepath.Join(staged, filepath.Dir(path))
	stem, ext := splitExt(filepath.Base(path))
	count := 0
	for part, number := range parts {
		if count == 0 && bytes.Equal(part, whole) {
			return false, nil
		}
		if err := files.MkdirAll(dir, 0o777); err != nil {
			return false, err
		}
		count++
		// A person sees this name if the document goes to failed/.
		escaped, _ := Escape(text.Clip(cmp.Or(number, "document"), 24))
		name := fmt.Sprintf("%s~%d-of-%s%s", escaped, count, text.Clip(stem, 80), ext)
		if err := files.WriteInPlace(filepath.Join(dir, name), part); err != nil {
			return false, err
		}
	}
	if err := files.SyncDir(dir); err != nil {
		return false, err
	}
	return true, files.Rename(staged, batch)
}

// partName matches the name that writeParts gives, also once it has been in failed/.
var partName = regexp.MustCompile(`^([^~]*)~([0-9]+)-of-`)

// takeParts sends the documents that share a number in the order of their file, since the first has the claim to it.
func (s *scanner) takeParts(ctx context.Context, root string) error {
	type part struct {
		path  string
		place int
	}
	byNumber := map[string][]part{}
	err := walker{root: root, visit: func(path string, entry fs.DirEntry) error {
		if m := partName.FindStringSubmatch(entry.Name()); m != nil {
			place, _ := strconv.Atoi(m[2]) // it is made of digits
			byNumber[m[1]] = append(byNumber[m[1]], part{path, place})
		}
		return nil
	}}.walk()
	var group errgroup.Group
	group.SetLimit(maxConcurrentFiles)
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		parts := slices.SortedFunc(slices.Values(byNumber[number]), func(a, b part) int { return a.place - b.place })
		group.Go(func() (err error) {
			for i := 0; i < len(parts) && err == nil; i++ {
				err = s.take(ctx, claim{root, parts[i].path})
			}
			return err
		})
	}
	return errors.Join(err, group.Wait())
}
