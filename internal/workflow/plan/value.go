package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/expr"
)

// A Value is data as a definition writes it. A text in it that starts with "=" is an expression.
type Value struct {
	Type *expr.Type

	constant expr.Value
	computed *expr.Expr
	items    []*Value
	fields   []field
}

type field struct {
	name string
	*Value
}

// Eval computes the value.
func (v *Value) Eval(vars expr.Vars) (_ expr.Value, err error) {
	switch {
	case v.constant != nil:
		return v.constant, nil
	case v.computed != nil:
		return v.computed.Eval(vars)
	case v.Type.Kind == expr.KindList:
		items := make([]expr.Value, len(v.items))
		for i, item := range v.items {
			if items[i], err = item.Eval(vars); err != nil {
				return nil, err
			}
		}
		return expr.List(items), nil
	}
	fields := make(map[string]expr.Value, len(v.fields))
	for _, f := range v.fields {
		if fields[f.name], err = f.Eval(vars); err != nil {
			return nil, err
		}
	}
	return expr.Object(fields), nil
}

// JSON computes the value as data.
func (v *Value) JSON(vars expr.Vars) ([]byte, error) {
	value, err := v.Eval(vars)
	if err != nil {
		return nil, err
	}
	return expr.Write(value)
}

// Text computes a string. If v is nil, it returns fallback.
func (v *Value) Text(vars expr.Vars, fallback string) (string, error) {
	if v == nil {
		return fallback, nil
	}
	value, err := v.Eval(vars)
	if err != nil {
		return "", err
	}
	return expr.AsText(value)
}

// Texts computes a list of strings, where a single string counts as a list of one. If v is nil, there are none.
func (v *Value) Texts(vars expr.Vars) (texts []string, err error) {
	if v == nil {
		return nil, nil
	}
	data, err := v.JSON(vars)
	if err == nil && data[0] != '[' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	if err == nil && json.Unmarshal(data, &texts) != nil {
		err = fmt.Errorf("a list of names is needed, not %.70s", data)
	}
	return texts, err
}

// Constant returns the text of a value that needs no computing, and otherwise "".
func (v *Value) Constant() string {
	if v == nil || v.constant == nil {
		return ""
	}
	s, _ := expr.AsText(v.constant)
	return s
}

// reads reports whether a text or a list, which may be nil, is computed from a variable.
func (v *Value) reads(name string) bool {
	return v != nil && (v.computed != nil && slices.Contains(v.computed.Reads, name) ||
		slices.ContainsFunc(v.items, func(item *Value) bool { return item.reads(name) }))
}

// IsInput reports whether a value is the process's input, unchanged.
func (v *Value) IsInput() bool { return v.computed != nil && v.computed.Source == "input" }

// Names returns the constant text, or the constant items, of one field of a mapping. v may be nil.
func (v *Value) Names(name string) (names []string) {
	for _, f := range cmp.Or(v, &Value{}).fields {
		for _, item := range append([]*Value{f.Value}, f.items...) {
			if f.name == name && item.Constant() != "" {
				names = append(names, item.Constant())
			}
		}
	}
	return names
}

// ParseStart reads a start time: an instant, the next time of day in UTC, or a duration from now.
func ParseStart(s string, now time.Time) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, s); err == nil && t.Year() >= 2000 && t.Year() <= 2200 {
		return t, nil
	}
	for _, layout := range []string{"15:04", "15:04:05"} {
		if t, err := time.Parse(layout, s); err == nil {
			year, month, day := now.UTC().Date()
			t = time.Date(year, month, day, t.Hour(), t.Minute(), t.Second(), 0, time.UTC)
			if t.Before(now) {
				t = t.AddDate(0, 0, 1)
			}
			return t, nil
		}
	}
	if d, err := ParseDuration(s); err == nil {
		return now.Add(d), nil
	}
	return now, fmt.Errorf("%.40q is not a start time: write it as 2026-03-02T09:00:00Z, as 17:00 (UTC), or as a duration", s)
}

