// Package charset finds the encoding of XML or JSON, from its first bytes or its declaration.
package charset

import (
	"bytes"
	"io"
	"regexp"
	"strings"
	"unsafe"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const whiteSpace = " \t\r\n"

var declaredEncoding = regexp.MustCompile(`^\s*<\?xml\s+version\s*=\s*["'][\d.]+["']\s+encoding\s*=\s*["']([^"']*)`)

// An Error says why a body cannot be read as text.
type Error struct {
	Expected, Found string
	// Verbatim means that Found is the body's own text, and needs quotes.
	Verbatim bool
}

func (e *Error) Error() string { return "expected " + e.Expected + ", found " + e.Found }

// Signature returns the encoding that the first bytes prove, or nil, and the body without its byte order mark.
func Signature(body []byte) (encoding.Encoding, []byte) {
	little, big := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	// XML and JSON start with one of these and never hold a NUL, so a NUL beside it is UTF-16's other half.
	starts := func(b byte) bool { return strings.IndexByte("<{"+whiteSpace, b) >= 0 }
	switch {
	case len(body) < 2:
	case bytes.HasPrefix(body, []byte("\xEF\xBB\xBF")):
		return unicode.UTF8, body[3:]
	case bytes.HasPrefix(body, []byte("\xFF\xFE")):
		return little, body[2:]
	case bytes.HasPrefix(body, []byte("\xFE\xFF")):
		return big, body[2:]
	case starts(body[0]) && body[1] == 0:
		return little, body
	case body[0] == 0 && starts(body[1]):
		return big, body
	}
	return nil, body
}

// declared returns the encoding that an XML declaration in 8-bit text names, or else UTF-8.
func declared(body []byte) (encoding.Encoding, error) {
	m := declaredEncoding.FindSubmatch(body)
	if m == nil {
		return unicode.UTF8, nil
	}
	enc, err := htmlindex.Get(string(m[1]))
	if err != nil || enc == encoding.Replacement {
		return nil, &Error{"a known encoding, such as UTF-8 or ISO-8859-1", string(m[1]), true}
	}
	if name, _ := htmlindex.Name(enc); strings.HasPrefix(name, "utf-16") {
		return nil, &Error{"a declaration of the encoding that the file was saved in", "UTF-16 declared in a file of 8-bit text", false}
	}
	return enc, nil
}

// Decode returns body as UTF-8. If it is that already, the result shares its
// memory, and is not repaired, so that the parsers see a wrong byte.
func Decode(body []byte) (text string, err error) {
	if bytes.HasPrefix(body, []byte("\xFF\xFE\x00\x00")) || bytes.HasPrefix(body, []byte("\x00\x00\xFE\xFF")) {
		return "", &Error{"UTF-8 or UTF-16", "UTF-32", false}
	}
	enc, body := Signature(body)
	if enc == nil {
		if enc, err = declared(body); err != nil {
			return "", err
		}
	}
	if enc == unicode.UTF8 {
		return unsafe.String(unsafe.SliceData(body), len(body)), nil
	}
	// Decoding twice finds the exact size. A growing buffer would cost several times that.
	var utf8 strings.Builder
	size, err := io.Copy(io.Discard, decoder(enc, body))
	if err == nil {
		utf8.Grow(int(size))
		_, err = io.Copy(&utf8, decoder(enc, body))
	}
	if err != nil {
		return "", &Error{"text in the declared encoding", err.Error(), false}
	}
	return utf8.String(), nil
}

func decoder(enc encoding.Encoding, body []byte) io.Reader {
	return transform.NewReader(bytes.NewReader(body), enc.NewDecoder())
}
