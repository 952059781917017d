// Package pages is what the consoles share: the frame, the log-in, the search form and the pages for conversations.
// Pages are rendered on the server. Only a party's have forms that change anything.
package pages

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/pip"
)

// contentPolicy lets a page load only our own files, so that text which escaped its quoting still could not run.
const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

//go:embed templates static
var files embed.FS

// A Site is one console. V is the data that a visitor may see. Pages read only that, so they cannot show anyone else's.
type Site[V any] struct {
	// Navigation returns what is at the top of each page. The user is empty if nobody has logged in.
	Navigation func(user agreement.Party) Navigation
	// Authenticate returns a token's user and view, or [web.ErrUnknownToken].
	Authenticate func(ctx context.Context, token string) (web.User, V, error)
	// Templates has the site's own pages, as templates/NAME.html, and their shared parts in templates/parts.html.
	Templates fs.FS
	Functions template.FuncMap

	mux                  *http.ServeMux
	sessions             sessions
	errorPage, loginPage layout
	formKey              string // makes the tokens of forms
}

// A Navigation is the top of a page.
type Navigation struct {
	Name       string
	SearchPath string // the page that takes ?id=
	Links      []Link
}

// A Link is an entry of the navigation.
type Link struct{ Path, Label string }

// A layout is the template of one kind of page, inside the frame.
type layout func() *template.Template

// A frame is the data for frame.html, which passes Data on to the page's own template.
type frame struct {
	Navigation
	Path, Title string
	User        web.User          // without a party unless somebody has logged in
	Locked      bool              // the visitor must log in first
	Refusal     string            // why the form that was posted here has had no effect
	Invalid     *pip.InvalidError // if its document is why
	Data        any
}

// Register adds the static files and the log-in to mux. [Handle] then adds the pages.
func (s *Site[V]) Register(mux *http.ServeMux) {
	s.mux, s.errorPage, s.loginPage = mux, s.layout("error"), s.layout("login")
	s.formKey = rand.Text()
	mux.HandleFunc("GET /static/{file}", func(w http.ResponseWriter, r *http.Request) {
		setSecurityHeaders(w)
		http.ServeFileFS(w, r, files, "static/"+r.PathValue("file"))
	})
	mux.HandleFunc("POST /login", s.logIn)
	mux.HandleFunc("POST /logout", s.logOut)
	mux.Handle("GET /login", http.RedirectHandler("/", http.StatusSeeOther))
}

func setSecurityHeaders(w http.ResponseWriter) {
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
}

// NotFound is an error that a page answers with status 404. Its text is for the visitor. Other errors get 503.
type NotFound string

func (e NotFound) Error() string { return string(e) }

// Elsewhere is an error that a page answers with a redirect to its address.
type Elsewhere string

func (e Elsewhere) Error() string { return "see " + string(e) }

// Handle serves the page templates/NAME.html to those who may see it. The pattern ends with the page's parameters, as in
// "/agreement?id&key". read returns the page's title and data.
func Handle[V, T any](s *Site[V], pattern, name string, read func(V, *http.Request) (string, T, error)) {
	path, parameters, _ := strings.Cut(pattern, "?")
	s.mux.Handle("GET "+path, s.guard(parameters, pageOf(s, name, read)))
}

// HandleForm is Handle for a page with a form that posts to it. act returns the address to show next.
func HandleForm[V, T any](s *Site[V], pattern, name string, read func(V, *http.Request) (string, T, error),
	act func(V, context.Context, *http.Request) (string, error)) {
	path, parameters, _ := strings.Cut(pattern, "?")
	page := pageOf(s, name, read)
	s.mux.Handle("GET "+path, s.guard(parameters, page))
	s.mux.Handle("POST "+path, s.guard(parameters, s.post(page, act)))
}

// A visit is a request of somebody who may see the site.
type visit[V any] struct {
	w    http.ResponseWriter
	r    *http.Request
	user web.User
	view V
	// refusal is why the form that was posted to the page has had no effect.
	refusal error
}

// guard serves those whose role may use the route, if they give only these parameters, which are joined by "&".
func (s *Site[V]) guard(names string, serve func(visit[V])) http.HandlerFunc {
	parameters := strings.FieldsFunc(names, func(r rune) bool { return r == '&' })
	return func(w http.ResponseWriter, r *http.Request) {
		// The session's token is checked anew for each request, so that a revocation works at once.
		user, view, ok := s.admit(w, r, s.sessions.token(cookie(r).Value), loginForm{Next: r.URL.RequestURI()})
		if !ok {
			return
		}
		if !user.May(r.Pattern) {
			s.fail(w, http.StatusForbidden, user, user.Forbidden())
			return
		}
		// Any parameter may be empty, since a form also sends the fields that were left blank.
		if err := web.CheckQuery(r.URL.RawQuery, parameters, parameters); err != nil {
			s.fail(w, http.StatusUnprocessableEntity, user, err)
			return
		}
		serve(visit[V]{w: w, r: s.withForm(r.WithContext(web.WithUser(r.Context(), user))), user: user, view: view})
	}
}

