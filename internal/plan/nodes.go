package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/duration"
	"github.com/synservice/synservice/internal/expr"
)

// maxNodes stops aliases that multiply, or that contain themselves.
const maxNodes = 20_000

// An entry is one key of a mapping.
type entry struct{ key, value *yaml.Node }

// A mapping has the values of known keys.
type mapping map[string]*yaml.Node

// resolve follows an alias.
func (c *compiler) resolve(n *yaml.Node) *yaml.Node {
	if c.nodes++; c.nodes > maxNodes {
		if c.nodes == maxNodes+1 {
			c.errorf(n, "the definition has more than %d values, counting aliases", maxNodes)
		}
		return &yaml.Node{Kind: yaml.MappingNode, Line: n.Line}
	}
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
		c.errorf(n, "a mapping is expected here")
		return nil
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		if key := pair[0]; seen[key.Value] {
			c.errorf(key, "%q is given twice", key.Value)
		} else if key.Tag == "!!merge" {
			c.errorf(key, "<< is not supported: write the keys out")
		} else {
			seen[key.Value] = true
			entries = append(entries, entry{key, c.resolve(pair[1])})
		}
	}
	return entries
}

// mapping refuses keys other than the given ones, and demands those that end in "!".
func (c *compiler) mapping(n *yaml.Node, keys ...string) mapping {
	m := mapping{}
	for _, e := range c.entries(n) {
		if !slices.Contains(keys, e.key.Value) && !slices.Contains(keys, e.key.Value+"!") {
			c.errorf(e.key, "unknown key %q: use %s", e.key.Value, strings.ReplaceAll(strings.Join(keys, ", "), "!", ""))
		}
		m[e.key.Value] = e.value
	}
	for _, key := range keys {
		if key, required := strings.CutSuffix(key, "!"); required && m[key] == nil && n != nil {
			c.errorf(n, "%s is missing", key)
		}
	}
	return m
}

// list takes a single value for a list of one.
func (c *compiler) list(n *yaml.Node) (items []*yaml.Node) {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	for _, item := range n.Content {
		items = append(items, c.resolve(item))
	}
	return items
}

// text returns "" for an absent value, and after a mistake.
func (c *compiler) text(n *yaml.Node) string {
	switch {
	case n == nil:
	case strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!"):
		c.errorf(n, "YAML takes a leading ! for a tag: put the text in quotes")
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

func (c *compiler) name(n *yaml.Node) string {
	written := c.text(n)
	if written == "" {
		return ""
	}
	name, err := ParseName(written)
	c.check(n, err)
	return name
}

func (c *compiler) count(n *yaml.Node, most int) int {
	written := c.text(n)
	count, err := strconv.Atoi(written)
	if written != "" && (err != nil || count < 0 || count > most) {
		c.errorf(n, "a whole number from 0 to %d is expected here", most)
	}
	return count
}

// ParseDuration reads a time to wait.
func ParseDuration(s string) (time.Duration, error) {
	d, err := duration.Parse(s)
	if err == nil && (d < 0 || d > MaxWait) {
		err = fmt.Errorf("%s is not between zero and ten years", s)
	}
	return d, err
}

func (c *compiler) duration(n *yaml.Node) time.Duration {
	written := c.text(n)
	if written == "" {
		return 0
	}
	d, err := ParseDuration(written)
	c.check(n, err)
	return d
}

var simpleTypes = map[string]*expr.Type{"any": nil, "string": expr.String, "bool": expr.Boolean, "int": expr.Int, "decimal": expr.Decimal}

func (c *compiler) dataType(n *yaml.Node) *expr.Type {
	switch {
	case n == nil:
		return nil
	case n.Kind == yaml.SequenceNode && len(n.Content) == 1:
		return expr.ListOf(c.dataType(c.resolve(n.Content[0])))
	case n.Kind == yaml.MappingNode:
		t := expr.ObjectOf(nil)
		for _, e := range c.entries(n) {
			name, optional := strings.CutSuffix(e.key.Value, "?")
			t.Fields[name] = expr.Field{Type: c.dataType(e.value), Optional: optional}
		}
		return t
	}
	t, known := simpleTypes[n.Value]
	if !known {
		c.errorf(n, "unknown type %q: use string, bool, int, decimal, any, a list such as [int], or a mapping of fields", n.Value)
	}
	return t
}
