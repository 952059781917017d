package smime

import (
	"bytes"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/smallstep/pkcs7"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/synservice/synservice/internal/base/text"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestKeysAndCertificatesAreReadAsPeopleSendThem(t *testing.T) {
	t.Chdir(t.TempDir())
	key, other := must(NewKey("ACME", 2048, time.Hour)), must(NewKey("other", 2048, time.Hour))
	must(0, errors.Join(key.Write("key", "crt"), other.Write("other.key", "other.crt")))
	pemText, bundle := must(os.ReadFile("crt")), must(pkcs7.DegenerateCertificate(key.Certificate.Raw))
	for name, content := range map[string][]byte{
		"DER": key.Certificate.Raw, "p7b": bundle, "p7b in PEM": pem.EncodeToMemory(&pem.Block{Type: "PKCS7", Bytes: bundle}),
		"from Windows":              []byte(text.BOM + strings.ReplaceAll(string(pemText), "\n", "\r\n")),
		"with its key and a remark": slices.Concat([]byte("Bag Attributes\n"), must(os.ReadFile("key")), pemText),
	} {
		must(0, os.WriteFile("sent", content, 0o600))
		if got, err := ReadKey("key", "sent"); err != nil || !got.Certificate.Equal(key.Certificate) {
			t.Errorf("%s: %v", name, err)
		}
	}
	must(0, os.WriteFile("p12", must(pkcs12.LegacyDES.Encode(key.Private, key.Certificate, nil, "")), 0o600))
	if got, err := ReadPKCS12("p12", ""); err != nil || !got.Private.Equal(key.Private) {
		t.Error(err)
	}
	for want, read := range map[string]func() (Key, error){
		"does not match":           func() (Key, error) { return ReadKey("other.key", "crt") },
		"key is not a certificate": func() (Key, error) { return ReadKey("crt", "key") },
		"password incorrect":       func() (Key, error) { return ReadPKCS12("p12", "crt") },
	} {
		if _, err := read(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
}

func FuzzBER(f *testing.F) {
	f.Add(Compress(Entity{Header: "\r\n", Body: []byte("text")}).Body)
	f.Add([]byte("\x30\x80\x24\x80\x04\x01a\x04\x81\x01b\x00\x00\x05\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		n, err := parseBER(data)
		if err != nil {
			return
		}
		der := n.der()
		var value asn1.RawValue
		rest, err := asn1.Unmarshal(der, &value)
		if again, againErr := parseBER(der); err != nil || len(rest) > 0 || againErr != nil || !bytes.Equal(again.der(), der) {
			t.Errorf("%x is written as %x: %v, %v", data, der, err, againErr)
		}
	})
}

func FuzzParts(f *testing.F) {
	f.Add("a: b\r\n", []byte("--\r\n\r"))
	f.Fuzz(func(t *testing.T, fields string, body []byte) {
		_, _ = Entity{Header: "Content-Type: x; boundary=" + fields, Body: body}.Parts()
		part := Entity{Header: Header("X", fields[:min(len(fields), 999)]), Body: body}
		if parts := must(Multipart("multipart/mixed", part, part).Parts()); len(parts) != 2 ||
			!bytes.Equal(parts[1].Bytes(), part.Bytes()) {
			t.Errorf("%q comes back as %q", part, parts)
		}
	})
}
