package partner

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

const (
	// maxTokenChecks leaves most of the party's queries in progress to its own work.
	maxTokenChecks = 4
	// tokenWait outlasts the change to a standby service.
	tokenWait = 10 * time.Second
)

// newAccess accepts a named token only if the party's own key has made it, so that the hub's operator cannot add one.
// The hub is asked only whether it has been revoked.
func (s *server) newAccess() web.Access {
	if s.Key == nil {
		return web.Access{}
	}
	checks := semaphore.NewWeighted(maxTokenChecks)
	subject := s.own.Namespace.Query(string(s.own.Party), string(rpc.Tokens))
	named := func(ctx context.Context, token string) (web.User, error) {
		name, role, ours := s.Key.VerifyNamedToken(token)
		if !ours {
			return web.User{}, web.ErrUnknownToken
		}
		ctx, cancel := context.WithTimeout(ctx, tokenWait)
		defer cancel()
		var valid []payload.Token
		err := checks.Acquire(ctx, 1)
		if err == nil {
			defer checks.Release(1)
			valid, err = rpc.Tokens.AskWithRetry(ctx, s.nc, subject, payload.TokensRequest{Hash: keys.HashToken(token)})
		}
		if err != nil {
			return web.User{}, fmt.Errorf("the hub cannot say whether the token is still valid, so try again shortly: %w", err)
		} else if len(valid) == 0 {
			return web.User{}, web.ErrUnknownToken
		}
		return web.User{Party: s.own.Party, Name: name, Role: role}, nil
	}
	return web.Access{Party: s.own.Party, Token: s.Key.Token(), Named: named}
}
