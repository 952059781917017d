package as2

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/base/smime"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var keys = sync.OnceValue(func() [2]smime.Key {
	return [2]smime.Key{must(smime.NewKey("ours", 2048, time.Hour)), must(smime.NewKey("theirs", 2048, time.Hour))}
})

// links returns both ends of a connection that is signed and encrypted.
func links() (ours, theirs Link) {
	end := func(own, other int, name, partner string) Link {
		return Link{Station{Name: name, Keys: []smime.Key{keys()[own]}}, Partner{
			Name: partner, Certificates: []*x509.Certificate{keys()[other].Certificate}, RequireSigned: true,
			Sign: "sha-256", Encrypt: smime.AES256, RequireSignedMDN: true,
		}}
	}
	return end(0, 1, "US", `The "Other" Ltd`), end(1, 0, `The "Other" Ltd`, "US")
}

// document has every kind of line end, and bytes that are no text.
const document = "one\ntwo\r\nthree\r\x00\xff\n"

var entity = smime.Entity{Header: "Content-Type: application/edi-x12\r\n\r\n", Body: []byte(document)}

func envelope(fields ...string) Envelope {
	h := http.Header{"Message-Id": {"<1@them>"}, "Disposition-Notification-To": {""}}
	for field := range slices.Chunk(fields, 2) {
		h.Set(field[0], field[1])
	}
	return ReadEnvelope(h)
}

// answer returns the MDN that we give to a message.
func answer(t *testing.T, e Envelope, message smime.Entity, want string) MDN {
	t.Helper()
	ours, theirs := links()
	u, err := ours.Unpack(t.Context(), message)
	if err != nil {
		t.Fatal(err)
	} else if got := string(must(u.Documents())[0].Body); got != want {
		t.Errorf("the document is %q", got)
	}
	theirs.Partner.RequireSignedMDN = e.Signed
	return must(must(theirs.Unpack(t.Context(), must(ours.Station.Accept(e, u)))).MDN())
}

func TestNamesAreQuotedAndNoFieldIsFoldedOrStatesAnEncoding(t *testing.T) {
	ours, _ := links()
	ours.Partner.Base64 = true
	h := http.Header{}
	message := must(ours.Pack(smime.Document{Name: "a\r\nX-Injected: 1", MediaType: "text/plain", Body: []byte(document)},
		"tag")).Message
	for name, value := range message.Fields {
		h.Set(name, value)
	}
	e := ReadEnvelope(h)
	if e.To != ours.Partner.Name || Tag(e.ID) != "tag" || !e.Signed ||
		h.Get("Content-Transfer-Encoding")+h.Get("X-Injected") != "" ||
		regexp.MustCompile(`\n[ \t]`).MatchString(message.Header) ||
		!strings.Contains(message.Header, `AS2-To: "The \"Other\" Ltd"`) {
		t.Errorf("%s reads as %+v", message.Header, e)
	}
}

func TestTheMICHasTheSignaturesAlgorithmInTheSendersSpelling(t *testing.T) {
	for _, c := range []struct{ signed, asked, want smime.Digest }{
		{"sha1", "sha-1", "sha-1"}, {"sha-1", "SHA1", "SHA1"}, {"sha256", "md5, rsa-sha1, SHA256", "SHA256"},
		{"sha256", "sha1", "sha256"},
		{"sha-384", "", "sha-384"}, {"sha-512", "optio", "sha-512"},
	} {
		options := "signed-receipt-protocol=optional,pkcs7-signature;signed-receipt-micalg=optional, " + string(c.asked)
		m := answer(t, envelope("Disposition-Notification-Options", options), must(smime.Sign(entity, keys()[1], c.signed)),
			document)
		if m.Digest != c.want || !bytes.Equal(m.MIC, c.signed.Sum(entity.Bytes())) || m.ID != "<1@them>" {
			t.Errorf("%v: %+v", c, m)
		}
	}
}

func TestAnMDNThatCannotBeMadeAsRequiredIsAFailure(t *testing.T) {
	for options, want := range map[string]string{
		"signed-receipt-protocol=required, pgp-signature": "failed/failure: unsupported format",

		"signed-receipt-protocol=required, pkcs7-signature; " +
			"signed-receipt-micalg=required, md5": "failed/failure: unsupported MIC-algorithms",
		"signed-receipt-protocol=optional, pkcs7-signature; signed-receipt-micalg=optional, md5": "", "signed-receipt-proto": "",
	} {
		if got := cmp.Or(Station{}.Check(envelope("Disposition-Notification-Options", options)),
			new(Failure)); got.Disposition != want {
			t.Errorf("%s: %q, want %q", options, got.Disposition, want)
		}
	}
}

