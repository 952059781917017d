package pages

import (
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
	Clerk *Clerk
	// Attention, unless nil, replaces the ledger's own list.
	Attention func() ([]conversation.Notice, error)
	// Instances, unless nil, finds those with an id, or with byPart the first few whose id contains it.
	// The site must then define the template "instances".
	Instances func(id string, byPart bool) (Table[I], error)

	shown *lru.Cache[shownKey, shownDocument]
}

// Register adds the party's console at /, and returns it for further pages. Unless token is empty, visitors log in with it.
func (p Party[I]) Register(mux *http.ServeMux, token string) *Site[Party[I]] {
	p.shown, _ = lru.New[shownKey, shownDocument](maxShown) // fails only for a size below 1
	s := &Site[Party[I]]{Name: string(p.Name), SearchPath: "/conversations", Templates: files}
	s.Links = func() []Link { return []Link{{"/", "Attention"}, {"/conversations", "Conversations"}} }
	s.Authenticate = func(offered string) (agreement.Party, Party[I], error) {
		if token == "" {
			return "", p, nil
		} else if web.SameSecret(offered, token) {
			return p.Name, p, nil
		}
		return "", Party[I]{}, ErrUnknownToken
	}
	s.Register(mux)
	const filters, ref = "id&party&state&kind&since&until&of&page", "id&pip&initiator&responder"
	home, list := pageOf(s, "attention", Party[I].attention), pageOf(s, "conversations", Party[I].search)
	one := pageOf(s, "conversation", Party[I].read)
	mux.Handle("GET /{$}", s.guard(filters, func(v visit[Party[I]]) {
		if v.r.URL.RawQuery == "" {
			home(v)
			return
		}
		v.r.URL.Path = s.SearchPath // release 0.1.0 searched here
		list(v)
	}))
	mux.Handle("GET /conversations", s.guard(filters, list))
	mux.Handle("GET /conversation", s.guard(ref, one))
	mux.Handle("GET /document", s.guard(ref+"&action", func(v visit[Party[I]]) {
		c, err := v.view.conversation(v.r)
		s.download(v, c, err)
	}))
	if p.Clerk != nil {
		mux.Handle("POST /{$}", s.guard("", s.post(home, Party[I].dismiss)))
		mux.Handle("POST /conversation", s.guard(ref, s.post(one, Party[I].act)))
	}
	return s
}
