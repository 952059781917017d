package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/yamlfile"
	"github.com/synservice/synservice/internal/workflow/expr"
)

const (
	// maxNodes and maxText bound the growth from YAML aliases and WIDL structs, which can be exponential.
	maxNodes = 20_000
	maxText  = 2 * MaxBytes
	// maxDepth leaves room for some twenty compound tasks inside each other. Checking a type takes time cubic in its depth.
	maxDepth = 64
)

// A size is that of a definition with its aliases written out.
type size struct{ nodes, text int }

// add counts n, whose ancestors are outer. A tree that passes has no cycle and a bounded size, so it is safe to walk.
func (s *size) add(n *yaml.Node, outer []*yaml.Node) error {
	line := n.Line
	n = resolve(n)
	if slices.Contains(outer, n) {
		return fmt.Errorf("line %d: *%s is inside the value that it stands for: write the value out", line, n.Anchor)
	}
	const tooLarge = "line %d: the definition has more than %d %s, counting each use of an alias or a struct"
	s.nodes, s.text = s.nodes+1, s.text+len(n.Value)
	switch {
	case len(outer) >= maxDepth:
		return fmt.Errorf("line %d: values are nested more than %d deep: move a part to a process of its own", line, maxDepth)
	case s.nodes > maxNodes:
		return fmt.Errorf(tooLarge, line, maxNodes, "values")
	case s.text > maxText:
		return fmt.Errorf(tooLarge, line, maxText, "bytes of text")
	}
	outer = append(outer, n)
	for i, part := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			s.text += len(part.Value)
		} else if err := s.add(part, outer); err != nil {
			return err
		}
	}
	return nil
}

// An entry is one key of a mapping.
type entry struct{ key, value *yaml.Node }

// A mapping has the values of known keys.
type mapping map[string]*yaml.Node

// resolve follows an alias.
func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// entries returns a mapping's entries in order. An absent or empty value has none.
func (c *compiler) entries(n *yaml.Node) (entries []entry) {
	if n == nil || n.Tag == "!!null" {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		c.errorf(n, "a mapping is expected here: write each entry as name: value")
		return nil
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		if key := pair[0]; seen[key.Value] {
			c.errorf(key, "%q is given twice: remove or rename one", key.Value)
		} else if key.Tag == "!!merge" {
			c.errorf(key, "<< is not supported: write the keys out")
		} else {
			seen[key.Value] = true
			entries = append(entries, entry{key, resolve(pair[1])})
		}
	}
	return entries
}

// mapping reads a mapping that may have only the given keys. A key that is given with a trailing "!" is required.
func (c *compiler) mapping(n *yaml.Node, keys ...string) mapping {
	m, known := mapping{}, strings.ReplaceAll(strings.Join(keys, ", "), "!", "")
	if n != nil && n.Kind != yaml.MappingNode && n.Tag != "!!null" {
		c.errorf(n, "a mapping is expected here, with keys from: %s", known)
		return m
	}
	for _, e := range c.entries(n) {
		if name := e.key.Value; slices.ContainsFunc(keys, func(key string) bool { return strings.TrimSuffix(key, "!") == name }) {
			m[name] = e.value
		} else {
			c.errorf(e.key, "unknown key %q: %s", name, cmp.Or(yamlfile.LookalikeHint(name), "use "+known))
		}
	}
	for _, key := range keys {
		if key, required := strings.CutSuffix(key, "!"); required && m[key] == nil && n != nil {
			c.errorf(n, "%s is missing", key)
		}
	}
	return m
}

// list returns a sequence's items. A single value counts as a list of one.
func (c *compiler) list(n *yaml.Node) (items []*yaml.Node) {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	for _, item := range n.Content {
		items = append(items, resolve(item))
	}
	return items
}

// text returns "" for an absent value, and after reporting an error.
func (c *compiler) text(n *yaml.Node) string {
	switch {
	case n == nil:
	case n.Kind != yaml.ScalarNode || n.Tag == "!!null" || strings.TrimSpace(n.Value) == "":
		c.errorf(n, "a single value is expected here")
	default:
		return strings.TrimSpace(n.Value)
	}
	return ""
}

var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]{0,63}$`)

// ParseName checks the name of a process, a handler, a pattern, or a type of events or objects. Letter case does not matter.
func ParseName(s string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(s))
	if !namePattern.MatchString(name) {
		return "", fmt.Errorf("%.70q is not a name: use 1 to 64 letters, digits, -, _ and dots", s)
	}
	return name, nil
}

// parsed reads a single value with parse. It returns the zero value for an absent one.
func parsed[T any](c *compiler, n *yaml.Node, parse func(string) (T, error)) (value T) {
	if written := c.text(n); written != "" {
		var err error
		value, err = parse(written)
		c.check(n, err)
	}
	return value
}

func (c *compiler) name(n *yaml.Node) string { return parsed(c, n, ParseName) }

func (c *compiler) count(n *yaml.Node, most int) int {
	written := c.text(n)
	count, err := strconv.Atoi(written)
	if written != "" && (err != nil || count < 0 || count > most) {
		c.errorf(n, "a whole number from 0 to %d is expected here", most)
	}
	return count
}

var inDays = regexp.MustCompile(`(?i)^(\d+) ?([dw])(?:ays?|eeks?)?$`)

// ParseDuration reads a time to wait.
func ParseDuration(s string) (time.Duration, error) {
	if m := inDays.FindStringSubmatch(s); m != nil {
		return 0, fmt.Errorf("%.40q is not a duration: write it as P%.40s%s", s, m[1], strings.ToUpper(m[2]))
	}
	d, err := duration.Parse(s)
	if err == nil && (d < 0 || d > MaxWait) {
		err = fmt.Errorf("%s is not between zero and ten years", s)
	}
	return d, err
}

var simpleTypes = map[string]*expr.Type{
	"any": nil, "string": expr.String, "bool": expr.Boolean, "int": expr.Int, "decimal": expr.Decimal,
}

func (c *compiler) dataType(n *yaml.Node) *expr.Type {
	switch {
	case n == nil:
		return nil
	case n.Kind == yaml.SequenceNode && len(n.Content) == 1:
		return expr.ListOf(c.dataType(resolve(n.Content[0])))
	case n.Kind == yaml.MappingNode:
		t := expr.ObjectOf(nil)
		for _, e := range c.entries(n) {
			name, optional := strings.CutSuffix(e.key.Value, "?")
			t.Fields[name] = expr.Field{Type: c.dataType(e.value), Optional: optional}
		}
		return t
	}
	t, known := simpleTypes[n.Value]
	switch {
	case n.Kind == yaml.SequenceNode:
		c.errorf(n, "a list's type has one item, such as [int]")
	case strings.HasSuffix(n.Value, "?"):
		c.errorf(n, "the ? of an optional field goes after its name, as in note?: string")
	case !known:
		c.errorf(n, "unknown type %q: use string, bool, int, decimal, any, a list such as [int], or a mapping of fields", n.Value)
	}
	return t
}

// ParseType reads a type as a definition writes it. An absent one is nil.
func ParseType(n *yaml.Node) (*expr.Type, error) {
	if n.IsZero() {
		return nil, nil
	}
	if err := new(size).add(n, nil); err != nil {
		line, message := cutLine(err.Error())
		return nil, ErrorList{{Line: line, Message: message}}
	}
	c := &compiler{}
	return c.dataType(resolve(n)), c.result()
}
