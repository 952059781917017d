package plan

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/base/yamlfile"
)

// This file reads YAML, and refuses valid YAML that almost certainly does not mean what its author thinks.

const (
	tagRemedy   = `YAML takes a leading ! for a tag: put the text in quotes, as in "!a.done"`
	flowRemedy  = "inside { } and [ ], put a value in quotes if it holds any of , ? : [ ] { }"
	commaRemedy = "inside { }, write name: value, and put a value that holds a comma in quotes"
	// standIn replaces the ? of {note?: string} during parsing: the library would end the name there, although YAML does not.
	standIn = "\ue000"
)

var (
	lineBreak   = regexp.MustCompile(`[\n\x{85}\x{2028}\x{2029}]`) // as the library counts lines
	optionalKey = regexp.MustCompile(`(\w)\?:`)
	curlyQuoted = regexp.MustCompile(`^[“”„‘’][^“”„]*[“”‘’]$`)
	leadingTag  = regexp.MustCompile(`:\s+!`)
	openQuote   = regexp.MustCompile(`:\s+("[^"]*"|'[^']*')\s*[^\s,}\]#]`)
	inFlow      = regexp.MustCompile(`(:\s+|- )[{\[].*[=$]`)
)

func readYAML(source string) (*yaml.Node, error) {
	r := yamlReader{hidden: !strings.Contains(source, standIn)}
	if r.hidden {
		source = optionalKey.ReplaceAllString(source, "${1}"+standIn+":")
	}
	for _, line := range lineBreak.Split(source, -1) {
		r.lines = append(r.lines, []rune(line))
	}
	document, _, err := yamlfile.Decode[yaml.Node]([]byte(source))
	if err != nil {
		return nil, r.explain(err)
	}
	if len(document.Content) == 0 {
		return nil, errors.New("the file is empty: a definition has process and tasks")
	}
	r.inspect(document.Content[0])
	return document.Content[0], errors.Join(r.errs...)
}

type yamlReader struct {
	lines  [][]rune
	hidden bool // whether standIn is in use
	errs   []error
}

func (r *yamlReader) line(number int) []rune {
	if number < 1 || number > len(r.lines) {
		return nil
	}
	return r.lines[number-1]
}

// explain replaces a syntax error with its likely cause. The library may report the line before the real one.
func (r *yamlReader) explain(err error) error {
	if errors.As(err, new(*yamlfile.CharacterError)) {
		return err
	}
	first, message := cutLine(err.Error())
	for _, number := range []int{first, first + 1} {
		var remedy string
		switch line := string(r.line(number)); {
		case leadingTag.MatchString(line):
			remedy = tagRemedy
		case strings.Contains(message, "did not find expected ','") && inFlow.MatchString(line):
			remedy = flowRemedy
		case openQuote.MatchString(line):
			remedy = "a value that starts with a quote must end with it: put the whole of it in the other kind of quotes"
		default:
			continue
		}
		return fmt.Errorf("line %d: %s", number, remedy)
	}
	return err
}

func (r *yamlReader) refuse(n *yaml.Node, format string, args ...any) {
	r.errs = append(r.errs, fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...)))
}

// inspect puts back what standIn has replaced, and refuses the likely slips in n and below.
func (r *yamlReader) inspect(n *yaml.Node) {
	if r.hidden {
		n.Value = strings.ReplaceAll(n.Value, standIn+":", "?:")
		if name, ok := strings.CutSuffix(n.Value, standIn); ok {
			n.Value = name + "?"
		}
	}
	// The ! of "! a.done" leaves no trace in the node.
	line := r.line(n.Line)
	bare := n.Column >= 1 && n.Column <= len(line) && line[n.Column-1] == '!'
	tagged := n.Style&yaml.TaggedStyle != 0
	if tagged && (n.Tag != "!!str" || n.Kind != yaml.ScalarNode) || !tagged && bare {
		r.refuse(n, "%s", tagRemedy)
	} else if n.Style == 0 && (curlyQuoted.MatchString(n.Value) || strings.Trim(n.Value, "\u00a0\u202f\u200b\ufeff") != n.Value) {
		r.refuse(n, "%.70q: %s", n.Value, yamlfile.LookalikeHint(n.Value))
	}
	for i, part := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			if part.Kind != yaml.ScalarNode {
				r.refuse(part, "a key must be a name: for a variable's value write =input.x, not {{input.x}}")
				return
			}
			if value := n.Content[i+1]; n.Style&yaml.FlowStyle != 0 && value.Tag == "!!null" && value.Value == "" {
				r.refuse(part, "%.70q has no value: %s", part.Value, commaRemedy)
			}
		}
		r.inspect(part)
	}
}
