// Package smime reads and writes S/MIME: entities, and their signed, encrypted and compressed forms.
//
// A signature covers an entity's exact bytes, so entities are slices of what was received. The standard library's
// multipart reader would lose them. All cryptography is that of the library pkcs7.
package smime

import (
	"bytes"
	"crypto/aes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"mime/quotedprintable"
	"regexp"
	"slices"
	"strings"
)

// These bound what a sender can make us parse. Real messages have a few short fields, and two or three parts.
const (
	maxHeaderBytes = 32 << 10
	// MaxParts bounds the parts of one multipart entity.
	MaxParts = 100
)

// An Entity is a MIME header and its body.
type Entity struct {
	// Header is as it is written, with the empty line that ends it.
	Header string
	Body   []byte

	raw []byte // both, if they were read from one slice
}

// Header returns the header with some fields, each given as a name and a value. It leaves out those with no value.
func Header(fields ...string) string {
	var b strings.Builder
	for field := range slices.Chunk(fields, 2) {
		if field[1] != "" {
			b.WriteString(field[0] + ": " + strings.NewReplacer("\r", " ", "\n", " ").Replace(field[1]) + "\r\n")
		}
	}
	return b.String() + "\r\n"
}

var headerEnd = regexp.MustCompile(`(^|\n)\r?\n`)

// Parse splits an entity. It refers to raw.
func Parse(raw []byte) (Entity, error) {
	end := headerEnd.FindIndex(raw[:min(len(raw), maxHeaderBytes)])
	if end == nil {
		return Entity{}, fmt.Errorf("a MIME header does not end within %d KiB", maxHeaderBytes>>10)
	}
	return Entity{string(raw[:end[1]]), raw[end[1]:], raw}, nil
}

// Bytes returns the header and the body in one slice.
func (e Entity) Bytes() []byte {
	if e.raw != nil {
		return e.raw
	}
	return join([]byte(e.Header), e.Body)
}

// join leaves room for the cipher's padding, which would otherwise cost a copy.
func join(pieces ...[]byte) []byte {
	size := aes.BlockSize
	for _, piece := range pieces {
		size += len(piece)
	}
	all := make([]byte, 0, size)
	for _, piece := range pieces {
		all = append(all, piece...)
	}
	return all
}

var unfold = strings.NewReplacer("\r\n ", " ", "\r\n\t", " ", "\n ", " ", "\n\t", " ")

// Fields yields the header's fields, unfolded, with their names as they are written.
func (e Entity) Fields(yield func(name, value string) bool) {
	for line := range strings.Lines(unfold.Replace(e.Header)) {
		if name, value, ok := strings.Cut(line, ":"); ok && !yield(strings.TrimSpace(name), strings.TrimSpace(value)) {
			return
		}
	}
}

// Get returns the first field with a name, or "".
func (e Entity) Get(name string) string {
	for n, value := range e.Fields {
		if strings.EqualFold(n, name) {
			return value
		}
	}
	return ""
}

// Type is the media type in lower case, without the "x-" of old products.
func (e Entity) Type() string {
	media, _, _ := strings.Cut(e.Get("Content-Type"), ";")
	return strings.Replace(strings.ToLower(strings.TrimSpace(media)), "/x-pkcs7", "/pkcs7", 1)
}

// parameter also matches the unquoted values that gateways send, and that [mime.ParseMediaType] refuses.
var parameter = regexp.MustCompile(`;\s*([\w-]+)\s*=\s*(?:"([^"]*)"|([^;]*))`)

// Parameter returns a parameter of a field, or "".
func (e Entity) Parameter(field, name string) string {
	for _, m := range parameter.FindAllStringSubmatch(e.Get(field), -1) {
		if strings.EqualFold(m[1], name) {
			return m[2] + strings.TrimSpace(m[3])
		}
	}
	return ""
}

// Content returns the body without its transfer encoding.
func (e Entity) Content() ([]byte, error) {
	switch encoding := strings.ToLower(e.Get("Content-Transfer-Encoding")); encoding {
	case "", "binary", "8bit", "7bit":
		return e.Body, nil
	case "base64":
		return base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(e.Body))
	case "quoted-printable":
		return io.ReadAll(quotedprintable.NewReader(bytes.NewReader(e.Body)))
	default:
		return nil, fmt.Errorf("the transfer encoding %.40q is not known", encoding)
	}
}