// value compiles a value. It returns nil for an absent one.
func (c *compiler) value(n *yaml.Node, in *scope) *Value {
	if n == nil {
		return nil
	}
	v := &Value{}
	switch source, computed := strings.CutPrefix(n.Value, "="); {
	case n.Kind == yaml.MappingNode:
		v.Type = expr.ObjectOf(nil)
		for _, e := range c.entries(n) {
			f := field{e.key.Value, c.value(e.value, in)}
			v.fields, v.Type.Fields[f.name] = append(v.fields, f), expr.Field{Type: f.Type}
		}
	case n.Kind == yaml.SequenceNode:
		v.Type = expr.ListOf(nil)
		for _, item := range c.list(n) {
			v.items = append(v.items, c.value(item, in))
		}
		if len(v.items) > 0 && !slices.ContainsFunc(v.items, func(item *Value) bool { return item.Type != v.items[0].Type }) {
			v.Type.Item = v.items[0].Type
		}
	case computed:
		v.computed = c.expression(n, source, in)
		if v.computed != nil {
			v.Type = v.computed.Type
		}
	case n.Tag == "!!null":
		v.constant = expr.Read(nil)
	case n.Tag == "!!bool":
		v.constant, v.Type = expr.Bool(strings.EqualFold(n.Value, "true")), expr.Boolean
	case n.Tag == "!!int" || n.Tag == "!!float":
		v.constant, v.Type = expr.Read([]byte(n.Value)), expr.Decimal
		_, err := expr.Write(v.constant)
		if !jsontext.Value(n.Value).IsValid() {
			c.errorf(n, "%s could be a number or a text: write a number as JSON does, and a text in quotes", n.Value)
		} else if err != nil {
			c.errorf(n, "%v: if it is a text, put it in quotes", err)
		}
	default:
		if m := placeholder.FindStringSubmatch(n.Value); m != nil {
			variable := strings.TrimSpace(m[1] + m[2])
			c.errorf(n, `%s is not filled in: start the value with =, as in =%s or ="text " + %[2]s`, m[0], variable)
		} else if n.Style == 0 && in.hasPath(n.Value) {
			c.errorf(n, "%s would be taken as text: write =%[1]s for its value, or put the text in quotes", n.Value)
		}
		v.constant, v.Type = expr.Text(n.Value), expr.String
	}
	return v
}

var (
	placeholder = regexp.MustCompile(`\$\{([^{}]+)\}|\{\{([\w. ]+)\}\}`)
	fieldPath   = regexp.MustCompile(`^\w+(\.[A-Za-z_]\w*)+$`)
)

// hasPath reports whether a text is a variable followed by fields that it has, or may have.
func (s *scope) hasPath(written string) bool {
	names := strings.Split(written, ".")
	t, known := s.vars[names[0]]
	for _, name := range names[1:] {
		if known && t != nil {
			var f expr.Field
			f, known = t.Fields[name]
			t = f.Type
		}
	}
	return known && fieldPath.MatchString(written)
}

// parties compiles a value that gives one party, or a list of them.
func (c *compiler) parties(n *yaml.Node, in *scope) *Value {
	v := c.value(n, in)
	if v == nil {
		return nil
	}
	for _, one := range append([]*Value{v}, v.items...) {
		switch {
		case one.constant != nil && one.Type == expr.String:
			_, err := agreement.ParseParty(one.Constant())
			c.check(n, err)
		case one == v && v.Type != nil && v.Type.Kind == expr.KindList:
			c.check(n, expr.String.Accepts("a party", v.Type.Item))
		default:
			c.check(n, expr.String.Accepts("a party", one.Type))
		}
	}
	return v
}

func (c *compiler) id(n *yaml.Node, in *scope) *Value { return textValue(c, n, in, agreement.ParseID) }

// textValue compiles a value that must give a text. If that is a constant, parse checks it now.
func textValue[T any](c *compiler, n *yaml.Node, in *scope, parse func(string) (T, error)) *Value {
	v := c.value(n, in)
	switch _, isDuration := any(parse).(func(string) (time.Duration, error)); {
	case v == nil:
	case n.Tag == "!!null":
		c.errorf(n, "a single value is expected here")
	case isDuration && v.computed != nil && v.Type == expr.Decimal:
		c.errorf(n, `type error: %s is a number, and a duration needs a unit: write =string(%[1]s) + "s"`, v.computed.Source)
	case v.Type != nil && (v.Type.Kind == expr.KindList || v.Type.Kind == expr.KindObject || v.Type.Kind == expr.KindBool):
		c.errorf(n, "type error: a single value is expected here, not %s", v.Type)
	case v.constant != nil:
		_, err := parse(v.Constant())
		c.check(n, err)
	}
	return v
}

// namesMisnamed reports whether an expression uses a task name that has been reported as invalid. Compiling it would only add
// a confusing error: check-stock.done reads as a subtraction.
func (c *compiler) namesMisnamed(source string) bool {
	return slices.ContainsFunc(c.misnamed, func(name string) bool { return strings.Contains(source, name+".") })
}

func (c *compiler) expression(n *yaml.Node, source string, in *scope) *expr.Expr {
	if c.namesMisnamed(source) {
		return nil
	}
	x, err := in.env.Compile(source)
	if err != nil && n.Style == 0 && strings.Count(source, "(") > strings.Count(source, ")") {
		err = fmt.Errorf("%q lacks a ): inside [ ] a comma ends the value, unless that is in quotes", source)
	}
	if err != nil {
		c.check(n, err)
		return nil
	}
	if x.Warning != nil {
		c.warn(n.Line, "%v", x.Warning)
	}
	for _, name := range x.Reads {
		in.noteRead(name)
	}
	return x
}

func (c *compiler) condition(n *yaml.Node, source string, in *scope) *expr.Expr {
	if source == "" {
		return nil
	}
	x := c.expression(n, strings.TrimPrefix(source, "="), in)
	if x != nil && x.Type != nil && x.Type.Kind != expr.KindBool {
		if in.isTask(x.Source) {
			c.errorf(n, "%s is a task: name one of its states, such as %[1]s.done", x.Source)
		} else {
			c.errorf(n, "type error: %s is not a condition, but %s", x.Source, x.Type)
		}
		return nil
	}
	return x
}
