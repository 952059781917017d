package text

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The two byte orders of UTF-16, for text whose byte order mark has been removed.
var (
	UTF16LE = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	UTF16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
)

// BOM is the byte order mark in UTF-8.
const BOM = "\ufeff"

// TrimBOM removes the byte order mark from a message that must be UTF-8.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte(BOM)) }

// CutBOM returns the encoding that a byte order mark indicates, or nil, and the data without the mark.
func CutBOM(data []byte) (encoding.Encoding, []byte) {
	switch {
	case bytes.HasPrefix(data, []byte(BOM)):
		return unicode.UTF8, TrimBOM(data)
	case bytes.HasPrefix(data, []byte("\xFF\xFE")):
		return UTF16LE, data[2:]
	case bytes.HasPrefix(data, []byte("\xFE\xFF")):
		return UTF16BE, data[2:]
	}
	return nil, data
}

// Convert decodes data into UTF-8. If it has bytes that enc does not allow, illegal is the line of the first, and
// otherwise 0.
func Convert(enc encoding.Encoding, data []byte) (converted string, illegal int) {
	converted = convertLossily(enc, data)
	// The library's decoders never fail: they put U+FFFD for illegal bytes.
	first := strings.Index(converted, string(utf8.RuneError))
	if first < 0 {
		return converted, 0
	}
	before := converted[:first]
	// The text may also contain a real U+FFFD. In that case, encoding it again reproduces the original bytes.
	if again, err := enc.NewEncoder().String(converted); err == nil {
		same := 0
		for same < min(len(again), len(data)) && again[same] == data[same] {
			same++
		}
		if same == len(data) && same == len(again) {
			return converted, 0
		}
		before = convertLossily(enc, data[:same])
	}
	return "", 1 + strings.Count(before, "\n")
}

// convertLossily decodes twice, first only to learn the size. A growing buffer would take several times the memory.
func convertLossily(enc encoding.Encoding, data []byte) string {
	var out strings.Builder
	size, err := io.Copy(io.Discard, transform.NewReader(bytes.NewReader(data), enc.NewDecoder()))
	out.Grow(int(size))
	_, _ = io.Copy(&out, transform.NewReader(bytes.NewReader(data), enc.NewDecoder())) // any error is the same as above
	if err != nil {
		out.WriteRune(utf8.RuneError)
	}
	return out.String()
}

// DecodeBOM removes a file's byte order mark, and converts the file to UTF-8 if the mark is UTF-16's. It checks nothing else.
func DecodeBOM(data []byte) ([]byte, error) {
	enc, data := CutBOM(data)
	if enc == nil || enc == unicode.UTF8 {
		return data, nil
	}
	converted, illegal := Convert(enc, data)
	if illegal > 0 {
		return nil, fmt.Errorf("line %d: the file starts as UTF-16, but these bytes are not UTF-16: "+
			"save it again, as UTF-8", illegal)
	}
	return []byte(converted), nil
}

// LooksLikeUTF16 reports whether data has so many NULs that it is probably UTF-16 or UTF-32. One stray NUL is not enough.
func LooksLikeUTF16(data []byte) bool {
	start := data[:min(len(data), 256)]
	nuls := bytes.Count(start, []byte{0})
	return nuls > 1 && nuls >= len(start)/4
}

// Decode reads a text file in UTF-8, or in UTF-16 with a byte order mark. It refuses all else, and does not guess.
func Decode(data []byte) (string, error) {
	data, err := DecodeBOM(data)
	if err != nil {
		return "", err
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		nul := bytes.IndexByte(line, 0) >= 0
		switch {
		case !utf8.Valid(line), nul && LooksLikeUTF16(data):
			return "", fmt.Errorf("line %d: the file is neither UTF-8 nor UTF-16 with a byte order mark: "+
				"save it as UTF-8", number)
		case nul:
			return "", fmt.Errorf("line %d: there is an invisible NUL character (U+0000): remove it", number)
		}
	}
	return string(data), nil
}
