package api

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/web"
)

type tokenKey struct{}

// admit refuses an unauthorised or oversized request before its body is read. It adds the user to the context of others.
func (a api) admit(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		token := web.Bearer(r.Header.Get("Authorization"))
		user, refusal := a.identify(r.Context(), token)
		switch {
		case refusal != nil:
			if refusal.Status == http.StatusUnauthorized {
				w.Header().Set("WWW-Authenticate", "Bearer")
			}
		case a.access.Token == "" && !web.Local(r):
			refusal = web.NewProblem(http.StatusForbidden, agreement.CodeForbidden,
				"without credentials this API serves only its own machine, as localhost or by address: "+
					"run partner serve with credentials, and send their token")
		case r.ContentLength > maxBody && !strings.HasPrefix(r.URL.Path, "/v1/parties/"): // documents have their own limit
			refusal = tooLarge
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(web.WithUser(r.Context(), user), tokenKey{}, token)))
			return
		}
		w.Header().Set("Connection", "close") // or the server would first wait for the body
		refusal.ServeHTTP(w, r)
	}
}

func (a api) identify(ctx context.Context, token string) (web.User, *web.Problem) {
	user, err := a.access.Identify(ctx, token)
	if errors.Is(err, web.ErrUnknownToken) {
		return user, web.NewProblem(http.StatusUnauthorized, "unauthorized",
			`send "Authorization: Bearer" with a token from "partner token add", or the token in this party's credentials file`)
	} else if err != nil {
		return user, web.NewProblem(http.StatusServiceUnavailable, "unavailable", err.Error())
	}
	return user, nil
}

// readmit checks the token again after a wait, so that a token which was revoked meanwhile gets nothing.
func (a api) readmit(ctx context.Context) error {
	token, _ := ctx.Value(tokenKey{}).(string)
	if _, refusal := a.identify(ctx, token); refusal != nil {
		return refusal
	}
	return nil
}
