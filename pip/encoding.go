package pip

import (
	"bytes"
	"errors"
	"regexp"
	"strings"

	"github.com/synservice/synservice/internal/base/charset"
)

const whiteSpace = " \t\r\n"

// decode returns body as UTF-8, which may share its memory.
func decode(body []byte) (string, error) {
	text, err := charset.Decode(body)
	if e, ok := errors.AsType[*charset.Error](err); ok {
		if e.Verbatim {
			e.Found = quote(e.Found)
		}
		return "", invalidDocument(ruleEncoding, e.Expected, e.Found)
	}
	return text, err
}

var declarationStart = regexp.MustCompile(`^<\?xml\s`)

// Warnings describes what [PIP.Check] accepts in a document although other programs may refuse or misread it.
func Warnings(body []byte) (warnings []string) {
	if lateDeclaration(body) {
		warnings = append(warnings, "white space stands before the XML declaration, and strict parsers refuse that: remove it")
	}
	if name := charset.Mislabelled(body); name != "" {
		warnings = append(warnings, "the file looks like UTF-8 but declares "+quote(name)+
			`, so its letters outside ASCII will be garbled: declare encoding="UTF-8"`)
	}
	return warnings
}

// lateDeclaration reports whether white space comes before an XML declaration.
func lateDeclaration(body []byte) bool {
	_, rest := charset.Signature(body)
	rest = bytes.TrimPrefix(rest, []byte{0}) // the first half of a character in big-endian UTF-16
	return len(rest) > 0 && strings.IndexByte(whiteSpace, rest[0]) >= 0 && declarationStart.Match(firstCharacters(body))
}
