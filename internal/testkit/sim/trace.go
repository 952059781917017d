package sim

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
)

var (
	hash  = regexp.MustCompile(`([0-9a-f]{6})[0-9a-f]{58}`)
	noise = regexp.MustCompile(`"version":1,|,"(document|size|rule)":[^,}]*|2026-03-02T09:|"`)
)

// readable shortens JSON for a trace.
func readable(elements [][]byte) string {
	s := hash.ReplaceAllString(string(bytes.Join(elements, []byte(" "))), "$1")
	return text.Clip(text.Line(strings.ReplaceAll(noise.ReplaceAllString(s, ""), ",", ", ")), 500)
}
