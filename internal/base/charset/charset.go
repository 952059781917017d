// Package charset decodes XML and JSON documents, whose encoding it finds from their first bytes or their declaration.
package charset

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/synservice/synservice/internal/base/text"
)

const whiteSpace = " \t\r\n"

var declaredEncoding = regexp.MustCompile(`^\s*<\?xml\s+version\s*=\s*["'][\d.]+["']\s+encoding\s*=\s*["']([^"']*)`)

// An Error says why a body cannot be read as text.
type Error struct {
	Expected, Found string
	// Verbatim means that Found is copied from the body, so the caller must quote it.
	Verbatim bool
}

func (e *Error) Error() string { return "expected " + e.Expected + ", found " + e.Found }

// Lookup returns the encoding with a name, or nil. It knows the names of the WHATWG Encoding Standard, as browsers do.
func Lookup(name string) encoding.Encoding {
	enc, err := htmlindex.Get(name)
	// Browsers read ASCII as windows-1252, which would accept bytes that ASCII does not have.
	if slices.Contains([]string{"us-ascii", "ascii", "ansi_x3.4-1968"}, strings.ToLower(strings.TrimSpace(name))) {
		enc, err = ianaindex.IANA.Encoding("US-ASCII")
	}
	if err != nil || enc == encoding.Replacement {
		return nil
	}
	if table, ok := enc.(*charmap.Charmap); ok && isoName.MatchString(name) {
		return isoCharmap{table}
	}
	return enc
}

// isoName matches the names and aliases of the parts of ISO 8859.
var isoName = regexp.MustCompile(`(?i)iso|latin|ecma|819|^\s*(l\d|arabic|asmo|cyrillic|greek|sun_eu|elot|hebrew|logical|visual)`)

// An isoCharmap is a part of ISO 8859, which allows the bytes 80 to 9F as control characters. The library's tables
// refuse them, except where a Windows code page has a character there, such as the euro sign. That character is kept.
type isoCharmap struct{ *charmap.Charmap }

func (c isoCharmap) NewDecoder() *encoding.Decoder {
	decode := func(b rune) rune {
		r := c.DecodeByte(byte(b))
		if r == utf8.RuneError && b < 0xA0 {
			return b
		}
		return r
	}
	// ISO 8859-1 turns each byte into the rune of the same number.
	return &encoding.Decoder{Transformer: transform.Chain(charmap.ISO8859_1.NewDecoder(), runes.Map(decode))}
}

// Sniff returns the encoding that the first bytes prove, or nil, and the body without its byte order mark.
func Sniff(body []byte) (encoding.Encoding, []byte) {
	// XML and JSON start with one of these characters and never contain a NUL, so a NUL beside it means UTF-16.
	starts := func(b byte) bool { return strings.IndexByte("<{"+whiteSpace, b) >= 0 }
	switch {
	case len(body) < 2:
	case starts(body[0]) && body[1] == 0:
		return text.UTF16LE, body
	case body[0] == 0 && starts(body[1]):
		return text.UTF16BE, body
	}
	return text.CutBOM(body)
}

// declared returns the encoding that an XML declaration in 8-bit text names, or else UTF-8.
func declared(body []byte) (enc encoding.Encoding, name string, err error) {
	m := declaredEncoding.FindSubmatch(body)
	if m == nil {
		return unicode.UTF8, "UTF-8", nil
	}
	name = string(m[1])
	enc = Lookup(name)
	if enc == nil {
		return nil, "", &Error{"a known encoding, such as UTF-8 or ISO-8859-1", name, true}
	}
	if standard, _ := htmlindex.Name(enc); strings.HasPrefix(standard, "utf-16") {
		const expected = "a declaration of the encoding that the file was saved in"
		return nil, "", &Error{expected, "UTF-16 declared in a file of 8-bit text", false}
	}
	return enc, strings.TrimSpace(name), nil
}

// Mislabelled returns the declared encoding of a body that looks like UTF-8 but declares another, and otherwise "".
func Mislabelled(body []byte) string {
	enc, name, err := declared(body)
	if err != nil || enc == unicode.UTF8 || !utf8.Valid(body) || utf8.RuneCount(body) == len(body) { // the last means ASCII
		return ""
	}
	return name
}

// Decode returns body as UTF-8, and refuses bytes that its encoding does not allow. If body is UTF-8 already, the
// result shares its memory and is not validated, since the XML and JSON parsers do that.
func Decode(body []byte) (decoded string, err error) {
	if bytes.HasPrefix(body, []byte("\xFF\xFE\x00\x00")) || bytes.HasPrefix(body, []byte("\x00\x00\xFE\xFF")) {
		return "", &Error{"UTF-8 or UTF-16", "UTF-32", false}
	}
	name := "UTF-16"
	enc, body := Sniff(body)
	if enc == nil {
		enc, name, err = declared(body)
		if err != nil {
			return "", err
		}
	}
	if enc == unicode.UTF8 {
		return unsafe.String(unsafe.SliceData(body), len(body)), nil
	}
	decoded, illegal := text.Convert(enc, body)
	if illegal == 0 {
		return decoded, nil
	}
	found := fmt.Sprintf("bytes in line %d that are not %s", illegal, name)
	if Mislabelled(body) != "" {
		found += `; the file looks like UTF-8, so declare encoding="UTF-8"`
	}
	return "", &Error{"text in " + name, found, false}
}
