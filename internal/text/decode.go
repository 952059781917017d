package text

import (
	"errors"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode reads a text file: UTF-8, or UTF-16 with a byte order mark. Any other encoding would be a guess.
func Decode(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) {
		return "", errors.New("the file is neither UTF-8 nor UTF-16 with a byte order mark: save it as UTF-8")
	}
	return string(data), nil
}
