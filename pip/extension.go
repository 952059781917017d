package pip

import (
	"bytes"
	"regexp"
	"slices"

	"golang.org/x/text/encoding/unicode"

	"github.com/synservice/synservice/internal/base/charset"
)

// ediHeader is the first segment of EDIFACT or X12: a tag, and then a separator.
var ediHeader = regexp.MustCompile(`^(UNA|UNB|UNH|ISA)[^\w\s]`)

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

// firstCharacters returns the first characters after any byte order mark and white space.
func firstCharacters(body []byte) []byte {
	const enough = 16
	enc, body := charset.Signature(body)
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
