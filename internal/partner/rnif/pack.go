package rnif

import (
	"cmp"
	"crypto/rand"
	"mime"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/pip"
)

const (
	xmlType     = "application/xml"
	relatedType = `multipart/related; type="` + xmlType + `"`
	// MaxAttachments leaves room for the headers and the document among the parts of one entity.
	MaxAttachments = smime.MaxParts - 4
)

// A Packed is a message that is ready to be sent, any number of times.
type Packed struct {
	Header
	// Entity has the fields of HTTP in its header.
	Entity smime.Entity
	// Digest is what an acknowledgment may carry. It is nil unless the message is signed.
	Digest []byte
	Key    smime.ContentKey
}

// Request packs the first action of a new instance.
func (l Link) Request(p *pip.PIP, d smime.Document, attachments []smime.Document) (Packed, error) {
	return l.pack(l.begin(p, d.Body), d, attachments)
}

// Response packs the second action.
func (l Link) Response(request Header, p *pip.PIP, d smime.Document, attachments []smime.Document) (Packed, error) {
	h, n := l.reply(request), p.Names(l.Partner.Names[p.Code])
	h.Service.Message.Action = identify(n.ResponseAction, n, d.Body)
	h.Signed, h.Encryption = l.Partner.Sign != "", l.Partner.Encryption
	return l.pack(h, d, attachments)
}

// part adds the fields that every part has. id is its Content-ID.
func (l Link) part(mediaType, id string, body []byte, fields ...string) smime.Entity {
	encoding := "binary"
	if l.Partner.Base64 {
		body, encoding = smime.Base64(body), "base64"
	}
	all := []string{"Content-Type", mediaType, "Content-Transfer-Encoding", encoding, "Content-ID", "<" + id + ">"}
	return smime.Entity{Header: smime.Header(append(all, fields...)...), Body: body}
}

func (l Link) located(location, mediaType string, body []byte) smime.Entity {
	return l.part(mediaType, rand.Text()+"@"+string(l.Station.DUNS), body, "Content-Location", location)
}

// pack encrypts and then signs, as the header says.
func (l Link) pack(h Header, d smime.Document, attachments []smime.Document) (packed Packed, err error) {
	m := &h.Service.Message
	m.Count = value(strconv.Itoa(len(attachments)))
	payload := []smime.Entity{l.located("RN-Service-Content", d.MediaType, d.Body)}
	for _, a := range attachments {
		id := url.PathEscape(a.Name) // so that a document can refer to it by its file's name
		m.Attachments = append(m.Attachments, manifestEntry{value(a.MediaType), value("cid:" + url.PathEscape(id))})
		disposition := mime.FormatMediaType("attachment", map[string]string{"filename": a.Name})
		payload = append(payload, l.part(a.MediaType, id, a.Body, "Content-Disposition", disposition))
	}
	opening := preamble{Standard: "RosettaNet", Version: version}
	parts := slices.Concat([]smime.Entity{
		l.located("RN-Preamble", xmlType, encode(&opening, "Preamble", "Preamble_MS_V02_00")),
		l.located("RN-Delivery-Header", xmlType, encode(&h.Delivery, "DeliveryHeader", "DeliveryHeader_MS_V02_00")),
		l.located("RN-Service-Header", xmlType, encode(&h.Service, "ServiceHeader", "ServiceHeader_MS_V02_00")),
	}, payload)
	if first, encrypted := firstEncrypted[h.Encryption]; encrypted {
		if parts[first], packed.Key, err = l.encrypt(parts[first:]); err != nil {
			return packed, err
		}
		parts = parts[:first+1]
	}
	message := smime.Multipart(relatedType, parts...)
	if h.Signed {
		digest := cmp.Or(l.Partner.Sign, "sha-256")
		packed.Digest = digest.Sum(message.Bytes())
		if message, err = smime.Sign(message, l.Station.Keys[0], digest); err != nil {
			return packed, err
		}
	}
	outer := smime.Multipart(`multipart/related; type="`+message.Type()+`"`, message)
	fields := smime.Header("Content-Type", outer.Get("Content-Type"), "MIME-Version", "1.0",
		versionField, "RosettaNet/"+version, ResponseTypeField, "async")
	packed.Header, packed.Entity = h, smime.Entity{Header: fields, Body: outer.Body}
	return packed, nil
}

// firstEncrypted is the index of the part that holds itself and all that follow.
var firstEncrypted = map[Encryption]int{Container: 2, Payload: 3}

func (l Link) encrypt(parts []smime.Entity) (smime.Entity, smime.ContentKey, error) {
	inner := smime.Multipart(`multipart/related; type="`+parts[0].Type()+`"`, parts...)
	to := smime.Recipient(l.Partner.Certificates, time.Now())
	e, key, err := smime.EncryptWithKey(inner, to, cmp.Or(l.Partner.Cipher, smime.AES256), l.Station.Keys[0])
	id := rand.Text() + "@" + string(l.Station.DUNS)
	return l.part(e.Get("Content-Type"), id, e.Body, "Content-Disposition", e.Get("Content-Disposition")), key, err
}
