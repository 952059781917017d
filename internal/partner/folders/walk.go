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

// pipDepth is how far below a drop folder the documents' folders are: <party>/<pip>.
const pipDepth = 2

// dropFolders are those that users write to.
var dropFolders = []folder{outbox, respond, reject}

// A walker visits each file in the drop folders under root, by its path from there.
type walker struct {
	root string
	// follow lets a party's or a PIP's folder be a link. No link to a folder is then visited.
	follow bool
	// leave, unless it is nil, gets the files and folders with ignored names, in place of visit.
	leave func(path string, entry fs.DirEntry)
	visit func(path string, entry fs.DirEntry) error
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
		if w.leave != nil && ignored(entry.Name()) {
			w.leave(path.Join(dir, entry.Name()), entry)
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
	if w.follow && entry.Type()&fs.ModeSymlink != 0 {
		target, err := os.Stat(filepath.Join(w.root, path))
		switch folderLevel := strings.Count(path, "/") <= pipDepth; {
		case err != nil && folderLevel: // its folder may come back
			return fmt.Errorf("a link leads nowhere: %w", err)
		case err == nil && target.IsDir() && folderLevel:
			return w.enter(path)
		case err == nil && target.IsDir():
			return fmt.Errorf("%s is left alone: only a party's or a PIP's folder may be a link", path)
		}
	}
	return w.visit(path, entry)
}
