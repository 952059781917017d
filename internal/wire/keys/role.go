package keys

import (
	"crypto/hmac"
	"crypto/rand"
	"encoding/hex"
	"strings"
)

// A Role says what the holder of a token may do over HTTP.
type Role string

// The roles. Owner is that of the token in a credentials file, and the others are those of named tokens.
const (
	Owner   Role = "owner"
	Clerk   Role = "clerk"
	Reader  Role = "reader"
	Auditor Role = "auditor"
)

const namedPrefix = "synt_"

// IsNamedToken reports whether a token has the form of a named one. It verifies nothing.
func IsNamedToken(token string) bool { return strings.HasPrefix(token, namedPrefix) }

// NewNamedToken returns a random token for a name, which must have no dot. The token ends in an HMAC under this key,
// so that the firm's own server need not take the hub's word for who has made it, or for its role.
func (s *Secret) NewNamedToken(name string, role Role) string {
	return s.withMAC(namedPrefix + string(role) + "." + name + "." + rand.Text())
}

func (s *Secret) withMAC(text string) string {
	return text + "." + hex.EncodeToString(s.Derive("named-token/" + text)[:16])
}

// VerifyNamedToken returns the name and the role of a token that this key has made. The token may have been revoked.
func (s *Secret) VerifyNamedToken(token string) (name string, role Role, ok bool) {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) < 4 || !hmac.Equal([]byte(token), []byte(s.withMAC(strings.Join(parts[:3], ".")))) {
		return "", "", false
	}
	return parts[1], Role(strings.TrimPrefix(parts[0], namedPrefix)), true
}
