package rnif_test

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"mime/quotedprintable"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/partner/rnif"
	"github.com/synservice/synservice/pip"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var keys = sync.OnceValue(func() [2]smime.Key {
	return [2]smime.Key{must(smime.NewKey("buyer", 2048, time.Hour)), must(smime.NewKey("seller", 2048, time.Hour))}
})

func links(sign smime.Digest, encryption rnif.Encryption) (buyer, seller rnif.Link) {
	firms := [2]rnif.Business{{DUNS: "000000000"}, {DUNS: "000000001"}}
	link := func(own, other int) rnif.Link {
		return rnif.Link{
			Station: rnif.Station{Business: firms[own], Keys: []smime.Key{keys()[own]}},
			Partner: rnif.Partner{
				Business: firms[other], Usage: rnif.Production, Sign: sign,
				Encryption: encryption, Certificates: []*x509.Certificate{keys()[other].Certificate},
			},
		}
	}
	return link(0, 1), link(1, 0)
}

var (
	order   = smime.Document{MediaType: "application/xml", Body: []byte("<Pip3A4Order>\ncid:a.pdf</Pip3A4Order>")}
	drawing = smime.Document{Name: "a.pdf", MediaType: "application/pdf", Body: []byte("\x00\n\r\xff")}
)

func request(l rnif.Link, attachments ...smime.Document) rnif.Packed {
	return must(l.Request(must(pip.Builtin().Lookup("3A4")), order, attachments))
}

func receive(l rnif.Link, e smime.Entity) (*rnif.Message, error) {
	m, err := rnif.Read(e)
	if err == nil {
		err = m.Verify(l.Partner.Certificates)
	}
	if err == nil {
		err = m.Open(l.Station.Keys)
	}
	return m, err
}

func TestEveryFormArrivesAndOpensAgainWithItsContentKeyAlone(t *testing.T) {
	for _, sign := range []smime.Digest{"", "sha1", "sha-256"} {
		for _, encryption := range []rnif.Encryption{"", rnif.Payload, rnif.Container} {
			buyer, seller := links(sign, encryption)
			buyer.Partner.Base64 = sign == "sha1"
			sent := request(buyer, drawing)
			m := must(receive(seller, sent.Entity))
			for _, got := range []*rnif.Message{m, must(rnif.Reopen(m.Raw, m.Key)), must(rnif.Reopen(sent.Entity, sent.Key))} {
				if !bytes.Equal(got.Document, order.Body) ||
					fmt.Sprint(got.Attachments) != fmt.Sprint([]rnif.Attachment{{Document: drawing, ID: "a.pdf"}}) ||
					got.Encryption != encryption || got.Instance() != sent.Instance() {
					t.Errorf("%s, %s: got %+v", sign, encryption, got)
				}
			}
			if plain := bytes.Contains(sent.Entity.Body, order.Body); plain && encryption != "" {
				t.Errorf("%s leaves the document readable", encryption)
			}
			ack := must(receive(buyer, must(seller.Acknowledge(m)).Entity))
			if signal := must(ack.Signal()); !bytes.Equal(signal.Digest, sent.Digest) || ack.InReplyTo() != sent.Tracking() ||
				ack.FromInitiator() || ack.Signed != (sign != "") {
				t.Errorf("%s, %s: the acknowledgment is %+v", sign, encryption, ack)
			}
		}
	}
}

// paths lists the elements that have a text, with that text unless it is random.
func paths(document []byte) (all []string) {
	var open []string
	for _, m := range regexp.MustCompile(`<(/?)(\w+)>([^<\r]*)`).FindAllStringSubmatch(string(document), -1) {
		if m[1] == "/" {
			open = open[:len(open)-1]
			continue
		}
		if open = append(open, m[2]); m[3] != "" {
			all = append(all, strings.Join(open[2:], "/")+"="+regexp.MustCompile(`^[A-Z2-7]{26}$`).ReplaceAllString(m[3], "*"))
		}
	}
	return all
}

