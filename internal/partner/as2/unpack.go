package as2

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"strings"

	"github.com/synservice/synservice/internal/base/smime"
)

// maxIDBytes is the length of the longest line of mail, which bounds a Message-ID.
const maxIDBytes = 998

// An Envelope is what the fields of HTTP say of a message. Nothing in it is signed.
type Envelope struct {
	From, To, ID string
	// WantsMDN asks for an MDN, and Signed for a signed one. ReplyTo makes it asynchronous.
	WantsMDN, Signed bool
	ReplyTo          string

	digests []smime.Digest // for the MIC, the preferred one first
	unmet   string         // the failure for a request that cannot be met
}

// ReadEnvelope reads the fields of a request.
func ReadEnvelope(h http.Header) Envelope {
	e := Envelope{From: unquote(h.Get("AS2-From")), To: unquote(h.Get("AS2-To")), ID: h.Get("Message-ID")}
	e.WantsMDN, e.ReplyTo = h.Values("Disposition-Notification-To") != nil, h.Get("Receipt-Delivery-Option")
	if len(e.ID) > maxIDBytes {
		e.ID = ""
	}
	for option := range strings.SplitSeq(h.Get("Disposition-Notification-Options"), ";") {
		name, list, _ := strings.Cut(strings.ReplaceAll(option, " ", ""), "=")
		values, required := strings.Split(list, ","), strings.HasPrefix(strings.ToLower(list), "required")
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "signed-receipt-protocol":
			e.Signed = strings.Contains(strings.ToLower(list), "pkcs7-signature")
			if required && !e.Signed {
				e.unmet = "unsupported format"
			}
		case "signed-receipt-micalg":
			for _, value := range values {
				if d := smime.Digest(strings.Trim(value, "\"\t")); d.Hash() != 0 {
					e.digests = append(e.digests, d)
				}
			}
			if required && e.digests == nil {
				e.unmet = cmp.Or(e.unmet, "unsupported MIC-algorithms")
			}
		}
	}
	return e
}

// A Failure is why a message is not processed.
type Failure struct {
	// Disposition and Text are for the MDN.
	Disposition, Text string
	// Cause is for our own people only.
	Cause error
	// Authentic means that the message is known to be the partner's.
	Authentic bool
}

func (f *Failure) Error() string { return f.Cause.Error() }

// Fail returns a failure whose cause its sender may learn.
func Fail(code string, cause error) *Failure {
	return &Failure{Disposition: "processed/error: " + code, Text: cause.Error(), Cause: cause}
}

// The error codes that callers need. The last is not in the RFC, but is what products send.
const (
	Unexpected     = "unexpected-processing-error"
	UnknownPartner = "unknown-trading-partner"
)

// opaque is the one answer to all failures between decryption and a good signature. Any difference among them would
// let a sender decrypt other messages, one guess at a time.
func opaque(cause error) *Failure {
	f := Fail("authentication-failed", errors.New("the message is not encrypted for a certificate of ours, "+
		"or not signed with a certificate that we have for its sender, or it was changed on its way"))
	f.Cause = cause
	return f
}

// An Unpacked is a message or an MDN without its layers.
type Unpacked struct {
	// Raw is the message once it is decrypted. It still has any signature.
	Raw smime.Entity
	// Signature is nil if it has none.
	Signature             *smime.Signature
	Content               smime.Entity
	Encrypted, compressed bool
}

// IsMDN reports whether it is a receipt.
func (u *Unpacked) IsMDN() bool { return u.Content.Type() == "multipart/report" }

// Unpack decrypts, inflates and verifies a message or an MDN. Its error is a [*Failure].
func (l Link) Unpack(ctx context.Context, e smime.Entity) (*Unpacked, error) {
	u, p := &Unpacked{Raw: e}, l.Partner
	if e.IsWrapper() {
		w, err := e.Wrapper()
		if err != nil {
			return nil, Fail("decryption-failed", err)
		}
		u.Encrypted = w.Encrypted()
		if u.Encrypted {
			u.Raw = smime.Entity{}
			u.Raw, _, err = w.Decrypt(l.Station.Keys)
		}
		if unsupported, ok := errors.AsType[smime.UnsupportedError](err); ok {
			return nil, Fail("decryption-failed", unsupported)
		} else if err != nil {
			return nil, opaque(err)
		}
	}
	f := u.peel(ctx, p.Certificates, true)
	if f == nil {
		f = u.checkSecurity(p)
	}
	if f == nil {
		return u, nil
	} else if u.Signature == nil && u.Encrypted {
		return u, opaque(f.Cause)
	}
	f.Authentic = u.Signature != nil
	return u, f
}

func (u *Unpacked) checkSecurity(p Partner) *Failure {
	const code = "insufficient-message-security"
	switch mdn := u.IsMDN(); {
	case u.Signature == nil && (mdn && p.RequireSignedMDN || !mdn && p.RequireSigned):
		return Fail(code, errors.New("it is not signed"))
	case !u.Encrypted && !mdn && p.RequireEncrypted:
		return Fail(code, errors.New("it is not encrypted"))
	}
	return nil
}

// Reopen reads the Raw of an earlier [Link.Unpack] again. It verifies any signature only if it is given certificates.
func Reopen(ctx context.Context, raw smime.Entity, pinned []*x509.Certificate) (*Unpacked, error) {
	u := &Unpacked{Raw: raw}
	if f := u.peel(ctx, pinned, pinned != nil); f != nil {
		return u, f
	}
	return u, nil
}

// peel removes one signature and one compression, in either order.
func (u *Unpacked) peel(ctx context.Context, pinned []*x509.Certificate, verify bool) *Failure {
	u.Content = u.Raw
	for signed := false; ; {
		switch e := u.Content; {
		case e.IsSigned() && !signed:
			content, signature, err := e.Signed()
			if err == nil && verify {
				var s smime.Signature
				if s, err = smime.Verify(content, signature, pinned); err == nil {
					u.Signature = &s
				}
			}
			u.Content, signed = content, true
			if err != nil {
				return Fail("authentication-failed", err)
			}
		case e.IsWrapper() && !u.compressed:
			w, err := e.Wrapper()
			if err == nil && w.Encrypted() {
				return Fail(Unexpected, errors.New("encryption must be the outermost layer"))
			} else if err == nil {
				u.Content, err = w.Inflate(ctx, MaxMessageBytes)
			}
			u.compressed = true
			if err != nil {
				return Fail("decompression-failed", err)
			}
		case e.IsSigned() || e.IsWrapper():
			return Fail(Unexpected, errors.New("it is signed or compressed more than once"))
		default:
			return nil
		}
	}
}

// Documents returns what a message carries.
func (u *Unpacked) Documents() (all []smime.Document, err error) {
	parts := []smime.Entity{u.Content}
	if strings.HasPrefix(u.Content.Type(), "multipart/") {
		if parts, err = u.Content.Parts(); err != nil {
			return nil, err
		}
	}
	for _, part := range parts {
		d, err := part.Document()
		if err != nil {
			return nil, err
		}
		all = append(all, d)
	}
	if len(all) == 0 {
		return nil, errors.New("it has no document")
	}
	return all, nil
}
