package pip

import (
	"bufio"
	"cmp"
	"io"
	"regexp"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
)

// xmllintOutput parses xmllint's stderr into findings.
type xmllintOutput struct {
	report
	schema        string
	first         string // the first line that is no finding
	internalError bool   // xmllint has reported a failure of its own
}

var (
	validityError = regexp.MustCompile(`^-:(\d+): .*?Schemas validity error : ` +
		`(?:Element '([^']*)'(?:, attribute '([^']*)')?: )?(.*)`)
	namespacePart = regexp.MustCompile(`\{[^{}\s]+:[^{}\s]+\}`)
	misplaced     = regexp.MustCompile(`^(This element is not expected|Missing child element\(s\))\. ` +
		`Expected is (?:one of )?\( (.*) \)`)
	mistyped = regexp.MustCompile(`^'(.*)' is not a valid value of the (.*)\.$`)
)

func (c *xmllintOutput) read(output io.Reader) {
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		c.parseLine(strings.TrimSpace(line))
		if err != nil {
			return
		}
	}
}

func (c *xmllintOutput) parseLine(line string) {
	m := validityError.FindStringSubmatch(line)
	switch {
	case m == nil:
		c.first = cmp.Or(c.first, text.SingleLine(text.Clip(line, 500)))
	case strings.HasPrefix(m[4], "Internal error"), strings.HasPrefix(m[4], "Memory allocation failed"):
		c.first, c.internalError = text.SingleLine(clip(m[4])), true
	case !c.omitIfFull():
		short := func(s string) string { return text.SingleLine(namespacePart.ReplaceAllString(s, "")) }
		c.invalid.Findings = append(c.invalid.Findings, c.finding(m[1], short(m[2]), short(m[3]), short(m[4])))
	}
}

func (c *xmllintOutput) finding(line, element, attribute, message string) Finding {
	at, expected, found := element, "what "+c.schema+" allows", "otherwise: "+strings.TrimSuffix(message, ".")
	if attribute != "" {
		at += "/@" + attribute
	}
	if m := misplaced.FindStringSubmatch(message); m != nil {
		expected, found = oneOf(strings.Split(m[2], ", ")), element
		if strings.HasPrefix(m[1], "Missing") {
			found = "the end of " + element
		}
	} else if m := mistyped.FindStringSubmatch(message); m != nil {
		expected, found = "a value of the "+m[2], quote(m[1])
	}
	return Finding{ruleSchema, strings.TrimPrefix(clip(at)+", line "+line, ", "), clip(expected), clip(found)}
}
