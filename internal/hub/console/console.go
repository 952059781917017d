// Package console is the hub's web pages: the overview, agreements, refused input, and the inbox of a hosted party.
package console

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/web/pages"
)

//go:embed templates
var templates embed.FS

var links = []pages.Link{
	{Path: "/", Label: "Overview"}, {Path: "/agreements", Label: "Agreements"}, {Path: "/refused", Label: "Refused input"},
}

// Register adds the console at /. running returns the service, or why there is none.
func Register(mux *http.ServeMux, running func() (*service.Service, error)) *pages.Site[service.View] {
	site := &pages.Site[service.View]{
		Navigation: inbox(running).navigation, Templates: templates,
		Functions: template.FuncMap{"scope": scope, "explain": explain, "mayFailSooner": mayFailSooner},
	}
	site.Authenticate = func(_ context.Context, token string) (_ web.User, none service.View, _ error) {
		s, err := running()
		if err != nil {
			return web.User{}, none, err
		}
		member, user, err := s.Identify(token)
		if errors.Is(err, service.ErrUnknownToken) {
			return user, none, web.ErrUnknownToken
		} else if err != nil {
			return user, none, err
		}
		return user, s.View(member), nil
	}
	site.Register(mux)
	pages.AddParty(site, pages.InboxPath, inbox(running).party)
	pages.Handle(site, "/{$}", "overview", inbox(running).home)
	pages.Handle(site, "/agreements?id&party&state&from&before&page", "agreements", searchAgreements)
	pages.Handle(site, "/agreement?id&key", "agreement", readAgreement)
	pages.Handle(site, "/refused?page", "refused", readRefused)
	return site
}

// scope words an agreement's scope, which sets it apart from others with its id.
func scope(s agreement.Status) string {
	if ref, _, sync, ok := protocol.ParseScope(s.Terms); ok {
		return fmt.Sprintf("PIP %s, %s sync", ref.PIP, sync)
	}
	return s.Scope
}

// mayFailSooner reports whether an agreement is the open sync of a conversation. Its deadline then includes a margin,
// and the managers enforce the conversation's own time limits earlier.
func mayFailSooner(s agreement.Status) bool {
	_, _, _, isSync := protocol.ParseScope(s.Terms)
	return isSync && s.State == agreement.StateOpen
}

// explain says in a sentence where an agreement stands.
func explain(s agreement.Status) string {
	switch _, mode, sync, isSync := protocol.ParseScope(s.Terms); {
	case s.State == agreement.StateOpen:
		return "Waiting for " + text.Join(s.Missing, ", ")
	case s.Reason == agreement.Timeout:
		return "No outcome from " + text.Join(s.Missing, ", ") + " by the deadline"
	case s.Reason == agreement.DigestMismatch:
		return "The parties said success about different content: their digests differ"
	case s.Reason == agreement.Refused && isSync:
		return protocol.ExplainRefusal(s)
	case s.Reason == agreement.Refused:
		var refusals []string
		for _, party := range s.Parties {
			if o := s.Outcomes[party]; o.Outcome == agreement.Failure {
				refusals = append(refusals, strings.TrimSuffix(fmt.Sprintf("%s: %s", party, o.Reason), ": "))
			}
		}
		return "Refused by " + strings.Join(refusals, "; by ")
	case mode == protocol.Full && sync == protocol.Communication && isSync:
		return "The messages arrived in time. The application sync has the last word"
	case s.Rule != agreement.All:
		return fmt.Sprintf("Agreed under the rule %s", s.Rule)
	}
	return "Every party said success in time"
}
