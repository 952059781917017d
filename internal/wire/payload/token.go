package payload

import (
	"time"

	"github.com/synservice/synservice/internal/wire/keys"
)

// A Token is a named token as the hub stores it. Only its holder has the token itself.
type Token struct {
	Name string    `json:"name"`
	Role keys.Role `json:"role"`
	Hash string    `json:"sha256"`
	// Key is the connection key of one of the member's credentials files. The token expires with that.
	Key     keys.Public `json:"key"`
	Added   time.Time   `json:"added,omitzero"`
	Revoked bool        `json:"revoked,omitzero"`
}

// A TokenChange adds a token, or revokes the one with a name.
type TokenChange struct {
	Add    *Token `json:"add,omitzero"`
	Revoke string `json:"revoke,omitempty"`
}

// A TokensRequest asks for the asker's valid tokens, or only for the one with a hash.
type TokensRequest struct {
	Hash string `json:"sha256,omitempty"`
}
