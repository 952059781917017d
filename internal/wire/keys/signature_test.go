package keys

import (
	"testing"

	"github.com/go-jose/go-jose/v4"
)

func TestSignaturesAreThoseOfALibraryAndOtherHeadersVerifyToo(t *testing.T) {
	key, payload := New(), []byte("a result")
	sign := func(options *jose.SignerOptions) string {
		options = options.WithHeader("kid", string(key.Public()))
		signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key.private()}, options)
		jws, _ := signer.Sign(payload)
		compact, _ := jws.DetachedCompactSerialize()
		return compact
	}
	own, _ := key.Sign(payload)
	if want := sign(new(jose.SignerOptions)); own != want {
		t.Errorf("got %s, want %s", own, want)
	}
	if signer, err := Verify(sign(new(jose.SignerOptions).WithType("JOSE")), payload); err != nil || signer != key.Public() {
		t.Errorf("a header with a type gives %s, %v", signer, err)
	}
	for i := range own {
		altered := own[:i] + string(own[i]^1) + own[i+1:]
		_, want := verifyOtherHeader(altered, payload)
		if _, err := Verify(altered, payload); err == nil {
			t.Errorf("a change at %d passes, and the library says %v", i, want)
		}
	}
}
