package console

import (
	"errors"
	"net/http"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/hosting"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/web/pages"
)

// An inbox serves the clerk's pages to hosted parties. It returns the service, or why there is none.
type inbox func() (*service.Service, error)

// A party has no processes here.
type party = pages.Party[struct{}]

func (running inbox) hosts(name agreement.Party) bool {
	s, err := running()
	return err == nil && s.Hosted.Check(name) == nil
}

func (running inbox) navigation(user agreement.Party) pages.Navigation {
	if !running.hosts(user) {
		return pages.Navigation{Name: "Hub", SearchPath: "/agreements", Links: links}
	}
	return party{Name: user, Clerk: new(web.Clerk)}.Navigation(pages.Link{Path: pages.InboxPath, Label: "Inbox"})
}

func (running inbox) home(v service.View, r *http.Request) (string, overview, error) {
	if running.hosts(v.Party()) {
		return "", overview{}, pages.Elsewhere(pages.InboxPath)
	}
	return readOverview(v, r)
}

func (running inbox) party(v service.View, r *http.Request) (party, error) {
	s, err := running()
	if err != nil {
		return party{}, err
	}
	clerk, err := s.Hosted.Clerk(r.Context(), v.Party())
	if errors.Is(err, hosting.ErrNotHosted) {
		return party{}, pages.NotFound("Only a party that the hub hosts has its documents here. Any other has its own console.")
	} else if err != nil {
		return party{}, err
	}
	return party{Name: clerk.Party, Ledger: clerk.Manager.Ledger, Catalogue: clerk.Catalogue, Clerk: clerk}, nil
}
