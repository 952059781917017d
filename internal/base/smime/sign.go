package smime

import (
	"cmp"
	"crypto"
	_ "crypto/sha1"
	_ "crypto/sha256"
	_ "crypto/sha512"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/smallstep/pkcs7"
)

// A Digest is the name of a hash algorithm, in one of its many spellings. The empty one means none.
type Digest string

var digests = map[crypto.Hash]asn1.ObjectIdentifier{
	crypto.SHA1: pkcs7.OIDDigestAlgorithmSHA1, crypto.SHA256: pkcs7.OIDDigestAlgorithmSHA256,
	crypto.SHA384: pkcs7.OIDDigestAlgorithmSHA384, crypto.SHA512: pkcs7.OIDDigestAlgorithmSHA512,
}

// DigestOf returns an algorithm's name as RFC 5751 spells it.
func DigestOf(h crypto.Hash) Digest { return Digest(strings.ToLower(h.String())) }

// Hash returns the algorithm, or 0 if it is not supported.
func (d Digest) Hash() crypto.Hash {
	plain := strings.NewReplacer("rsa", "", "-", "", "_", "", " ", "", `"`, "")
	for h := range digests {
		if plain.Replace(string(DigestOf(h))) == plain.Replace(strings.ToLower(string(d))) {
			return h
		}
	}
	return 0
}

// Sum hashes some pieces as one. The algorithm must be supported.
func (d Digest) Sum(pieces ...[]byte) []byte {
	h := d.Hash().New()
	for _, piece := range pieces {
		h.Write(piece)
	}
	return h.Sum(nil)
}

// Sign returns a multipart/signed with an entity and its signature.
func Sign(e Entity, key Key, digest Digest) (Entity, error) {
	data, err := pkcs7.NewSignedData(e.Bytes())
	if err != nil {
		return Entity{}, err
	}
	data.SetDigestAlgorithm(digests[digest.Hash()])
	if err := data.AddSigner(key.Certificate, key.Private, pkcs7.SignerInfoConfig{}); err != nil {
		return Entity{}, err
	}
	data.Detach()
	der, err := data.Finish()
	// Some products overlook a signature that is not in base64.
	header := Header("Content-Type", "application/pkcs7-signature; name=smime.p7s", "Content-Transfer-Encoding", "base64",
		"Content-Disposition", "attachment; filename=smime.p7s")
	mediaType := `multipart/signed; protocol="application/pkcs7-signature"; micalg=` + string(digest)
	return Multipart(mediaType, e, Entity{Header: header, Body: Base64(der)}), err
}

// IsSigned reports whether the entity has the media type of a signed one.
func (e Entity) IsSigned() bool { return e.Type() == "multipart/signed" }

// Signed returns the two parts of a signed entity. It verifies nothing.
func (e Entity) Signed() (content, signature Entity, _ error) {
	parts, err := e.Parts()
	if err == nil && len(parts) != 2 {
		err = fmt.Errorf("multipart/signed has %d parts, and not 2", len(parts))
	}
	if err != nil {
		return content, signature, err
	}
	return parts[0], parts[1], nil
}

// A Signature has been verified.
type Signature struct {
	Certificate *x509.Certificate
	Hash        crypto.Hash
	// Sum is the hash of the bytes that were signed.
	Sum []byte
}

// Verify checks a signature against pinned certificates. It ignores those in the signature. It also ignores when they are
// valid: a certificate counts for as long as it is pinned, since partners use theirs past its end.
func Verify(content, signature Entity, pinned []*x509.Certificate) (s Signature, _ error) {
	root, err := signature.cms()
	if err != nil || root.at(0).oid() != oidSigned {
		return s, fmt.Errorf("the signature is unreadable: %w", cmp.Or(err, errBER))
	}
	signed := root.at(1, 0)
	signed.children = slices.DeleteFunc(signed.children, func(n node) bool { return n.tag&tagContext != 0 })
	signer := signed.at(-1, 0)
	if signer.at(1).tag == tagContext {
		return s, errKeyIdentifier
	} else if err := checkSupported(signer.at(2, 0).oid(), signer.at(3, 0).oid(), signer.at(4, 0).oid()); err != nil {
		return s, err
	}
	for h, oid := range digests {
		if oid.String() == signer.at(2, 0).oid() {
			s.Hash = h
		}
	}
	message, err := pkcs7.Parse(root.der())
	if err != nil || s.Hash == 0 || len(message.Signers) != 1 {
		return s, errors.New("the signature is unreadable, or has an unknown digest, or more than one signer")
	}
	err = fmt.Errorf("it is signed with a certificate that is not pinned (%s)", describeName(signer.at(1)))
	for _, c := range pinned { // a renewed one may have the issuer and the serial number of the old one
		if !names(signer.at(1), c) {
			continue
		}
		timeless := *c
		timeless.NotBefore, timeless.NotAfter = time.Time{}, time.Now().AddDate(1000, 0, 0)
		message.Certificates, err = []*x509.Certificate{&timeless}, errors.New("the signature does not match the content")
		for message.Content = range content.Variants {
			if message.Verify() == nil {
				s.Certificate, s.Sum = c, DigestOf(s.Hash).Sum(message.Content)
				return s, nil
			}
		}
	}
	return s, err
}
