package api

import (
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire/keys"
)

// identify returns who has sent an Authorization header. The member is nil if the hub has no credentials.
func identify(s *service.Service, authorization string) (*trust.Member, web.User, error) {
	member, user, err := s.Identify(web.Bearer(authorization))
	if errors.Is(err, service.ErrUnknownToken) {
		detail := err.Error() + `: send "Authorization: Bearer" with your token, or with the one in your credentials file`
		problem := web.NewProblem(http.StatusUnauthorized, "unauthorized", detail)
		err = huma.ErrorWithHeaders(problem, http.Header{"WWW-Authenticate": {"Bearer"}})
	}
	return member, user, err
}

// checkRoles is middleware that keeps named tokens to their roles, on every route. The handlers check other tokens.
func (a api) checkRoles(ctx huma.Context, next func(huma.Context)) {
	authorization := ctx.Header("Authorization")
	if !keys.IsNamedToken(web.Bearer(authorization)) {
		next(ctx)
		return
	}
	var user web.User
	s, err := a.service()
	if err == nil {
		_, user, err = identify(s, authorization)
	}
	if problem, refused := errors.AsType[*web.Problem](errorMap.Problem(err)); refused {
		if problem.Status == http.StatusUnauthorized {
			ctx.SetHeader("WWW-Authenticate", "Bearer")
		}
		r, w := humago.Unwrap(ctx)
		problem.ServeHTTP(w, r)
		return
	}
	web.CheckRoles(huma.WithContext(ctx, web.WithUser(ctx.Context(), user)), next)
}
