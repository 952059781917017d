package documents

import (
	"iter"
	"regexp"
)

// reference matches the way in which a process engine names a document that it still needs.
var reference = regexp.MustCompile(`"\$ref":"([0-9a-f]{64})@`)

// Referenced yields the digest of each reference in data, which may have any format around them.
// Text that only looks like a reference counts too, which at worst keeps a document for longer.
func Referenced(data []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, match := range reference.FindAllSubmatch(data, -1) {
			if !yield(string(match[1])) {
				return
			}
		}
	}
}