func TestMDNsAreReadAsProductsWriteThem(t *testing.T) {
	lf := smime.Entity{Header: entity.Header, Body: []byte("one\ntwo\n")}
	mic := func(d smime.Digest, covered string) string {
		return base64.StdEncoding.EncodeToString(d.Sum([]byte(covered)))
	}
	for fields, want := range map[string][2]bool{
		"Disposition: automatic-action/MDN-sent-automatically; processed\nReceived-Content-MIC: " +
			mic("sha1", string(lf.Bytes())) + ",sha-256": {true, true},
		"disposition: manual-action/MDN-sent-manually;\r\n Processed/Warning: duplicate-document\r\nreceived-content-mic: " +
			mic("sha512", entity.Header+"one\r\ntwo\r\n") + ", SHA512": {true, true},
		"Disposition: a/b;processed\r\nReceived-Content-MIC: " + mic("sha256", "other") + ", sha-256": {true, false},
		"Disposition: a/b; processed": {true, false}, "Disposition: a/b; processed/error: decryption-failed": {false, false},
		"Disposition: a/b; failed/Failure: sender-equals-receiver": {false, false},
		"Disposition: a/b; processed/unknown":                      {false, false},
	} {
		report := smime.Entity{
			Header: "Content-Type: Multipart/Report; boundary=----=_Part_1; report-type=disposition-notification\n\n",
			Body: []byte("preamble\n------=_Part_1 \n\nFine.\n------=_Part_1\nContent-Type: " +
				"message/disposition-notification\n\n" +
				"Original-Message-ID: <<tag.1@us>>\n" + fields + "\n\n------=_Part_1--"),
		}
		m := must(must(Reopen(t.Context(), report, nil)).MDN())
		if got := [2]bool{m.Positive(), m.Covers(lf)}; got != want || Tag(m.ID) != "tag" || m.Text != "Fine." {
			t.Errorf("%q: positive and covering are %v, in %+v", fields, got, m)
		}
	}
}

func TestMessagesAreReadAsProductsWriteThem(t *testing.T) {
	signed := must(smime.Sign(entity, keys()[1], "sha256"))
	encrypted := must(smime.Encrypt(signed, keys()[0].Certificate, smime.AES128))
	content, signature, _ := signed.Signed()
	binary := smime.Entity{Header: "Content-Type: application/x-pkcs7-signature\r\n\r\n", Body: must(signature.Content())}
	wrong := http.Header{"Content-Type": {"application/x-pkcs7-mime"}, "Content-Transfer-Encoding": {"base64"}}
	for name, message := range map[string]smime.Entity{
		"a wrong encoding, and no smime-type": smime.FromHTTP(wrong, encrypted.Body),
		"base64":                              smime.FromHTTP(wrong, smime.Base64(encrypted.Body)),
		"a binary signature, unquoted parameters and a wrong micalg": smime.Multipart(
			"multipart/signed;\r\n\tprotocol=application/x-pkcs7-signature; micalg=md5", content, binary),
	} {
		t.Run(name, func(t *testing.T) {
			if m := answer(t, envelope(), message, document); !m.Covers(entity) {
				t.Errorf("%+v", m)
			}
		})
	}
	// The sender has signed its lines with CRLF, and sends them with LF.
	canonical := smime.Entity{Header: entity.Header, Body: []byte("one\r\ntwo\r\n")}
	changed := must(smime.Sign(canonical, keys()[1], "sha256"))
	changed = smime.Entity{Header: changed.Header, Body: bytes.ReplaceAll(changed.Body, []byte("\r\n"), []byte("\n"))}
	if m := answer(t, envelope(), changed, "one\ntwo\n"); !bytes.Equal(m.MIC, smime.Digest("sha256").Sum(canonical.Bytes())) {
		t.Errorf("%+v", m)
	}
}

func TestEachAttachmentIsADocumentAndLayersDoNotNest(t *testing.T) {
	ours, _ := links()
	second := smime.Entity{
		Header: "Content-Transfer-Encoding: quoted-printable\r\nContent-Disposition: attachment; filename=a b.xml\r\n\r\n",
		Body:   []byte("a=3Db"),
	}
	signed := must(smime.Sign(smime.Multipart("multipart/related", entity, second), keys()[1], "sha256"))
	if all := must(must(ours.Unpack(t.Context(), signed)).Documents()); len(all) != 2 || string(all[1].Body) != "a=b" ||
		all[1].Name != "a b.xml" {
		t.Errorf("%q", all)
	}
	for _, nested := range []smime.Entity{
		smime.Compress(smime.Compress(signed)), must(smime.Sign(signed, keys()[1], "sha256")),
		smime.Compress(must(smime.Encrypt(signed, keys()[0].Certificate, smime.AES256))),
		smime.Multipart("multipart/signed", slices.Repeat([]smime.Entity{entity}, smime.MaxParts+1)...),
		{Header: "Content-Type: application/pkcs7-mime\r\n\r\n", Body: bytes.Repeat([]byte{0x30, 0x80}, 1<<20)},
	} {
		if _, err := ours.Unpack(t.Context(), nested); err == nil {
			t.Errorf("%.100q is taken", nested.Header)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	ours, theirs := links()
	signed := must(smime.Sign(smime.Compress(entity), keys()[1], "sha256"))
	content, signature, _ := signed.Signed()
	mdn := must(theirs.Station.Refuse(envelope(), Fail(Unexpected, errors.New("no"))))
	for _, e := range []smime.Entity{
		signed, mdn, smime.Compress(mdn), must(smime.Encrypt(signed, keys()[0].Certificate, smime.AES256)),
		smime.Multipart("multipart/signed", content, smime.Entity{Header: "\r\n", Body: must(signature.Content())}),
	} {
		f.Add(e.Bytes())
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		e, err := smime.Parse(raw)
		if err != nil {
			return
		}
		if u, err := Reopen(t.Context(), e, nil); err == nil {
			_, _ = u.MDN()
			_, _ = u.Documents()
		}
		if u, err := ours.Unpack(t.Context(), e); err == nil && string(must(u.Documents())[0].Body) != document {
			t.Errorf("a document that nobody has signed is taken: %q", u.Content.Body)
		}
	})
}
