package folders

import (
	"cmp"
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

// Windows reserves these names for devices, with any extension.
var device = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com[0-9]|lpt[0-9])($|\.)`)

// Escape encodes an id for use in a file name. Everything but letters, digits, "-", "_" and inner dots becomes %XX, so
// "~" is free to mark a tag. The second result is false if the id had to be truncated.
func Escape(id string) (string, bool) {
	// An id such as a.tmp must not give a temporary name, or the answer to it would be ignored. Only the ending matters.
	keepDots := !ignored("x" + id + ".json")
	var b strings.Builder
	for i, r := range id {
		part := string(r)
		innerDot := r == '.' && i > 0 && keepDots
		plain := unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_' || innerDot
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

// tag is a short hash of a conversation's identity. It is added to a file name if the id is too long or the name is taken.
func tag(ref conversation.Ref) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s\n%s", ref.ID, ref.PIP, ref.Initiator, ref.Responder))
	return hex.EncodeToString(sum[:8])
}

// A name is the path that a file should get. If that is taken, the file gets the next free variant: nothing is overwritten.
type name struct {
	dir, stem, tag, ext string
	tagged              bool // the first variant has the tag too
}

func (f *Folders) nameFor(folder folder, with conversation.Ref, ext string) name {
	stem, whole := Escape(with.ID)
	other := with.Initiator
	if other == f.party {
		other = with.Responder
	}
	return name{filepath.Join(string(folder), string(other), string(with.PIP)), stem, tag(with), "." + ext, !whole}
}

// firstName is nameFor with the id of the first attempt, under which the ERP knows the document.
func (f *Folders) firstName(folder folder, with conversation.Ref, firstID, ext string) name {
	n := f.nameFor(folder, with, ext)
	stem, whole := Escape(cmp.Or(firstID, with.ID))
	n.stem, n.tagged = stem, !whole
	return n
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

// parseName returns the id in a file's name, and its tag if it has one. A name with an invalid escape is taken literally.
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

// An extension is short and starts with a letter, so that all of INV-2026.001 is an id.
var extension = regexp.MustCompile(`\.[A-Za-z][A-Za-z0-9]{0,7}$`)

func splitExt(file string) (stem, ext string) {
	ext = extension.FindString(file)
	return strings.TrimSuffix(file, ext), ext
}

// Attachments returns the folder with the files that go with a conversation's document over RNIF, which this party sends
// or receives. Like a dropped file, one to send may have the id unencoded.
func (f *Folders) Attachments(ref conversation.Ref, sends bool) string {
	n := f.nameFor(attachments, ref, "")
	if sends {
		n = f.nameFor(attach, ref, "")
	}
	n.ext = ""
	if sends != (ref.Initiator == f.party) { // the other party may have a request with the same id
		n.ext = "~response"
	}
	if typed := ref.ID + n.ext; sends && filepath.IsLocal(typed) && !strings.ContainsAny(ref.ID, `/\~`) && typed != "." {
		if found, _ := exists(f.path(n.dir, typed)); found { // the caller meets any fault too
			return f.path(n.dir, typed)
		}
	}
	return f.path(n.variant(0))
}
