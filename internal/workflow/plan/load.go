package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
)

// A File is a source as it is stored: UTF-8, with line feeds, and no spaces at the ends of lines.
type File struct {
	Name string `json:"name" cbor:"1,keyasint"`
	Text string `json:"text" cbor:"2,keyasint"`
}

// Load reads a definition and the files that it calls. If they are invalid, the error is an [ErrorList].
func Load(name string, read func(name string) ([]byte, error)) (_ *Definition, err error) {
	// The engine compiles inside a step, where a panic in a third-party parser would recur at every restart.
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%s cannot be compiled, through a fault in SynService: %v", name, p)
		}
	}()
	d := &Definition{Blocks: map[string]*Block{}}
	c := &compiler{read: read, folder: path.Dir(name), definition: d, processes: map[string]*Block{}}
	if d.Root, err = c.process(name); err != nil {
		return nil, err
	}
	if err := c.result(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(d.Tasks, func(a, b *Task) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Name, b.Name))
	})
	c.warnOfOthersEvents(d)
	d.Name, d.Warnings = d.Root.Name, d.Warnings.tidy()
	sum := sha256.New()
	for _, f := range d.Files { // the digest covers the files' texts, and not their names
		source := f.Text
		if isWIDL(f.Name) {
			source = indentation.ReplaceAllString(source, "")
		}
		_, _ = fmt.Fprintf(sum, "%s %d %s", d.Name, len(source), source)
	}
	d.Digest = hex.EncodeToString(sum.Sum(nil)[:16])
	return d, nil
}

// Compile is Load for the files of a stored definition.
func Compile(files []File) (*Definition, error) {
	if len(files) == 0 {
		return nil, errors.New("a definition needs a file")
	}
	return Load(files[0].Name, func(name string) ([]byte, error) {
		if i := slices.IndexFunc(files, func(f File) bool { return f.Name == name }); i >= 0 {
			return []byte(files[i].Text), nil
		}
		return nil, fs.ErrNotExist
	})
}

// LoadFS is Load from a file system. File names are relative to the definition's folder, so that moving
// the folder does not change the definition.
func LoadFS(files fs.FS, name string) (*Definition, error) {
	dir, base := path.Split(name)
	return Load(base, func(relative string) ([]byte, error) { return readLimited(files.Open(path.Join(dir, relative))) })
}

// LoadFile is LoadFS for a path that a user gave. Its errors name files by that path.
// The caller passes os.Open, so that this package, which the engine imports, does no I/O.
func LoadFile[File io.ReadCloser](open func(name string) (File, error), name string) (*Definition, error) {
	full := func(relative string) string { return filepath.Join(filepath.Dir(name), filepath.FromSlash(relative)) }
	d, err := Load(filepath.Base(name), func(relative string) ([]byte, error) { return readLimited(open(full(relative))) })
	list, _ := errors.AsType[ErrorList](err)
	for i := range list {
		list[i].File = full(list[i].File)
	}
	return d, err
}

// readLimited stops once it has read enough to show that a file is too long.
func readLimited(f io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, 4*MaxBytes))
}
