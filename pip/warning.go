package pip

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/synservice/synservice/internal/base/charset"
)

var declarationStart = regexp.MustCompile(`^<\?xml\s`)

// Warnings names what [PIP.Check] lets pass in a document, but other programs may refuse or misread.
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
	return len(rest) > 0 && strings.IndexByte(whiteSpace, rest[0]) >= 0 && declarationStart.Match(opening(body))
}
