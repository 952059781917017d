package rnif

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"mime"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/synservice/synservice/internal/base/smime"
)

// A Message is one that has been received. [Read] gives it its delivery header, and [Message.Open] the rest.
type Message struct {
	Header
	// Raw is the message without its wrapper. It is still encrypted, since the signature covers that form.
	Raw smime.Entity
	Key smime.ContentKey
	// Signature is nil until it has been verified.
	Signature *smime.Signature

	// Fault is why the document cannot be had. Such a message gets an Exception.
	Fault       *Fault
	Document    []byte
	Attachments []Attachment

	signed, signature smime.Entity
	parts             []smime.Entity
	root              string // the local name of the document's root element, or ""
}

// An Attachment may lack a name. The document refers to it by its ID.
type Attachment struct {
	smime.Document
	ID string
}

// partsOf also reads an entity that a gateway has given a transfer encoding.
func partsOf(e smime.Entity) ([]smime.Entity, error) {
	if !strings.HasPrefix(e.Type(), "multipart/") {
		return nil, fmt.Errorf("it has the type %.60q where multipart/related belongs", e.Type())
	}
	body, err := e.Content()
	if err != nil {
		return nil, err
	}
	return smime.Entity{Header: e.Header, Body: body}.Parts()
}

// Read reads what is never encrypted, and so tells who claims to have sent the message. It verifies nothing.
func Read(e smime.Entity) (*Message, error) {
	parts, err := partsOf(e)
	if err == nil && len(parts) == 1 { // the wrapper, which some gateways leave out
		e = parts[0]
		parts, err = partsOf(e)
	}
	m := &Message{Raw: e, Header: Header{Signed: e.IsSigned()}}
	if err == nil && m.Signed && len(parts) == 2 {
		m.signed, m.signature = parts[0], parts[1]
		parts, err = partsOf(m.signed)
	} else if err == nil && m.Signed {
		err = fmt.Errorf("multipart/signed has %d parts, and not 2", len(parts))
	}
	if err != nil {
		return nil, err
	} else if len(parts) < 3 {
		return nil, fmt.Errorf("it has %d parts, which are too few for its headers and a document", len(parts))
	}
	m.parts = parts // by position, since gateways misname them
	var p preamble
	if err := cmp.Or(readPart("Preamble", parts[0], &p), readPart("DeliveryHeader", parts[1], &m.Delivery)); err != nil {
		return nil, err
	}
	switch {
	case !strings.Contains(string(p.Version), "2."):
		return nil, fmt.Errorf("its Preamble has the version %q, and only RNIF 2.0 is spoken here", p.Version)
	case m.Tracking() == "":
		return nil, errors.New("its DeliveryHeader has no tracking id")
	}
	return m, nil
}

func readPart[T any](name string, part smime.Entity, v *T) error {
	body, err := part.Content()
	if err = cmp.Or(err, decode(body, v)); err != nil {
		return fmt.Errorf("its %s cannot be read: %w", name, err)
	}
	return nil
}

// Verify checks the signature, if the message has one.
func (m *Message) Verify(pinned []*x509.Certificate) error {
	if !m.Signed {
		return nil
	}
	s, err := smime.Verify(m.signed, m.signature, pinned)
	if err == nil {
		m.Signature = &s
	}
	return err
}

// Covers reports whether a digest is that of the signed part, in any algorithm.
func (m *Message) Covers(digest []byte) bool {
	for _, d := range []smime.Digest{"sha1", "sha-256", "sha-384", "sha-512"} {
		if m.Signed && d.Hash().Size() == len(digest) {
			return string(d.Sum(m.signed.Bytes())) == string(digest)
		}
	}
	return false
}

// Open decrypts and reads the rest. After an error there is no service header, and so nothing that could be answered.
func (m *Message) Open(keys []smime.Key) error {
	return m.open(func(w *smime.Wrapper) (e smime.Entity, err error) {
		e, m.Key, err = w.Decrypt(keys)
		return e, err
	})
}

