// Package as2 packs and unpacks the messages and the receipts (MDNs) of AS2, as in RFC 4130 and 5402. It does no I/O.
package as2

import (
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/exchange/documents"
)

// MaxMessageBytes bounds a message, also once it is inflated. It has room for the largest document in base64.
const MaxMessageBytes = documents.MaxMessageBytes

// A Station is who we are.
type Station struct {
	Name string
	// Keys all decrypt, and the first signs.
	Keys []smime.Key
	// URL is where partners reach us. Only asynchronous MDNs need it.
	URL string
}

// A Compression says at which layer what we send is compressed. The empty one means not at all.
type Compression string

// The layers.
const (
	BeforeSigning Compression = "before-signing"
	AfterSigning  Compression = "after-signing"
)

// A Partner is the other end, with what has been agreed with it.
type Partner struct {
	Name, URL string
	// ReceiptURL, if set, takes asynchronous MDNs in place of URL.
	ReceiptURL string
	// Certificates all verify. The first that is valid now encrypts.
	Certificates []*x509.Certificate
	// These are required of what it sends.
	RequireSigned, RequireEncrypted, RequireSignedMDN bool

	// The rest is how we send.
	Sign          smime.Digest
	Encrypt       smime.Cipher
	Compress      Compression
	Base64, Async bool
}

// A Link is a station with one partner.
type Link struct {
	Station Station
	Partner Partner
}

// CheckName says why a name cannot be an AS2 name, or returns nil.
func CheckName(name string) error {
	if name == "" || len(name) > 128 || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("an AS2 name has 1 to 128 printable ASCII characters")
	}
	return nil
}

func quote(name string) string {
	if strings.ContainsAny(name, ` "\`) {
		return strconv.Quote(name)
	}
	return name
}

func unquote(name string) string {
	if plain, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		return plain
	}
	return name
}

var notInHost = regexp.MustCompile(`[^A-Za-z0-9-]+`)

// newID returns a Message-ID that starts with a tag, from which [Tag] reads it again.
func (s Station) newID(tag string) string {
	return fmt.Sprintf("<%s.%s@%s>", tag, rand.Text(), notInHost.ReplaceAllString(s.Name, "-"))
}

// BareID returns a Message-ID without its brackets, which peers add and drop.
func BareID(id string) string { return strings.Trim(id, "<> \t") }

// Tag returns what was given to [Link.Pack] for the message with an id.
func Tag(id string) string {
	tag, _, _ := strings.Cut(BareID(id), ".")
	return tag
}

// address adds the fields of HTTP to the outermost entity. It drops the transfer encoding, which HTTP does not have.
func address(e smime.Entity, from, to, id string, more ...string) smime.Entity {
	fields := []string{
		"AS2-Version", "1.1", "AS2-From", quote(from), "AS2-To", quote(to), "Message-ID", id, "MIME-Version", "1.0",
		"Date", time.Now().UTC().Format(http.TimeFormat), "Content-Type", e.Get("Content-Type"),
		"Content-Disposition", e.Get("Content-Disposition"),
	}
	return smime.Entity{Header: smime.Header(append(fields, more...)...), Body: e.Body}
}
