package text

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Unmark removes a file's byte order mark, and turns UTF-16 that has one into UTF-8. Other bytes stay as they are.
func Unmark(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// Decode reads a text file: UTF-8, or UTF-16 with a byte order mark. Any other encoding would be a guess.
func Decode(data []byte) (string, error) {
	data, err := Unmark(data)
	if err != nil {
		return "", err
	}
	number := 0
	for line := range bytes.Lines(data) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return "", fmt.Errorf("line %d: the file is neither UTF-8 nor UTF-16 with a byte order mark: save it as UTF-8", number)
		}
	}
	return string(data), nil
}
