package audit

import (
	"strings"

	"github.com/synservice/synservice/internal/wire/keys"
)

// placeholder follows a key's name where the replay, which has no private key, would put a signature.
const placeholder = "..unsigned"

func nameKey(key keys.Public, _ []byte) (string, error) { return string(key) + placeholder, nil }

// signedAs reports whether a signature is valid, and by the key that a placeholder names. If that key was lost, the one
// that replaced it may have signed.
func (a *audit) signedAs(named, signature string, payload []byte) bool {
	key, ok := strings.CutSuffix(named, placeholder)
	signer, err := keys.Verify(signature, payload)
	if !ok || err != nil {
		return false
	}
	wanted, found := a.chain.Index(keys.Public(key)), a.chain.Index(signer)
	return signer == keys.Public(key) || found > wanted && a.chain[found].AfterTheft
}
