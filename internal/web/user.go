package web

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/wire/keys"
)

// ErrUnknownToken means that a server demands a token, and does not accept this one.
var ErrUnknownToken = errors.New("unknown token")

// A User is whoever has made a request. The zero User may do nothing.
type User struct {
	// Party is the member whose token it is. It is empty if the server has no credentials.
	Party agreement.Party
	// Name is that of a named token. It is empty for an owner.
	Name string
	Role keys.Role
}

// Actor is what a history records. A name that was typed counts only if the token has none. where names the interface.
func (u User) Actor(typed, unnamed, where string) string {
	if u.Name != "" {
		return u.Name + " (" + string(u.Role) + ", " + where + ")"
	}
	return cmp.Or(strings.TrimSpace(typed), unnamed) + " (" + where + ")"
}

type userKey struct{}

// WithUser returns a context for a user's request.
func WithUser(ctx context.Context, u User) context.Context {
	return context.WithValue(ctx, userKey{}, u)
}

// UserOf returns the user that [WithUser] has set.
func UserOf(ctx context.Context) User {
	u, _ := ctx.Value(userKey{}).(User)
	return u
}

// Access says who may use a party's own server. The zero value demands no token.
type Access struct {
	Party agreement.Party
	// Token is the one in the party's credentials file.
	Token string
	// Named, unless nil, identifies the holders of named tokens.
	Named func(ctx context.Context, token string) (User, error)
}

// Identify returns a token's user, or [ErrUnknownToken]. Any other error is a passing fault.
func (a Access) Identify(ctx context.Context, token string) (User, error) {
	switch {
	case a.Token == "":
		return User{Role: keys.Owner}, nil
	case SameSecret(token, a.Token):
		return User{Party: a.Party, Role: keys.Owner}, nil
	case a.Named != nil:
		return a.Named(ctx, token)
	}
	return User{}, ErrUnknownToken
}
