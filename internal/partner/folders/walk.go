package folders

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// pipDepth is the depth of a document's folder below a drop folder: <party>/<pip>.
const pipDepth = 2

// dropFolders are the folders into which users drop files.
var dropFolders = []folder{outbox, retry, respond, reject}

// A walker visits each file in the drop folders under root, with its path relative to root.
type walker struct {
	root string
	// followLinks lets a party's or a PIP's folder be a symbolic link. Any other link to a folder is then an error.
	followLinks bool
	// ignore, unless it is nil, is called in place of visit for files and folders with temporary names.
	ignore func(path string, entry fs.DirEntry)
	visit  func(path string, entry fs.DirEntry) error
}

func (w walker) walk() (err error) {
	for _, folder := range dropFolders {
		err = errors.Join(err, w.enter(string(folder)))
	}
	return err
}

func (w walker) enter(dir string) error {
	entries, err := os.ReadDir(filepath.Join(w.root, dir))
	err = ignoreMissing(err)
	for _, entry := range entries {
		if w.ignore != nil && ignored(entry.Name()) {
			w.ignore(path.Join(dir, entry.Name()), entry)
		} else {
			err = errors.Join(err, w.step(path.Join(dir, entry.Name()), entry))
		}
	}
	return err
}

func (w walker) step(path string, entry fs.DirEntry) error {
	if entry.IsDir() {
		return w.enter(path)
	}
	if w.followLinks && entry.Type()&fs.ModeSymlink != 0 {
		target, err := os.Stat(filepath.Join(w.root, path))
		folderLevel := strings.Count(path, "/") <= pipDepth
		switch {
		case err != nil && folderLevel: // the target may come back, so the link must not be moved to failed/
			return fmt.Errorf("a link leads nowhere: %w", err)
		case err == nil && target.IsDir() && folderLevel:
			return w.enter(path)
		case err == nil && target.IsDir():
			return fmt.Errorf("%s is left alone: only a party's or a PIP's folder may be a link", path)
		}
	}
	return w.visit(path, entry)
}
