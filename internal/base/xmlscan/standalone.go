package xmlscan

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// WriteStandalone rewrites a well-formed text for another parser: without its declaration and DOCTYPE, and with
// entities expanded. The result is UTF-8, refers to nothing that a parser would fetch, and keeps each element on its line.
func WriteStandalone(w io.Writer, text string) error {
	s, root := Open(text)
	out := bufio.NewWriter(w) // Flush reports its first error
	for range strings.Count(text[:root.Offset], "\n") {
		_ = out.WriteByte('\n')
	}
	written := root.Offset
	s.pos, s.entities.expanded = root.Offset, 0
	for s.err == nil && s.entities.declared != nil && s.pos < len(text) {
		switch start := s.pos; {
		case s.accept("<![CDATA["):
			s.readThrough("]]>")
		case s.at("<!--"):
			s.comment()
		case s.at("<?"):
			s.instruction()
		case s.accept("&"):
			s.readThrough(";")
			var value collector
			s.unescape(text[start:s.pos], start, &value)
			_, _ = out.WriteString(text[written:start])
			for _, r := range value.String() {
				_, _ = fmt.Fprintf(out, "&#%d;", r)
			}
			written = s.pos
		default:
			s.pos++
		}
	}
	if s.err != nil {
		return s.err
	}
	_, _ = out.WriteString(text[written:])
	return out.Flush()
}
