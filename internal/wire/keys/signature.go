package keys

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

// Sign returns a JWS with a detached payload, whose kid is the public key. The same payload gives the same JWS.
func (s *Secret) Sign(payload []byte) (string, error) {
	return s.header + ".." + encoding.EncodeToString(ed25519.Sign(s.private(), signingInput(s.header, payload))), nil
}

var encoding = base64.RawURLEncoding.Strict() // otherwise spare bits would let one signature be written in several ways

// Our own signatures all have this header. They bypass go-jose, which takes longer over it than Ed25519 takes to sign.
const headerStart, headerEnd = `{"alg":"EdDSA","kid":"`, `"}`

func headerOf(key Public) string {
	return encoding.EncodeToString([]byte(headerStart + string(key) + headerEnd))
}

func signingInput(header string, payload []byte) []byte {
	input := make([]byte, 0, len(header)+1+encoding.EncodedLen(len(payload)))
	return encoding.AppendEncode(append(append(input, header...), '.'), payload)
}

// MaxSignatureBytes leaves room for a header with more than alg and kid.
const MaxSignatureBytes = 320

// WellFormed reports whether s has the form and the size of a signature. It verifies nothing.
func WellFormed(s string) bool {
	header, value, _ := strings.Cut(s, "..")
	return len(s) <= MaxSignatureBytes && isBase64URL(header) && isBase64URL(value)
}

func isBase64URL(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}

var errMismatch = errors.New("the signature does not match what it signs")

// Verify returns the key that has signed a payload. The caller must check that it trusts that key.
func Verify(signature string, payload []byte) (Public, error) {
	if !WellFormed(signature) {
		return "", errors.New("the signature is not a JWS with a detached payload")
	}
	encodedHeader, encodedValue, _ := strings.Cut(signature, "..")
	header, headerErr := encoding.DecodeString(encodedHeader)
	value, valueErr := encoding.DecodeString(encodedValue)
	if err := cmp.Or(headerErr, valueErr); err != nil {
		return "", fmt.Errorf("the signature is damaged: %w", err)
	}
	signer := Public(strings.TrimSuffix(strings.TrimPrefix(string(header), headerStart), headerEnd))
	raw, err := signer.raw()
	switch {
	case err != nil || len(header) != len(headerStart)+publicLength+len(headerEnd) || len(signer) != publicLength:
		return verifyOtherHeader(signature, payload)
	case !ed25519.Verify(raw, signingInput(encodedHeader, payload), value):
		return "", errMismatch
	}
	return signer, nil
}

func verifyOtherHeader(signature string, payload []byte) (Public, error) {
	jws, err := jose.ParseDetached(signature, payload, []jose.SignatureAlgorithm{jose.EdDSA})
	if err != nil {
		return "", fmt.Errorf("the signature is damaged: %w", err)
	}
	signer := Public(jws.Signatures[0].Protected.KeyID)
	raw, err := signer.raw()
	if err != nil {
		return "", fmt.Errorf("the signature's kid: %w", err)
	}
	if jws.DetachedVerify(payload, raw) != nil {
		return "", errMismatch
	}
	return signer, nil
}

// Attach adds a signature to a JSON object, as its last field. It overwrites object, so use only the result.
func Attach(object []byte, signature string) []byte {
	return fmt.Appendf(object[:len(object)-1], `,"signature":%q}`, signature)
}

// Detach is the reverse of Attach. It returns an object without a signature as it is.
func Detach(signed []byte) (object []byte, signature string) {
	const field = `,"signature":"`
	i := bytes.LastIndex(signed, []byte(field))
	if i < 0 {
		return signed, ""
	}
	signature, last := strings.CutSuffix(string(signed[i+len(field):]), `"}`)
	if !last || !WellFormed(signature) {
		return signed, ""
	}
	return slices.Concat(signed[:i], []byte("}")), signature
}
