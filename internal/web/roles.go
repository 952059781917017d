package web

import (
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/wire/keys"
)

var (
	allRoles = []keys.Role{keys.Clerk, keys.Reader, keys.Auditor}
	readers  = []keys.Role{keys.Clerk, keys.Reader}
	clerks   = []keys.Role{keys.Clerk}
)

// routeRoles says which named tokens may use a route, in either program. A route that is not listed is only for owners.
var routeRoles = map[string][]keys.Role{
	"GET /":                              allRoles,
	"GET /agreements":                    allRoles,
	"GET /agreement":                     allRoles,
	"GET /refused":                       allRoles,
	"GET /v1/parties/{party}/agreements": allRoles,
	"GET /v1/parties/{party}/results":    allRoles,
	"GET /v1/parties/{party}/evidence":   allRoles,
	"GET /v1/audit-backup":               {keys.Auditor},

	"GET /inbox":                            readers,
	"GET /conversations":                    readers,
	"GET /conversation":                     readers,
	"GET /document":                         readers,
	"GET /processes":                        readers,
	"GET /process":                          readers,
	"GET /metrics":                          readers,
	"GET /v1/parties/{party}/conversations": readers,
	"GET /v1/parties/{party}/documents":     readers,
	"GET /v1/object":                        readers,
	"GET /v1/objects":                       readers,
	"GET /v1/transaction":                   readers,
	"GET /v1/transactions":                  readers,
	"GET /v1/instance":                      readers,
	"GET /v1/instance/history":              readers,
	"GET /v1/definition":                    readers,

	"POST /":                                 clerks,
	"POST /inbox":                            clerks,
	"POST /conversation":                     clerks,
	"GET /send":                              clerks,
	"POST /send":                             clerks,
	"POST /process":                          clerks,
	"POST /v1/parties/{party}/conversations": clerks,
	"POST /v1/parties/{party}/answers":       clerks,
	"POST /v1/parties/{party}/rejections":    clerks,
	"POST /v1/parties/{party}/retries":       clerks,
	"POST /v1/parties/{party}/withdrawals":   clerks,
	"POST /v1/instance/retry":                clerks,
	"POST /v1/instance/skip":                 clerks,
	"POST /v1/instance/discard":              clerks,
}

// May reports whether the user's role may use a route, such as "POST /send". It says nothing of whose data that shows.
func (u User) May(route string) bool {
	return u.Role == keys.Owner || slices.Contains(routeRoles[strings.TrimSuffix(route, "{$}")], u.Role)
}

// Forbidden is the problem for a request that the user's role may not make.
func (u User) Forbidden() *Problem {
	return NewProblem(http.StatusForbidden, agreement.CodeForbidden,
		"a token of role "+string(u.Role)+" cannot do this: ask for another token")
}

// CheckRoles is middleware that refuses what the user in the request's context may not do, before the body is read.
func CheckRoles(ctx huma.Context, next func(huma.Context)) {
	op := ctx.Operation()
	if user := UserOf(ctx.Context()); !user.May(op.Method + " " + op.Path) {
		r, w := humago.Unwrap(ctx)
		user.Forbidden().ServeHTTP(w, r)
		return
	}
	next(ctx)
}

// describeRoles tells the reader of /openapi.json who may use a route.
func describeRoles(route string) string {
	if roles := routeRoles[route]; roles != nil {
		return "Named tokens of these roles may do this too: " + text.Join(roles, ", ") + "."
	}
	return "No named token may do this."
}
