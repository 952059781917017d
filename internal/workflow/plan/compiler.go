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
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/base/text"
)

// A File is a source as it is stored: UTF-8, with line feeds, and no spaces at the ends of lines.
type File struct {
	Name string `json:"name" cbor:"1,keyasint"`
	Text string `json:"text" cbor:"2,keyasint"`
}

// load reads a definition and the files that it calls. If they are invalid, the error is an [ErrorList].
func load(name string, read func(name string) ([]byte, error)) (_ *Definition, err error) {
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
	c.warnOfSharedIDs(d)
	d.Name, d.Warnings = d.Root.Name, d.Warnings.tidy()
	sum := sha256.New()
	for _, f := range d.Files { // the digest covers the files' texts, and not their names
		source := f.Text
		if IsWIDL(f.Name) {
			source = indentation.ReplaceAllString(source, "")
		}
		_, _ = fmt.Fprintf(sum, "%s %d %s", d.Name, len(source), source)
	}
	d.Digest = hex.EncodeToString(sum.Sum(nil)[:16])
	return d, nil
}

// Compile reads the files of a stored definition. If they are invalid, the error is an [ErrorList].
func Compile(files []File) (*Definition, error) {
	if len(files) == 0 {
		return nil, errors.New("a definition needs a file")
	}
	return load(files[0].Name, func(name string) ([]byte, error) {
		if i := slices.IndexFunc(files, func(f File) bool { return f.Name == name }); i >= 0 {
			return []byte(files[i].Text), nil
		}
		return nil, fs.ErrNotExist
	})
}

// LoadFS is Compile for a file system. File names are relative to the definition's folder, so that moving
// the folder does not change the definition.
func LoadFS(files fs.FS, name string) (*Definition, error) {
	dir, base := path.Split(name)
	return load(base, func(relative string) ([]byte, error) { return readLimited(files.Open(path.Join(dir, relative))) })
}

// LoadFile is LoadFS for a path that a user gave. Its errors name files by that path.
// The caller passes os.Open, so that this package, which the engine imports, does no I/O.
func LoadFile[File io.ReadCloser](open func(name string) (File, error), name string) (*Definition, error) {
	full := func(relative string) string { return filepath.Join(filepath.Dir(name), filepath.FromSlash(relative)) }
	d, err := load(filepath.Base(name), func(relative string) ([]byte, error) { return readLimited(open(full(relative))) })
	list, _ := errors.AsType[ErrorList](err)
	for i := range list {
		list[i].File = full(list[i].File)
	}
	return d, err
}

// maxFileBytes bounds a file as it is read. In UTF-16 with CRLF it has up to four times the bytes that are stored.
const maxFileBytes = 4 * MaxBytes

// readLimited stops once it has read enough to show that a file is too long.
func readLimited(f io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, maxFileBytes+1))
}

// An Error is one thing that is wrong in a file, or one warning.
type Error struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// An ErrorList is all that is wrong with a definition, in order of file and line.
type ErrorList []Error

func (m ErrorList) Error() string {
	lines := make([]string, len(m))
	for i, one := range m {
		lines[i] = fmt.Sprintf("%s:%d: %s", one.File, one.Line, one.Message)
	}
	return strings.Join(lines, "\n")
}

// tidy sorts the list in place, drops repeats, and keeps the first maxErrors.
func (m ErrorList) tidy() ErrorList {
	slices.SortStableFunc(m, func(a, b Error) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	var kept ErrorList
	for _, e := range m {
		if len(kept) < maxErrors && !slices.Contains(kept, e) {
			kept = append(kept, e)
		}
	}
	return kept
}

// maxErrors keeps a refusal small enough to store.
const maxErrors = 100

// A compiler collects every error, so that one run shows them all.
type compiler struct {
	read       func(name string) ([]byte, error)
	definition *Definition
	processes  map[string]*Block
	folder     string // of the first file
	file       string // that is being compiled
	bytes      int    // of all files so far
	expanded   size
	misnamed   []string // task names, such as check-stock, that expressions cannot use
	errs       ErrorList
}

func (c *compiler) result() error {
	if len(c.errs) == 0 {
		return nil
	}
	return c.errs.tidy()
}

// process compiles a file once. An error means that it cannot be read.
func (c *compiler) process(name string) (*Block, error) {
	if b := c.processes[name]; b != nil {
		return b, nil
	}
	data, err := c.read(name)
	if err != nil {
		return nil, err
	}
	defer func(caller string) { c.file = caller }(c.file)
	b := &Block{Process: true}
	if len(c.processes) > 0 {
		b.Path = name + ":"
	}
	c.file, c.processes[name] = name, b
	if root, source := c.parse(data); root != nil {
		c.definition.Files = append(c.definition.Files, File{name, source})
		c.root(root, b)
	}
	return b, nil
}

var (
	lineFirst   = regexp.MustCompile(`^line (\d+): (.*)`)
	lineEnd     = regexp.MustCompile(`[ \t]*(\r\n?|\n)`)
	indentation = regexp.MustCompile(`(?m)^[ \t]+`)
)

// IsWIDL reports whether a file is read as WIDL, and not as YAML.
func IsWIDL(name string) bool {
	return slices.Contains([]string{".widl", ".idl"}, strings.ToLower(path.Ext(name)))
}

// normalise removes invisible differences between editors. It is idempotent, so a stored file keeps its digest.
func normalise(source string) string {
	return lineEnd.ReplaceAllString(strings.TrimRight(strings.TrimLeft(source, text.BOM), " \t\r\n"), "\n") + "\n"
}

// parse reads YAML or WIDL. It returns nil after reporting an error.
func (c *compiler) parse(data []byte) (root *yaml.Node, source string) {
	var err error
	if len(data) > maxFileBytes {
		c.bytes += len(data)
	} else if source, err = text.Decode(data); err == nil {
		source = normalise(source)
		c.bytes += len(source)
	}
	switch {
	case c.bytes > MaxBytes:
		err = fmt.Errorf("the definition has more than %d bytes, with the files that it calls", MaxBytes)
	case err != nil:
	case IsWIDL(c.file):
		root, err = translate(source, strings.TrimSuffix(path.Base(c.file), path.Ext(c.file)))
	default:
		root, err = readYAML(source)
	}
	if err == nil {
		err = c.expanded.add(root, nil)
	}
	if err != nil {
		for message := range strings.SplitSeq(err.Error(), "\n") {
			line, rest := cutLine(message)
			c.add(line, "%s", rest)
		}
		return nil, ""
	}
	return root, source
}

// cutLine splits "line 7: text" into its number and its text. Without a number, the line is 1.
func cutLine(message string) (line int, rest string) {
	m := lineFirst.FindStringSubmatch(message)
	if m == nil {
		return 1, message
	}
	line, _ = strconv.Atoi(m[1])
	return line, m[2]
}

func (c *compiler) add(line int, format string, args ...any) {
	c.errs = append(c.errs, Error{c.file, line, text.Clip(fmt.Sprintf(format, args...), 600)})
}

// warn does not make a definition invalid, so a new warning cannot break a definition that an earlier release has stored.
func (c *compiler) warn(line int, format string, args ...any) {
	c.definition.Warnings = append(c.definition.Warnings, Error{c.file, line, fmt.Sprintf(format, args...)})
}

func (c *compiler) errorf(n *yaml.Node, format string, args ...any) { c.add(n.Line, format, args...) }

// check records err, unless it is nil, at the line of n.
func (c *compiler) check(n *yaml.Node, err error) {
	if err != nil {
		c.errorf(n, "%v", err)
	}
}