func unwrapped(p rnif.Packed) []smime.Entity { return must(must(p.Entity.Parts())[0].Parts()) }

func TestTheServiceHeaderOfAResponseIsWrittenStrictly(t *testing.T) {
	buyer, seller := links("", "")
	ubl := smime.Document{Body: []byte(`<R xmlns="urn:oasis:names:specification:ubl:schema:xsd:R-2">cid:a.pdf</R>`)}
	response := must(seller.Response(request(buyer).Header, must(pip.Builtin().Lookup("3A4")), ubl, []smime.Document{drawing}))
	header := unwrapped(response)[2].Body
	got := strings.ReplaceAll(strings.Join(paths(header), "\n"), "ActivityControl/MessageControl/", "")
	const want = `ActivityControl/BusinessActivityIdentifier=Request Purchase Order
fromRole/GlobalPartnerRoleClassificationCode=Seller
fromService/GlobalBusinessServiceCode=Seller Service
inReplyTo/ActionControl/ActionIdentity/GlobalBusinessActionCode=Purchase Order Request Action
inReplyTo/ActionControl/messageTrackingID/InstanceIdentifier=*
Manifest/Attachment/GlobalMimeTypeQualifierCode=application/pdf
Manifest/Attachment/UniversalResourceIdentifier=cid:a.pdf
Manifest/numberOfAttachments/CountableAmount=1
Manifest/ServiceContentControl/ActionIdentity/GlobalBusinessActionCode=Purchase Order Confirmation Action
Manifest/ServiceContentControl/ActionIdentity/messageStandard/FreeFormText=UBL
Manifest/ServiceContentControl/ActionIdentity/standardVersion/VersionIdentifier=2.1
toRole/GlobalPartnerRoleClassificationCode=Buyer
toService/GlobalBusinessServiceCode=Buyer Service
GlobalUsageCode=Production
pipCode/GlobalProcessIndicatorCode=3A4
pipInstanceId/InstanceIdentifier=*
pipVersion/VersionIdentifier=V02.00
KnownInitiatingPartner/PartnerIdentification/domain/FreeFormText=DUNS
KnownInitiatingPartner/PartnerIdentification/GlobalBusinessIdentifier=000000000`
	if got != want {
		t.Errorf("the header has\n%s", got)
	}
	if empty := regexp.MustCompile(`<\w+>\s*</`).Find(header); empty != nil ||
		!bytes.Contains(header, []byte(`<!DOCTYPE ServiceHeader SYSTEM "ServiceHeader_MS_V02_00.dtd">`)) {
		t.Errorf("the header has an empty element %q, or lacks its DOCTYPE:\n%s", empty, header)
	}
}

func TestHeadersAreReadAsGatewaysWriteThem(t *testing.T) {
	buyer, seller := links("", "")
	sent := request(buyer)
	replace := func(pattern, by string) func(string) (string, string) {
		return func(s string) (string, string) { return regexp.MustCompile(pattern).ReplaceAllString(s, by), "" }
	}
	const namespace = `="http://www.rosettanet.org/RNIF/V02.00"`
	for name, change := range map[string]func(string) (body, encoding string){
		"no DOCTYPE":  replace(`<!DOCTYPE[^>]*>`, ""),
		"a namespace": replace(`<(Preamble|\w+Header)>`, "<$1 xmlns"+namespace+">"),
		"a prefix":    replace(`<(/?)(\w+)>`, "<${1}ns0:$2>"),
		"padding":     replace(`>([^<\r]+)<`, ">\n  $1\n<"),
		"UTF-16": func(s string) (string, string) {
			encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
			return string(smime.Base64(must(encoder.Bytes([]byte(strings.Replace(s, "UTF-8", "UTF-16", 1)))))), "BASE64"
		},
		"quoted-printable": func(s string) (string, string) {
			var b strings.Builder
			w := quotedprintable.NewWriter(&b)
			must(w.Write([]byte(s)))
			must(0, w.Close())
			return b.String(), "quoted-printable"
		},
	} {
		parts := unwrapped(sent)
		for i, part := range parts[:3] {
			body, encoding := change(string(part.Body))
			header := smime.Header("content-type", "Application/XML", "Content-Transfer-Encoding", encoding)
			parts[i] = smime.Entity{Header: header, Body: []byte(body)}
		}
		m, err := receive(seller, smime.Multipart("Multipart/Related", parts...)) // and no wrapper
		if err != nil || m.Instance() != sent.Instance() || m.From() != buyer.Station.Business ||
			!bytes.Equal(m.Document, order.Body) {
			t.Errorf("%s: got %+v, %v", name, m, err)
		}
	}
}

