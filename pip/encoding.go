package pip

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/synservice/synservice/internal/base/charset"
	"github.com/synservice/synservice/internal/base/edi"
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
	if Extension(body) == "edi" && utf8.Valid(body) && utf8.RuneCount(body) < len(body) {
		text, _ := decode(body)        // it is UTF-8
		file, _ := readEDI(body, text) // Check reports a file beyond the limit
		if i := slices.IndexFunc(file, func(in *edi.Interchange) bool { return in.Mislabelled() != "" }); i >= 0 {
			warnings = append(warnings, "the file looks like UTF-8 but declares "+file[i].Mislabelled()+
				", so its letters outside ASCII will be garbled: declare UNOW in UNB")
		}
	}
	return warnings
}

// lateDeclaration reports whether white space comes before an XML declaration.
func lateDeclaration(body []byte) bool {
	_, rest := charset.Sniff(body)
	rest = bytes.TrimPrefix(rest, []byte{0}) // the first half of a character in big-endian UTF-16
	return len(rest) > 0 && strings.IndexByte(whiteSpace, rest[0]) >= 0 && declarationStart.Match(firstCharacters(body))
}

// ediHeader is the first segment of EDIFACT or X12: a tag, and then a separator.
var ediHeader = regexp.MustCompile(`^(UNA|UNB|UNH|ISA)[^\w \r\n]`)

// Extension returns the file name extension for a document, without a dot: "xml", "json", "pdf", "edi" (EDIFACT or
// X12), or "bin" for anything else. It looks only at the first characters, and validates nothing.
func Extension(body []byte) string {
	switch start := firstCharacters(body); {
	case len(start) == 0:
		return "bin"
	case start[0] == '<':
		return "xml"
	case start[0] == '{', start[0] == '[':
		return "json"
	case bytes.HasPrefix(start, []byte("%PDF-")):
		return "pdf"
	case ediHeader.Match(start):
		return "edi"
	}
	return "bin"
}

// binaryFormat names a format that people send by mistake, or is "".
func binaryFormat(body []byte) string {
	for start, name := range map[string]string{
		"%PDF-": "a PDF", "PK\x03\x04": "a zip archive, or a workbook in one", "PK\x05\x06": "an empty zip archive",
		"\x1f\x8b": "a gzip archive", "\xd0\xcf\x11\xe0": "an old Office file",
	} {
		if bytes.HasPrefix(firstCharacters(body), []byte(start)) {
			return name
		}
	}
	return ""
}

// firstCharacters returns the first characters after any byte order mark and white space.
func firstCharacters(body []byte) []byte {
	const enough = 16
	enc, body := charset.Sniff(body)
	if enc == nil || enc == unicode.UTF8 {
		body = bytes.TrimLeft(body, whiteSpace)
		return body[:min(len(body), enough)]
	}
	for piece := range slices.Chunk(body, 1024) {
		text, err := enc.NewDecoder().Bytes(piece)
		text = bytes.TrimLeft(text, whiteSpace)
		if err == nil && len(text) > 0 {
			return text
		}
	}
	return nil
}
