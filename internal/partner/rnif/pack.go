package rnif

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"mime"
	"regexp"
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

// A part is an entity without its transfer encoding. field is one more name and value for its header.
type part struct {
	mediaType, id string
	body          []byte
	field         [2]string
}

func entities(parts []part, inBase64 bool) (all []smime.Entity) {
	for _, p := range parts {
		encoding := "binary"
		if inBase64 {
			p.body, encoding = smime.Base64(p.body), "base64"
		}
		all = append(all, smime.Entity{Body: p.body, Header: smime.Header("Content-Type", p.mediaType,
			"Content-Transfer-Encoding", encoding, "Content-ID", "<"+p.id+">", p.field[0], p.field[1])})
	}
	return all
}

func (l Link) newID() string { return rand.Text() + "@" + string(l.Station.DUNS) }

func (l Link) located(location, mediaType string, body []byte) part {
	return part{mediaType, l.newID(), body, [2]string{"Content-Location", location}}
}

// plainName matches the names of files that can serve as a Content-ID.
var plainName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,200}$`)

// attachment gives a file a unique Content-ID, unless the document refers to it by its name.
func (l Link) attachment(d smime.Document, document []byte) part {
	disposition := mime.FormatMediaType("attachment", map[string]string{"filename": d.Name})
	id := l.newID()
	if plainName.MatchString(d.Name) && bytes.Contains(document, []byte("cid:"+d.Name)) {
		id = d.Name
	}
	return part{d.MediaType, id, d.Body, [2]string{"Content-Disposition", disposition}}
}

// pack encrypts and then signs, as the header says.
func (l Link) pack(h Header, d smime.Document, attachments []smime.Document) (packed Packed, err error) {
	m := &h.Service.Message
	m.Count = value(strconv.Itoa(len(attachments)))
	payload := []part{l.located("RN-Service-Content", d.MediaType, d.Body)}
	for _, file := range attachments {
		a := l.attachment(file, d.Body)
		payload, m.Attachments = append(payload, a), append(m.Attachments, manifestEntry{value(a.mediaType), "cid:" + a.id})
	}
	opening := preamble{Standard: "RosettaNet", Version: version}
	parts := slices.Concat([]part{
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
	message := smime.Multipart(relatedType, entities(parts, l.Partner.Base64)...)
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

// encrypt needs no base64 inside, where nothing can change a line end.
func (l Link) encrypt(parts []part) (part, smime.ContentKey, error) {
	inner := smime.Multipart(`multipart/related; type="`+parts[0].mediaType+`"`, entities(parts, false)...)
	to := smime.Recipient(l.Partner.Certificates, time.Now())
	e, key, err := smime.EncryptWithKey(inner, to, cmp.Or(l.Partner.Cipher, smime.AES256), l.Station.Keys[0])
	disposition := [2]string{"Content-Disposition", e.Get("Content-Disposition")}
	return part{e.Get("Content-Type"), l.newID(), e.Body, disposition}, key, err
}