// Base64 returns data in lines of the length that MIME allows.
func Base64(data []byte) []byte {
	const lineBytes = 57
	lines := make([]byte, 0, (len(data)/lineBytes+1)*78)
	for line := range slices.Chunk(data, lineBytes) {
		lines = append(base64.StdEncoding.AppendEncode(lines, line), "\r\n"...)
	}
	return lines
}

// Parts splits a multipart entity.
func (e Entity) Parts() (parts []Entity, _ error) {
	boundary := e.Parameter("Content-Type", "boundary")
	if boundary == "" {
		return nil, fmt.Errorf("%.40s has no boundary", e.Type())
	}
	mark, start, lineEnd := []byte("--"+boundary), -1, ""
	for pos := 0; len(parts) <= MaxParts; {
		i := bytes.Index(e.Body[pos:], mark)
		if i < 0 {
			return nil, fmt.Errorf("%.40s lacks its last boundary, so it may be cut off", e.Type())
		}
		at := pos + i
		pos = at + len(mark)
		if at > 0 && e.Body[at-1] != '\n' {
			continue
		}
		rest, last := bytes.CutPrefix(e.Body[pos:], []byte("--"))
		padding := len(rest) - len(bytes.TrimLeft(rest, " \t\r"))
		if !last && !bytes.HasPrefix(rest[padding:], []byte("\n")) {
			continue
		}
		if start >= 0 {
			// The line end before a boundary belongs to the boundary.
			raw := bytes.TrimSuffix(bytes.TrimSuffix(e.Body[start:at], []byte("\n")), []byte(lineEnd))
			part, err := Parse(raw[:len(raw):len(raw)])
			if err != nil {
				return nil, err
			}
			parts = append(parts, part)
		}
		if last && len(parts) <= MaxParts {
			return parts, nil
		} else if last {
			break
		}
		start, lineEnd = pos+padding+1, ""
		if bytes.HasSuffix(rest[:padding], []byte("\r")) {
			lineEnd = "\r"
		}
		pos = start
	}
	return nil, fmt.Errorf("%.40s has more than %d parts", e.Type(), MaxParts)
}

// Multipart joins entities. mediaType has any parameters other than the boundary.
func Multipart(mediaType string, parts ...Entity) Entity {
	boundary := "----=_" + rand.Text()
	header := Header("Content-Type", mediaType+`; boundary="`+boundary+`"`)
	pieces := [][]byte{[]byte(header)}
	for _, part := range parts {
		pieces = append(pieces, []byte("--"+boundary+"\r\n"+part.Header), part.Body, []byte("\r\n"))
	}
	raw := join(append(pieces, []byte("--"+boundary+"--\r\n"))...)
	return Entity{header, raw[len(header):], raw}
}

// Variants yields the entity's bytes, and then what a peer may have hashed in their place: the same with CRLF for each
// bare LF, in the header or throughout.
func (e Entity) Variants(yield func([]byte) bool) {
	header := crlf([]byte(e.Header))
	if !yield(e.Bytes()) || len(header) > len(e.Header) && !yield(join(header, e.Body)) {
		return
	}
	if bytes.Count(e.Body, []byte("\n")) > bytes.Count(e.Body, []byte("\r\n")) {
		yield(crlf(e.Bytes()))
	}
}

func crlf(data []byte) []byte {
	out := make([]byte, 0, len(data)+bytes.Count(data, []byte("\n")))
	for line := range bytes.Lines(data) {
		if text, ends := bytes.CutSuffix(line, []byte("\n")); ends {
			out = append(append(out, bytes.TrimSuffix(text, []byte("\r"))...), "\r\n"...)
		} else {
			out = append(out, line...)
		}
	}
	return out
}

// A Document is what a message carries. Its name is only a label.
type Document struct {
	Name, MediaType string
	Body            []byte
}

// Document returns the entity's content, with its file's name and its type.
func (e Entity) Document() (Document, error) {
	body, err := e.Content()
	return Document{e.Parameter("Content-Disposition", "filename"), e.Type(), body}, err
}
