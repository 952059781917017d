package as2

import (
	"cmp"
	"crypto"
	"mime"
	"time"

	"github.com/synservice/synservice/internal/base/smime"
)

// A Packed is a message that is ready to be sent, any number of times.
type Packed struct {
	ID string
	// Message has the fields of HTTP in its header.
	Message smime.Entity
	// Covered is what the MIC of its MDN must be the hash of. For a message without any layer, its header is empty.
	Covered smime.Entity
	MIC     []byte
}

// Pack makes a message. The tag is made of letters and digits.
func (l Link) Pack(d smime.Document, tag string) (packed Packed, err error) {
	p, encoding := l.Partner, "binary"
	layered := p.Sign != "" || p.Encrypt != "" || p.Compress != ""
	if p.Base64 && layered {
		d.Body, encoding = smime.Base64(d.Body), "base64"
	}
	e := smime.Entity{Body: d.Body, Header: smime.Header("Content-Type", d.MediaType, "Content-Transfer-Encoding", encoding,
		"Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": d.Name}))}
	if p.Sign != "" && p.Compress == BeforeSigning {
		e = smime.Compress(e)
	}
	packed.Covered = e
	if !layered {
		packed.Covered = smime.Entity{Body: e.Body}
	}
	digest := cmp.Or(p.Sign, smime.DigestOf(crypto.SHA256))
	packed.MIC = digest.Sum([]byte(packed.Covered.Header), packed.Covered.Body)
	if e, err = l.wrap(e); err != nil {
		return packed, err
	}
	var options, replyTo string
	if p.RequireSignedMDN {
		options = "signed-receipt-protocol=optional, pkcs7-signature; signed-receipt-micalg=optional, " + string(digest)
	}
	if p.Async {
		replyTo = l.Station.URL
	}
	packed.ID = l.Station.newID(tag)
	packed.Message = address(e, l.Station.Name, p.Name, packed.ID, "Subject", d.Name,
		"Disposition-Notification-To", "as2@"+notInHost.ReplaceAllString(l.Station.Name, "-"),
		"Disposition-Notification-Options", options, "Receipt-Delivery-Option", replyTo)
	return packed, nil
}

// wrap adds the layers from the signature outwards.
func (l Link) wrap(e smime.Entity) (_ smime.Entity, err error) {
	p := l.Partner
	if p.Sign != "" {
		if e, err = smime.Sign(e, l.Station.Keys[0], p.Sign); err != nil {
			return e, err
		}
	}
	if p.Compress == AfterSigning || p.Compress != "" && p.Sign == "" {
		e = smime.Compress(e)
	}
	if p.Encrypt == "" {
		return e, nil
	}
	return smime.Encrypt(e, smime.Recipient(p.Certificates, time.Now()), p.Encrypt)
}
