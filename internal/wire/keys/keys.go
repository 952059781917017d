// Package keys holds Ed25519 keys, written as NATS writes them, and the signatures that they make.
package keys

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"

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
	header  string // of its signatures, encoded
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
	return &Secret{Public(public), func() ed25519.PrivateKey { return private }, headerOf(Public(public))}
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
