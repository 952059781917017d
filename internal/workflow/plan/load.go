package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path"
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

// A Mistake is one fault in a file.
type Mistake struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// Mistakes is all that is wrong with a definition, in order of file and line.
type Mistakes []Mistake

func (m Mistakes) Error() string {
	lines := make([]string, len(m))
	for i, one := range m {
		lines[i] = fmt.Sprintf("%s:%d: %s", one.File, one.Line, one.Message)
	}
	return strings.Join(lines, "\n")
}

// maxMistakes keeps a refusal small enough to store.
const maxMistakes = 100

// Load reads a definition, and those that it calls. Faults in them are [Mistakes].
func Load(name string, read func(name string) ([]byte, error)) (_ *Definition, err error) {
	// A panic in a step would come again at every replay, and the parsers are not ours.
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%s cannot be compiled, through a fault in SynService: %v", name, p)
		}
	}()
	c := &compiler{read: read, folder: path.Dir(name), definition: &Definition{blocks: map[string]*Block{}}, processes: map[string]*Block{}}
	d := c.definition
	if d.Root, err = c.process(name); err != nil {
		return nil, err
	}
	if err := c.result(); err != nil {
		return nil, err
	}
	c.warnOfOthersEvents(d)
	d.Name = d.Root.Name
	sum := sha256.New()
	for _, f := range d.Files { // names matter only as far as the texts have them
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

// A compiler gathers every mistake, so that one run shows them all.
type compiler struct {
	read       func(name string) ([]byte, error)
	definition *Definition
	processes  map[string]*Block
	folder     string // of the first file
	file       string
	bytes      int
	expanded   size
	misnamed   []string // tasks that no expression can name
	mistakes   Mistakes
}

func (c *compiler) result() error {
	if len(c.mistakes) == 0 {
		return nil
	}
	slices.SortStableFunc(c.mistakes, func(a, b Mistake) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	seen := map[Mistake]bool{}
	distinct := slices.DeleteFunc(c.mistakes, func(m Mistake) bool {
		repeated := seen[m]
		seen[m] = true
		return repeated
	})
	return distinct[:min(len(distinct), maxMistakes)]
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

func isWIDL(name string) bool {
	return slices.Contains([]string{".widl", ".idl"}, strings.ToLower(path.Ext(name)))
}

// normalise removes what editors add unseen. It leaves its own result as it is, so a stored file keeps its digest.
func normalise(source string) string {
	return lineEnd.ReplaceAllString(strings.TrimRight(strings.TrimLeft(source, text.Mark), " \t\r\n"), "\n") + "\n"
}

// parse returns nil after a mistake.
func (c *compiler) parse(data []byte) (root *yaml.Node, source string) {
	// The limit is on what is stored. UTF-16 with CRLF has up to four times as much.
	var err error
	if len(data) > 4*MaxBytes {
		c.bytes += len(data)
	} else if source, err = text.Decode(data); err == nil {
		source = normalise(source)
		c.bytes += len(source)
	}
	switch {
	case c.bytes > MaxBytes:
		err = fmt.Errorf("the definition has more than %d bytes, with the files that it calls", MaxBytes)
	case err != nil:
	case isWIDL(c.file):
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

// cutLine takes the line off the front of a message.
func cutLine(message string) (line int, rest string) {
	m := lineFirst.FindStringSubmatch(message)
	if m == nil {
		return 1, message
	}
	line, _ = strconv.Atoi(m[1])
	return line, m[2]
}

func (c *compiler) add(line int, format string, args ...any) {
	c.mistakes = append(c.mistakes, Mistake{c.file, line, text.Clip(fmt.Sprintf(format, args...), 600)})
}

// warn never refuses a definition, so it may be used for what earlier releases have stored.
func (c *compiler) warn(line int, format string, args ...any) {
	w, d := Mistake{c.file, line, fmt.Sprintf(format, args...)}, c.definition
	if len(d.Warnings) < maxMistakes && !slices.Contains(d.Warnings, w) {
		d.Warnings = append(d.Warnings, w)
	}
}

func (c *compiler) errorf(n *yaml.Node, format string, args ...any) { c.add(n.Line, format, args...) }

// check reports whether err is a mistake.
func (c *compiler) check(n *yaml.Node, err error) bool {
	if err != nil {
		c.errorf(n, "%v", err)
	}
	return err != nil
}
