package pages

import (
	"context"
	"net/http"
	"testing"

	"github.com/synservice/synservice/internal/testkit/pagetest"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire/keys"
)

func TestANewPageIsClosedToEveryRoleUntilItIsListed(t *testing.T) {
	mux := http.NewServeMux()
	named := func(_ context.Context, role string) (web.User, error) {
		return web.User{Party: "buyer", Name: "anna", Role: keys.Role(role)}, nil
	}
	site := Party[string]{Name: "buyer"}.Register(mux, web.Access{Party: "buyer", Token: "secret", Named: named})
	Handle(site, "/new", "error", func(Party[string], *http.Request) (string, string, error) { return "New", "", nil })
	for token, status := range map[string]int{"secret": 200, "clerk": 403, "reader": 403, "auditor": 403, "": 403} {
		pagetest.Send(t, mux, withSession("/new", logIn(t, mux, token, "/", http.StatusSeeOther)), status)
	}
}