func TestFaultsAfterTheServiceHeaderGetAnExceptionAndEarlierOnesDoNot(t *testing.T) {
	buyer, seller := links("", "")
	parts := unwrapped(request(buyer, drawing))
	if m := must(receive(seller, smime.Multipart("multipart/related", parts[:4]...))); m.Fault.Code != rnif.WrongManifest {
		t.Errorf("a missing attachment gives %v", m.Fault)
	}
	parts[4] = smime.Entity{Header: strings.Replace(parts[4].Header, "<a.pdf>", "<b.pdf>", 1), Body: parts[4].Body}
	if m := must(receive(seller, smime.Multipart("multipart/related", parts...))); m.Fault.Code != rnif.WrongManifest {
		t.Errorf("another attachment gives %v", m.Fault)
	}
	buyer.Partner.Encryption = rnif.Payload
	m := must(receive(buyer, request(buyer).Entity)) // it has the wrong key
	exception := must(receive(buyer, must(seller.Except(m.Header, *m.Fault)).Entity))
	if f := must(exception.Signal()).Fault; f.Code != rnif.Undecryptable || exception.Encryption != rnif.Payload ||
		!bytes.Contains(exception.Document, []byte(">Receipt Acknowledgment Exception<")) {
		t.Errorf("another key gives %s", exception.Document)
	}
	buyer.Partner.Encryption = rnif.Container
	if _, err := receive(buyer, request(buyer).Entity); err == nil {
		t.Error("a container opens with another key")
	}
}

func FuzzNothingIsTakenThatWasNotSigned(f *testing.F) {
	buyer, seller := links("sha-256", "")
	sent := request(buyer, drawing)
	f.Add(sent.Entity.Header, sent.Entity.Body)
	f.Add(sent.Entity.Header, bytes.Replace(sent.Entity.Body, []byte("<Pip3A4"), []byte("<Pip3A5"), 1))
	f.Fuzz(func(t *testing.T, header string, body []byte) {
		m, err := receive(seller, smime.Entity{Header: header, Body: body})
		if err != nil {
			return
		}
		_, _ = m.Signal() // these two may refuse it, but must not panic
		_, _ = m.Notification()
		must(seller.Acknowledge(m))
		if m.Signature != nil && !bytes.Equal(bytes.ReplaceAll(m.Document, []byte("\r"), nil), order.Body) {
			t.Errorf("%q passes as signed", m.Document)
		}
	})
}

func TestAnAttachmentKeepsAnyNameAndIsEncodedOnce(t *testing.T) {
	buyer, seller := links("sha-256", rnif.Payload)
	buyer.Partner.Base64 = true
	large := smime.Document{Name: strings.Repeat("图纸 ", 35), MediaType: "application/pdf", Body: make([]byte, 1<<20)}
	sent := request(buyer, large)
	if got := must(receive(seller, sent.Entity)).Attachments[0]; got.Name != large.Name || len(sent.Entity.Body) > 3<<20/2 {
		t.Errorf("it arrives as %q, in %d bytes", got.Name, len(sent.Entity.Body))
	}
}