// Reopen reads the Raw of an earlier message, or a packed one, with its content key.
func Reopen(raw smime.Entity, key smime.ContentKey) (*Message, error) {
	m, err := Read(raw)
	if err != nil {
		return nil, err
	}
	m.Key = key
	return m, m.open(func(w *smime.Wrapper) (smime.Entity, error) { return w.Reopen(key) })
}

type decrypter func(*smime.Wrapper) (smime.Entity, error)

func (decrypt decrypter) parts(e smime.Entity) ([]smime.Entity, error) {
	w, err := e.Wrapper()
	if err != nil || !w.Encrypted() {
		return nil, cmp.Or(err, errors.New("RNIF has no compression"))
	}
	if e, err = decrypt(w); err != nil {
		return nil, err
	} else if !strings.HasPrefix(e.Type(), "multipart/") { // a document without attachments may stand alone
		return []smime.Entity{e}, nil
	}
	return partsOf(e)
}

func (m *Message) open(decrypt decrypter) (err error) {
	rest := m.parts[2:]
	if rest[0].IsWrapper() {
		m.Encryption = Container
		if rest, err = decrypt.parts(rest[0]); err != nil || len(rest) == 0 {
			return fmt.Errorf("it cannot be decrypted: %w", cmp.Or(err, errors.New("it has no parts")))
		}
	}
	if err := readPart("ServiceHeader", rest[0], &m.Service); err != nil {
		return err
	} else if s := m.Service; s.PIP == "" || s.Instance == "" || s.Known == nil && s.Unknown == nil {
		return errors.New("its ServiceHeader lacks the PIP's code, the instance's id or the initiator")
	}
	rest = rest[1:]
	if len(rest) > 0 && rest[0].IsWrapper() && m.Encryption == "" {
		m.Encryption = Payload
		if rest, err = decrypt.parts(rest[0]); err != nil {
			// One text for all causes, since any difference would help a sender to decrypt other messages.
			m.Fault = &Fault{Code: Undecryptable, Text: "the payload cannot be decrypted with a key of ours", Cause: err.Error()}
			return nil
		}
	}
	m.Fault = m.readPayload(rest)
	return nil
}

func (m *Message) readPayload(parts []smime.Entity) *Fault {
	if len(parts) == 0 {
		return &Fault{Code: Unreadable, Text: "the message has no service content"}
	}
	if count := m.Service.Message.Count; count != "" {
		if n, err := strconv.Atoi(string(count)); err != nil || n != len(parts)-1 {
			why := fmt.Sprintf("the manifest has %s attachments, and the message %d", count, len(parts)-1)
			return &Fault{Code: WrongManifest, Text: why}
		}
	}
	for i, part := range parts {
		d, err := part.Document()
		if err != nil {
			return &Fault{Code: Unreadable, Text: err.Error()}
		} else if i == 0 {
			m.Document, m.root = d.Body, rootOf(d.Body).Local
			continue
		}
		id := strings.Trim(part.Get("Content-ID"), "<>")
		_, encoded, _ := mime.ParseMediaType(part.Get("Content-Disposition")) // it reads names beyond ASCII, but only strictly
		d.Name = cmp.Or(encoded["filename"], d.Name)
		m.Attachments = append(m.Attachments, Attachment{d, id})
	}
	for _, entry := range m.Service.Message.Attachments {
		scheme, id, _ := strings.Cut(strings.TrimSpace(entry.URI), ":")
		unescaped, _ := url.PathUnescape(id) // gateways differ in whether they escape it
		has := func(a Attachment) bool { return a.ID == strings.Trim(id, "<>") || a.ID == unescaped }
		if strings.EqualFold(scheme, "cid") && !slices.ContainsFunc(m.Attachments, has) {
			return &Fault{Code: WrongManifest, Text: fmt.Sprintf("no attachment has the manifest's Content-ID %.200q", id)}
		}
	}
	return nil
}
