package rpc

import "github.com/synservice/synservice/internal/wire/payload"

// A party's queries about its own named tokens. A change is answered once it is in force.
const (
	Tokens      Query[payload.TokensRequest, []payload.Token] = "tokens"
	ChangeToken Query[payload.TokenChange, struct{}]          = "change-token"
)