func pageOf[V, T any](s *Site[V], name string, read func(V, *http.Request) (string, T, error)) func(visit[V]) {
	page := s.layout(name)
	return func(v visit[V]) {
		title, data, err := read(v.view, v.r)
		f := frame{Path: v.r.URL.Path, Title: title, User: v.user, Data: data}
		switch {
		case errors.As(err, new(Elsewhere)):
			to, _ := errors.AsType[Elsewhere](err)
			http.Redirect(v.w, v.r, string(to), http.StatusSeeOther)
		case err != nil:
			s.fail(v.w, statusOf(err), v.user, err)
		case v.refusal != nil:
			f.Refusal = v.refusal.Error()
			if errors.As(v.refusal, &f.Invalid) {
				f.Refusal = "The document is invalid:"
			}
			s.render(v.w, statusOf(v.refusal), page, f)
		default:
			s.render(v.w, http.StatusOK, page, f)
		}
	}
}

func statusOf(err error) int {
	if problem, ok := errors.AsType[*web.Problem](err); ok {
		return problem.Status
	}
	switch {
	case errors.As(err, new(NotFound)):
		return http.StatusNotFound
	case errors.As(err, new(forbidden)):
		return http.StatusForbidden
	case errors.As(err, new(*agreement.Refusal)):
		return http.StatusConflict
	case errors.As(err, new(badInput)), errors.As(err, new(*pip.InvalidError)), errors.Is(err, conversation.ErrUsage),
		errors.Is(err, conversation.ErrNoNumber):
		return http.StatusUnprocessableEntity
	}
	return http.StatusServiceUnavailable
}

func (s *Site[V]) fail(w http.ResponseWriter, status int, user web.User, err error) {
	s.render(w, status, s.errorPage, frame{Title: http.StatusText(status), User: user, Data: err.Error()})
}

// layout parses on first use, so that a server starts quickly. The site's own definitions replace the shared ones.
func (s *Site[V]) layout(name string) layout {
	return sync.OnceValue(func() *template.Template {
		t := template.New("frame.html").Funcs(functions).Funcs(s.Functions)
		for _, path := range []string{"templates/frame.html", "templates/parts.html", "templates/" + name + ".html"} {
			for _, source := range []fs.FS{files, s.Templates} {
				if _, err := fs.Stat(source, path); err == nil {
					template.Must(t.ParseFS(source, path))
				}
			}
		}
		return t
	})
}

func (s *Site[V]) render(w http.ResponseWriter, status int, page layout, f frame) {
	setSecurityHeaders(w)
	f.Navigation = s.Navigation(f.User.Party)
	f.Links = slices.DeleteFunc(slices.Clone(f.Links), func(l Link) bool { return !f.User.May("GET " + l.Path) })
	var b bytes.Buffer
	if err := page().Execute(&b, f); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = b.WriteTo(w) // an error means that the visitor has gone
}

var functions = template.FuncMap{
	"names":    func(parties []agreement.Party) string { return text.Join(parties, ", ") },
	"relative": func(t time.Time) string { return relative(time.Until(t)) },
	"number":   func(n int) string { return humanize.Comma(int64(n)) },
	"progress": progress,
	"clip":     Clip,
	"address":  address,
}

// Clip shortens a text to what fits in the cell of a table.
func Clip(s string) string { return text.Clip(s, 160) }

// relative words a duration from now. It is coarse, so that a page which is otherwise unchanged is seldom redrawn.
func relative(d time.Duration) string {
	var span string
	switch size := d.Abs(); {
	case size < time.Minute && d <= 0:
		return "just now"
	case size < time.Minute:
		span = fmt.Sprintf("%d s", size/time.Second)
	case size < 2*time.Hour:
		span = fmt.Sprintf("%d min", size/time.Minute)
	case size < 48*time.Hour:
		span = fmt.Sprintf("%d h", size.Round(time.Hour)/time.Hour)
	default:
		span = fmt.Sprintf("%d days", size/(24*time.Hour))
	}
	if d < 0 {
		return span + " ago"
	}
	return "in " + span
}

// progress says in a sentence where a conversation stands.
func progress(c *conversation.Conversation) string {
	switch {
	case c.Conflict != "":
		return "Conflict: " + c.Conflict
	case c.InDoubt:
		return "Our side has said yes. Waiting for " + c.Awaiting
	case c.State == agreement.StateOpen:
		return "Waiting for " + c.Awaiting
	case c.State == agreement.StateFailure:
		return c.Reason
	case c.Reported != "":
		return "Agreed, and then reported as invalid with PIP 0A1: " + c.Reported
	case c.Sync == conversation.None:
		return "Our own view only: without sync, " + string(c.With) + " may see it otherwise"
	}
	return "Agreed with " + string(c.With)
}
