// Package keys holds Ed25519 keys, written as NATS writes them, and the signatures that they make.
package keys

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-jose/go-jose/v4"
	"github.com/nats-io/nkeys"
)

// A Public key is 56 letters and digits, starting with U.
type Public string

const publicLength = 56

var errNotPublic = errors.New("this is not a public key: one has 56 characters, and starts with U")

// ParsePublic checks a key, whose text has a checksum.
func ParsePublic(s string) (Public, error) {
	_, err := Public(s).raw()
	if err == nil && len(s) != publicLength { // the decoder ignores a last character that is too many
		err = errNotPublic
	}
	return Public(s), err
}

func (p Public) raw() (ed25519.PublicKey, error) {
	raw, err := nkeys.Decode(nkeys.PrefixByteUser, []byte(p))
	if err != nil || len(raw) != ed25519.PublicKeySize {
		return nil, errNotPublic
	}
	return raw, nil
}

// VerifyNonce reports whether signature is this key's answer to a NATS server's challenge.
func (p Public) VerifyNonce(nonce, signature []byte) bool {
	raw, err := p.raw()
	return err == nil && len(nonce) > 0 && ed25519.Verify(raw, nonce, signature)
}

// A Secret is a private key. It prints as its public key.
type Secret struct {
	public Public
	// private is a function, so that no way of printing the struct shows the key.
	private func() ed25519.PrivateKey
	signer  func() (jose.Signer, error)
}

// New makes a key.
func New() *Secret {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // it never fails
	return fromSeed(seed)
}

func fromSeed(seed []byte) *Secret {
	private := ed25519.NewKeyFromSeed(seed)
	public, _ := nkeys.Encode(nkeys.PrefixByteUser, private[ed25519.SeedSize:]) // fails only for an unknown prefix
	return &Secret{Public(public), func() ed25519.PrivateKey { return private }, sync.OnceValues(func() (jose.Signer, error) {
		options := new(jose.SignerOptions).WithHeader("kid", string(public))
		return jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, options)
	})}
}

// Parse is the reverse of Seed.
func Parse(seed string) (*Secret, error) {
	prefix, raw, err := nkeys.DecodeSeed([]byte(seed))
	if err != nil || prefix != nkeys.PrefixByteUser || len(raw) != ed25519.SeedSize {
		return nil, errors.New("a private key is damaged")
	}
	return fromSeed(raw), nil
}

// Seed returns the key as text, for a file that only its owner can read.
func (s *Secret) Seed() string {
	seed, _ := nkeys.EncodeSeed(nkeys.PrefixByteUser, s.private().Seed()) // fails only for an unknown prefix
	return string(seed)
}

// Public returns the key that verifies this one's signatures.
func (s *Secret) Public() Public { return s.public }

func (s *Secret) String() string { return string(s.public) }

// Derive returns 32 bytes that are specific to a purpose, and that do not reveal the key.
func (s *Secret) Derive(purpose string) []byte {
	mac := hmac.New(sha256.New, s.private().Seed())
	mac.Write([]byte("synservice/" + purpose))
	return mac.Sum(nil)
}

// Signing derives the key that signs outcomes from the key that connects. The two must differ, because a client signs
// whatever nonce its server sends, and a server could send an outcome as the nonce.
func (s *Secret) Signing() *Secret { return fromSeed(s.Derive("signing")) }

// Token derives the bearer token for HTTP from the key that connects.
func (s *Secret) Token() string { return "syn_" + hex.EncodeToString(s.Derive("token")) }

// HashToken returns the hash that a hub stores in place of a token.
func HashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// SignNonce answers a NATS server's challenge.
func (s *Secret) SignNonce(nonce []byte) ([]byte, error) {
	return ed25519.Sign(s.private(), nonce), nil
}

// Sign returns a JWS with a detached payload, whose kid is the public key. The same payload gives the same JWS.
func (s *Secret) Sign(payload []byte) (string, error) {
	signer, err := s.signer()
	if err != nil {
		return "", err
	}
	jws, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return jws.DetachedCompactSerialize()
}

// MaxSignatureBytes leaves room for a header with more than alg and kid.
const MaxSignatureBytes = 320

var detached = regexp.MustCompile(`^[\w-]+\.\.[\w-]+$`)

// WellFormed reports whether s has the form and the size of a signature. It verifies nothing.
func WellFormed(s string) bool { return len(s) <= MaxSignatureBytes && detached.MatchString(s) }

// Verify returns the key that has signed a payload. The caller must check that it trusts that key.
func Verify(signature string, payload []byte) (Public, error) {
	if !WellFormed(signature) {
		return "", errors.New("the signature is not a JWS with a detached payload")
	}
	// go-jose ignores the spare bits of base64, which would let one signature be written in several ways.
	for part := range strings.SplitSeq(signature, "..") {
		if _, err := base64.RawURLEncoding.Strict().DecodeString(part); err != nil {
			return "", fmt.Errorf("the signature is damaged: %w", err)
		}
	}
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
		return "", errors.New("the signature does not match what it signs")
	}
	return signer, nil
}

// Attach adds a signature to a JSON object, as its last field.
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
