package folders

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/synservice/synservice/conversation"
)

// maxStem leaves room for a tag and extensions within the 255 bytes that file systems allow.
const maxStem = 200

// Windows gives these names to devices, whatever follows a dot.
var device = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com[0-9]|lpt[0-9])($|\.)`)

// escape writes an id as part of a file name. All but letters, digits, "-", "_" and inner dots become %XX,
// so "~" is free for tags. The second result is false if the id had to be cut short.
func escape(id string) (string, bool) {
	// The file of an id such as a.tmp must not look unfinished, or its answer would be ignored. Its start never does.
	keepDots := !ignored("x" + id + ".json")
	var b strings.Builder
	for i, r := range id {
		part := string(r)
		plain := unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_' || r == '.' && i > 0 && keepDots
		if !plain || i == 0 && device.MatchString(id) {
			part = strings.ReplaceAll(fmt.Sprintf(" % X", part), " ", "%")
		}
		if b.Len()+len(part) > maxStem {
			return b.String(), false
		}
		b.WriteString(part)
	}
	return b.String(), true
}

// tag stands for a conversation where its id alone would be too long, or taken.
func tag(ref conversation.Ref) string {
	sum := sha256.Sum256([]byte(strings.Join([]string{ref.ID, string(ref.PIP), string(ref.Initiator), string(ref.Responder)}, "\n")))
	return hex.EncodeToString(sum[:8])
}

// A name is where a file should go. If something is there, it takes the next free variant: nothing is overwritten.
type name struct {
	dir, stem, tag, ext string
	tagged              bool // even the first variant
}

func (f *Folders) nameFor(folder folder, with conversation.Ref, ext string) name {
	stem, whole := escape(with.ID)
	other := with.Initiator
	if other == f.party {
		other = with.Responder
	}
	return name{filepath.Join(string(folder), string(other), string(with.PIP)), stem, tag(with), "." + ext, !whole}
}

func (n name) variant(i int) string {
	stem := n.stem
	if i > 0 || n.tagged {
		stem += "~" + n.tag
	}
	if i > 1 {
		stem += fmt.Sprint("~", i)
	}
	return filepath.Join(n.dir, stem+n.ext)
}

// parseName returns the id in a file's name, and its tag if it has one. A "%" that starts no escape stands for itself.
func parseName(file string) (id, tag string) {
	stem, _ := splitExt(file)
	if m := tagged.FindStringSubmatch(stem); m != nil {
		tag = m[1]
	}
	if id, err := url.PathUnescape(stem); err == nil {
		return id, tag
	}
	return stem, tag
}

var tagged = regexp.MustCompile(`~([0-9a-f]{16})(~[0-9]+)?$`)

// An extension starts with a letter and is short, so that INV-2026.001 is an id as a whole.
var extension = regexp.MustCompile(`\.[A-Za-z][A-Za-z0-9]{0,7}$`)

func splitExt(file string) (stem, ext string) {
	ext = extension.FindString(file)
	return strings.TrimSuffix(file, ext), ext
}
