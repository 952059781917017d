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

	"github.com/synservice/synservice/internal/text"
	"github.com/synservice/synservice/internal/yamlfile"
)

// A File is a source as it is stored: UTF-8, with line feeds.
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

// Load reads a definition, and those that it calls. Faults in them are [Mistakes].
func Load(name string, read func(name string) ([]byte, error)) (*Definition, error) {
	c := &compiler{read: read, definition: &Definition{blocks: map[string]*Block{}}, processes: map[string]*Block{}}
	d := c.definition
	var err error
	if d.Root, err = c.process(name); err != nil {
		return nil, err
	}
	if err := c.result(); err != nil {
		return nil, err
	}
	d.Name = d.Root.Name
	sum := sha256.New()
	for _, f := range d.Files { // names matter only as far as the texts have them
		_, _ = fmt.Fprintf(sum, "%s %d %s", d.Name, len(f.Text), f.Text)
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
	file       string
	bytes      int
	nodes      int
	mistakes   Mistakes
}

func (c *compiler) result() error {
	if len(c.mistakes) == 0 {
		return nil
	}
	slices.SortStableFunc(c.mistakes, func(a, b Mistake) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return slices.Compact(c.mistakes)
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
	if c.file != "" {
		b.Path = name + ":"
	}
	c.file, c.processes[name] = name, b
	if root, source := c.parse(data); root != nil {
		c.definition.Files = append(c.definition.Files, File{name, source})
		c.root(root, b)
	}
	return b, nil
}

var lineFirst = regexp.MustCompile(`^line (\d+): (.*)`)

// parse returns nil after a mistake.
func (c *compiler) parse(data []byte) (root *yaml.Node, source string) {
	if c.bytes += len(data); c.bytes > MaxBytes {
		c.add(1, "the definition has more than %d bytes, with the files that it calls", MaxBytes)
		return nil, ""
	}
	source, err := text.Decode(data)
	source = strings.TrimRight(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n") + "\n"
	switch extension := strings.ToLower(path.Ext(c.file)); {
	case err != nil:
	case extension == ".widl" || extension == ".idl":
		root, err = translate(source, strings.TrimSuffix(path.Base(c.file), path.Ext(c.file)))
	default:
		var document yaml.Node
		if document, _, err = yamlfile.Decode[yaml.Node]([]byte(source)); err == nil && len(document.Content) == 0 {
			err = errors.New("the file is empty")
		} else if err == nil {
			root = document.Content[0]
		}
	}
	if err == nil {
		return root, source
	}
	for message := range strings.SplitSeq(err.Error(), "\n") {
		line := 1
		if m := lineFirst.FindStringSubmatch(message); m != nil {
			line, _ = strconv.Atoi(m[1])
			message = m[2]
		}
		c.add(line, "%s", message)
	}
	return nil, ""
}

func (c *compiler) add(line int, format string, args ...any) {
	c.mistakes = append(c.mistakes, Mistake{c.file, line, text.Clip(fmt.Sprintf(format, args...), 600)})
}

func (c *compiler) errorf(n *yaml.Node, format string, args ...any) { c.add(n.Line, format, args...) }

// check reports whether err is a mistake.
func (c *compiler) check(n *yaml.Node, err error) bool {
	if err != nil {
		c.errorf(n, "%v", err)
	}
	return err != nil
}
