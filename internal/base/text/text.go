// Package text decodes text files, and makes untrusted text safe and short enough for messages and terminals.
package text

import (
	"strings"
	"unicode"
)

// Clip shortens s to at most limit bytes without splitting a character, and ends it with an ellipsis if it does.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	const mark = "…"
	return strings.ToValidUTF8(s[:limit-len(mark)], "") + mark
}

// Sanitize replaces invalid bytes, and control characters other than line feed and tab, with spaces. It trims the result.
func Sanitize(s string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(strings.ReplaceAll(s, "\r\n", "\n"), " ")))
}

// SingleLine sanitizes s, and collapses each run of white space into one space.
func SingleLine(s string) string { return strings.Join(strings.Fields(Sanitize(s)), " ") }

// Join joins names of any string type.
func Join[S ~string](names []S, separator string) string {
	plain := make([]string, len(names))
	for i, name := range names {
		plain[i] = string(name)
	}
	return strings.Join(plain, separator)
}
