package pages

import (
	"cmp"
	"context"
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/pip"
)

// A Party is what the pages for conversations read. I is an instance of a process, which this package does not know.
type Party[I any] struct {
	Name      agreement.Party
	Ledger    *conversation.Ledger
	Catalogue *pip.Catalogue // nil means the built-in PIPs
	// Clerk is nil if the pages only show.
	Clerk *web.Clerk
	// Attention, unless nil, replaces the ledger's own list.
	Attention func() ([]conversation.Notice, error)
	// Instances, unless nil, finds those with an id, or with byPart the first few whose id contains it.
	// The site must then define the template "instances".
	Instances func(id string, byPart bool) (Table[I], error)

	shown *lru.Cache[shownKey, shownDocument]
}

// InboxPath is a hosted party's first page. At / it is that of a party's own console.
const InboxPath = "/inbox"

// Navigation is that of a party whose first page is at home.
func (p Party[I]) Navigation(home Link) Navigation {
	n := Navigation{Name: string(p.Name), SearchPath: "/conversations", Links: []Link{home, {"/conversations", "Conversations"}}}
	if p.Clerk != nil {
		n.Links = append(n.Links, Link{"/send", "Send"})
	}
	return n
}

// Register adds the party's console at /, and returns it for further pages.
func (p Party[I]) Register(mux *http.ServeMux, access web.Access) *Site[Party[I]] {
	s := &Site[Party[I]]{Templates: files}
	s.Navigation = func(agreement.Party) Navigation { return p.Navigation(Link{"/", "Attention"}) }
	s.Authenticate = func(ctx context.Context, token string) (web.User, Party[I], error) {
		user, err := access.Identify(ctx, token)
		return user, p, err
	}
	s.Register(mux)
	AddParty(s, "/{$}", func(view Party[I], _ *http.Request) (Party[I], error) { return view, nil })
	return s
}

// clerkFor returns the clerk, or nil if the visitor may not use a route.
func (p Party[I]) clerkFor(r *http.Request, route string) *web.Clerk {
	if !web.UserOf(r.Context()).May(route) {
		return nil
	}
	return p.Clerk
}

// partyPages serve the party that each visitor may see.
type partyPages[V, I any] struct {
	*Site[V]
	open  func(V, *http.Request) (Party[I], error)
	shown *lru.Cache[shownKey, shownDocument]
}

// AddParty adds the pages for conversations to a site, with the list that needs a person at the pattern home.
func AddParty[V, I any](s *Site[V], home string, open func(V, *http.Request) (Party[I], error)) {
	p := partyPages[V, I]{Site: s, open: open}
	p.shown, _ = lru.New[shownKey, shownDocument](maxShown) // fails only for a size below 1

	const filters, ref = "id&party&state&kind&since&until&of&page", "id&pip&initiator&responder"
	first, list := partyPage(p, "attention", Party[I].attention), partyPage(p, "conversations", Party[I].search)
	one, compose := partyPage(p, "conversation", Party[I].read), partyPage(p, "send", Party[I].compose)
	s.mux.Handle("GET "+home, s.guard(filters, func(v visit[V]) {
		if v.r.URL.RawQuery == "" {
			first(v)
			return
		}
		v.r.URL.Path = "/conversations" // release 0.1.0 searched here
		list(v)
	}))
	s.mux.Handle("GET /conversations", s.guard(filters, list))
	s.mux.Handle("GET /conversation", s.guard(ref, one))
	s.mux.Handle("GET /send", s.guard("to&pip", compose))
	s.mux.Handle("GET /document", s.guard(ref+"&action", func(v visit[V]) {
		party, err := p.party(v.view, v.r)
		if err == nil {
			err = party.download(v.w, v.r)
		}
		if err != nil {
			s.fail(v.w, statusOf(err), v.user, err)
		}
	}))
	s.mux.Handle("POST "+home, s.guard("", s.post(first, p.action(Party[I].dismiss))))
	s.mux.Handle("POST /conversation", s.guard(ref, s.post(one, p.action(Party[I].act))))
	s.mux.Handle("POST /send", s.guard("", s.post(compose, p.action(Party[I].send))))
}

func (p partyPages[V, I]) party(view V, r *http.Request) (Party[I], error) {
	party, err := p.open(view, r)
	party.shown = p.shown
	return party, err
}

func partyPage[V, I, T any](p partyPages[V, I], name string,
	read func(Party[I], *http.Request) (string, T, error)) func(visit[V]) {
	return pageOf(p.Site, name, func(view V, r *http.Request) (_ string, none T, _ error) {
		party, err := p.party(view, r)
		if err != nil {
			return "", none, err
		}
		return read(party, r)
	})
}

const errOnlyShows NotFound = "This console only shows."

func (p partyPages[V, I]) action(act action[Party[I]]) action[V] {
	return func(view V, ctx context.Context, r *http.Request) (next string, _ error) {
		party, err := p.party(view, r)
		if err != nil || party.Clerk == nil {
			return "", cmp.Or[error](err, errOnlyShows)
		}
		// A form without a file may still read its conversation's request.
		size := max(r.ContentLength, 0)
		if c, err := party.conversation(r); err == nil {
			size = max(size, int64(c.Request.Size))
		}
		err = party.Clerk.Within(ctx, size, func(ctx context.Context) (err error) {
			next, err = act(party, ctx, r)
			return err
		})
		return next, err
	}
}
