package smime

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/smallstep/pkcs7"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
)

// A Key is a private key with its certificate.
type Key struct {
	Private     *rsa.PrivateKey
	Certificate *x509.Certificate
}

// NewKey makes a key and a self-signed certificate.
func NewKey(name string, bits int, validFor time.Duration) (key Key, err error) {
	if key.Private, err = rsa.GenerateKey(rand.Reader, bits); err != nil {
		return key, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-24 * time.Hour), NotAfter: now.Add(validFor),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment | x509.KeyUsageContentCommitment,
	}
	id := sha256.Sum256(key.Private.N.Bytes())
	template.SubjectKeyId = id[:20]
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Private.Public(), key.Private)
	if err == nil {
		key.Certificate, err = x509.ParseCertificate(der)
	}
	return key, err
}

// Write stores the key and the certificate as PEM.
func (k Key) Write(keyFile, certificateFile string) error {
	der, err := x509.MarshalPKCS8PrivateKey(k.Private)
	if err == nil {
		err = files.WriteSecret(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	}
	if err != nil {
		return err
	}
	return files.Replace(certificateFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: k.Certificate.Raw}))
}

// readPEM returns a file without the byte order mark that an editor may have given it.
func readPEM(name string) ([]byte, error) {
	data, err := files.Read(name, files.MaxSettingsBytes)
	if err != nil {
		return nil, err
	}
	return text.DecodeBOM(data)
}

// ReadKey reads a key and its certificate, both PEM.
func ReadKey(keyFile, certificateFile string) (Key, error) {
	certificates, err := ReadCertificates(certificateFile)
	if err != nil {
		return Key{}, err
	}
	private, err := readPEM(keyFile)
	if err != nil {
		return Key{}, err
	} else if bytes.Contains(private, []byte("ENCRYPTED")) {
		return Key{}, hint.Wrap(fmt.Errorf("%s has a password", keyFile), "give it as pkcs12, with its password")
	}
	pair, err := tls.X509KeyPair(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificates[0].Raw}), private)
	if err != nil {
		return Key{}, fmt.Errorf("%s and %s: %w", keyFile, certificateFile, err)
	}
	return newKey(keyFile, pair.PrivateKey, certificates[0])
}

// ReadPKCS12 reads a key and its certificate. The password may be empty.
func ReadPKCS12(name, password string) (Key, error) {
	data, err := files.Read(name, files.MaxSettingsBytes)
	if err != nil {
		return Key{}, err
	}
	private, certificate, _, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		return Key{}, fmt.Errorf("%s: %w", name, err)
	}
	return newKey(name, private, certificate)
}

func newKey(file string, private crypto.PrivateKey, c *x509.Certificate) (Key, error) {
	key, ok := private.(*rsa.PrivateKey)
	if !ok || !key.PublicKey.Equal(c.PublicKey) {
		return Key{}, fmt.Errorf("%s has no RSA key that belongs to its certificate", file)
	}
	return Key{key, c}, nil
}

// ReadCertificates reads a file as partners send them: PEM, DER or PKCS#7. Of a chain it leaves out the issuers.
func ReadCertificates(name string) ([]*x509.Certificate, error) {
	data, err := readPEM(name)
	if err != nil {
		return nil, err
	}
	var der []byte
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if !strings.Contains(block.Type, "KEY") {
			der = append(der, block.Bytes...)
		}
	}
	if der == nil {
		der = data
	}
	all, err := x509.ParseCertificates(der)
	if root, _ := parseBER(der); root.at(0).oid() == oidSigned {
		var bundle *pkcs7.PKCS7
		if bundle, err = pkcs7.Parse(root.der()); err == nil {
			all = bundle.Certificates
		}
	}
	leaves := slices.DeleteFunc(slices.Clone(all), func(issuer *x509.Certificate) bool {
		return slices.ContainsFunc(all, func(c *x509.Certificate) bool {
			return !bytes.Equal(c.RawSubject, c.RawIssuer) && bytes.Equal(c.RawIssuer, issuer.RawSubject)
		})
	})
	if err != nil || len(leaves) == 0 {
		return nil, fmt.Errorf("%s is not a certificate in PEM, DER or PKCS#7: %w", name, cmp.Or(err, errors.New("it has none")))
	}
	return leaves, nil
}

// Fingerprint is a certificate's SHA-256, as people compare it.
func Fingerprint(c *x509.Certificate) string {
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(c.Raw)), " ", ":")
}

// Recipient returns the certificate to encrypt for: the first that is valid, or else the first.
func Recipient(pinned []*x509.Certificate, now time.Time) *x509.Certificate {
	valid := func(c *x509.Certificate) bool { return !now.Before(c.NotBefore) && !now.After(c.NotAfter) }
	return pinned[max(slices.IndexFunc(pinned, valid), 0)]
}
