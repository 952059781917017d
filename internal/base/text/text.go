// Package text keeps what users wrote harmless and bounded, in messages and on terminals.
package text

import (
	"strings"
	"unicode"
)

// Clip cuts s to at most limit bytes, at a character's edge, and marks the cut.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	const mark = "…"
	return strings.ToValidUTF8(s[:limit-len(mark)], "") + mark
}

// Plain replaces invalid bytes, and control characters other than line feed and tab, with spaces.
func Plain(s string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(strings.ReplaceAll(s, "\r\n", "\n"), " ")))
}

// Line is Plain on one line.
func Line(s string) string { return strings.Join(strings.Fields(Plain(s)), " ") }

// Join joins names of any string type.
func Join[S ~string](names []S, separator string) string {
	var b strings.Builder
	for i, name := range names {
		if i > 0 {
			b.WriteString(separator)
		}
		b.WriteString(string(name))
	}
	return b.String()
}
