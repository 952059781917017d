// Package console is the web pages of a hub and of a partner. They are rendered on the server, and change nothing.
package console

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/web"
)

// pageSize is about one screen of rows.
const pageSize = 25

// policy lets a page load nothing but our own files, so that text which escaped its quoting still could not run.
const policy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

//go:embed templates static
var files embed.FS

// A layout renders one kind of page inside the frame that all share.
type layout[T any] func() *template.Template

// A page is what a template gets.
type page[T any] struct {
	*site
	Path, Title string
	// Member has logged in. It is nil where nobody needs to.
	Member *trust.Member
	Locked bool
	Data   T
}

type link struct{ Path, Label string }

// A site is one console.
type site struct {
	Name, Search string // Search is the path that takes ?id=
	Links        []link
	// moreLinks, unless nil, returns those that are not always of use.
	moreLinks func() []link
	// authenticate returns a token's member, nil if none is needed, or service.ErrUnknownToken.
	authenticate func(token string) (*trust.Member, error)
	sessions     sessions
}

// Navigation is the links at the top of a page.
func (s *site) Navigation() []link {
	if s.moreLinks == nil {
		return s.Links
	}
	return slices.Concat(s.Links, s.moreLinks())
}

func (s *site) register(mux *http.ServeMux) {
	mux.HandleFunc("GET /static/{file}", func(w http.ResponseWriter, r *http.Request) {
		protect(w)
		http.ServeFileFS(w, r, files, "static/"+r.PathValue("file"))
	})
	mux.HandleFunc("POST /login", s.logIn)
	mux.HandleFunc("POST /logout", s.logOut)
	mux.Handle("GET /login", http.RedirectHandler("/", http.StatusSeeOther))
}

func protect(w http.ResponseWriter) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
}

// A mistake is in the request, and its text is for the visitor.
type mistake struct {
	status  int
	message string
}

func (m mistake) Error() string { return m.message }

// handle serves a page to those who may see it. The pattern ends with the page's parameters, as in "/agreement?id&key".
// read returns its title and its data.
func handle[T any](mux *http.ServeMux, s *site, pattern string, l layout[T], read func(*http.Request, *trust.Member) (string, T, error)) {
	path, names, _ := strings.Cut(pattern, "?")
	parameters := strings.FieldsFunc(names, func(r rune) bool { return r == '&' })
	mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		member, ok := s.admit(w, r)
		if !ok {
			return
		}
		// A form also sends the fields that were left empty.
		if err := web.CheckQuery(r.URL.RawQuery, parameters, parameters); err != nil {
			s.fail(w, member, mistake{http.StatusUnprocessableEntity, err.Error()})
			return
		}
		title, data, err := read(r, member)
		if err != nil {
			s.fail(w, member, err)
			return
		}
		l.render(w, http.StatusOK, page[T]{site: s, Path: r.URL.Path, Title: title, Member: member, Data: data})
	})
}

var problemLayout = newLayout[string]("problem")

func (s *site) fail(w http.ResponseWriter, member *trust.Member, err error) {
	status := http.StatusServiceUnavailable
	if m, ok := errors.AsType[mistake](err); ok {
		status = m.status
	}
	problemLayout.render(w, status, page[string]{site: s, Title: http.StatusText(status), Member: member, Data: err.Error()})
}

// newLayout parses on first use, so that commands without a console do not pay for it.
func newLayout[T any](name string) layout[T] {
	return sync.OnceValue(func() *template.Template {
		return template.Must(template.New("frame.html").Funcs(functions).ParseFS(files, "templates/frame.html", "templates/parts.html", "templates/"+name+".html"))
	})
}

func (l layout[T]) render(w http.ResponseWriter, status int, p page[T]) {
	protect(w)
	var b bytes.Buffer
	if err := l().Execute(&b, p); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = b.WriteTo(w)
}
