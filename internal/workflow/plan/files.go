package plan

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
)

// LoadFS is Load from a file system. A definition's names start at its own folder, so that it is the same anywhere.
func LoadFS(files fs.FS, name string) (*Definition, error) {
	return Load(path.Base(name), func(beside string) ([]byte, error) { return readSome(files.Open(path.Join(path.Dir(name), beside))) })
}

// LoadFile is LoadFS for a path that a user gave, by which its errors then name the files.
// The caller passes os.Open, so that this package, which the engine imports, does no I/O.
func LoadFile[File io.ReadCloser](open func(name string) (File, error), name string) (*Definition, error) {
	at := func(beside string) string { return filepath.Join(filepath.Dir(name), filepath.FromSlash(beside)) }
	d, err := Load(filepath.Base(name), func(beside string) ([]byte, error) { return readSome(open(at(beside))) })
	mistakes, _ := errors.AsType[Mistakes](err)
	for i := range mistakes {
		mistakes[i].File = at(mistakes[i].File)
	}
	return d, err
}

// readSome reads enough to know that a file is too long.
func readSome(f io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, 4*MaxBytes))
}
