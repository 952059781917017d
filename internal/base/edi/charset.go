package edi

import (
	"unicode/utf8"

	"github.com/synservice/synservice/internal/base/charset"
)

// charsets are the character sets that UNB can declare beyond ASCII.
var charsets = map[string]string{
	"UNOC": "iso-8859-1", "UNOD": "iso-8859-2", "UNOE": "iso-8859-5", "UNOF": "iso-8859-7", "UNOG": "iso-8859-3",
	"UNOH": "iso-8859-4", "UNOI": "iso-8859-6", "UNOJ": "iso-8859-8", "UNOK": "iso-8859-9", "UNOL": "iso-8859-15",
	"UNOW": utf8Name, "UNOY": utf8Name,
}

const utf8Name = "utf-8"

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// decode turns a value into UTF-8. X12 declares no character set, and its files are in UTF-8 or in Windows' western one.
func (in *Interchange) decode(value string) string {
	name := in.charset
	if isASCII(value) || (name == utf8Name || name == "") && utf8.ValidString(value) {
		return value
	} else if name == utf8Name || name == "" {
		name = "windows-1252"
	}
	decoded, _ := charset.Lookup(name).NewDecoder().String(value) // it puts U+FFFD for a byte that the set lacks
	return decoded
}

// allows reports whether a segment has only characters of the declared set.
func (in *Interchange) allows(raw string) bool {
	switch {
	case in.Syntax == X12 || in.charset != "" && in.charset != utf8Name || isASCII(raw):
		return true
	case in.charset == "":
		return !isASCII(in.Element + in.Component + in.Release)
	}
	return utf8.ValidString(raw) || utf8.ValidString(dropLineEnds.Replace(raw)) // wrapping may cut through a character
}

// Mislabelled returns the character set that the interchange declares, if its text looks like UTF-8 instead.
func (in *Interchange) Mislabelled() string {
	text := in.text[in.Start:in.End]
	if in.charset == "" || in.charset == utf8Name || isASCII(text) || !utf8.ValidString(text) {
		return ""
	}
	return in.Header.Value(1)
}
