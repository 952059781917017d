package pages

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/web"
)

const (
	// sessionLife is a working day.
	sessionLife = 12 * time.Hour
	// maxSessions bounds one user's sessions. A further log-in ends that user's oldest, and nobody else's.
	maxSessions = 64
	// maxForm bounds the log-in form. It is far above the size of a token and the address of a page.
	maxForm = 16 << 10
)

// sessions keep tokens out of cookies, which a browser also sends to the host's other ports.
type sessions struct {
	mu     sync.Mutex
	byID   map[string]session
	byUser map[web.User][]string // oldest first
}

type session struct {
	token string
	until time.Time
}

func (s *sessions) start(user web.User, token string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID, s.byUser = map[string]session{}, map[web.User][]string{}
	}
	id, ids := rand.Text(), s.byUser[user]
	if len(ids) == maxSessions {
		delete(s.byID, ids[0])
		ids = slices.Delete(ids, 0, 1)
	}
	s.byID[id], s.byUser[user] = session{token, time.Now().Add(sessionLife)}, append(ids, id)
	return id
}

func (s *sessions) token(id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.byID[id]; time.Now().Before(found.until) {
		return found.token
	}
	return ""
}

func (s *sessions) end(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byID, id)
}

// cookie returns the session cookie. Its name has the port, so that consoles on one host do not log each other out.
func cookie(r *http.Request) *http.Cookie {
	c := &http.Cookie{
		Name: "synservice-" + (&url.URL{Host: r.Host}).Port(), Path: "/",
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	}
	if sent, err := r.Cookie(c.Name); err == nil {
		c.Value = sent.Value
	}
	return c
}

type loginForm struct {
	Next   string
	Failed bool
}

// admit authenticates a token. If that fails, it answers the request itself, with the log-in form or an error.
func (s *Site[V]) admit(w http.ResponseWriter, r *http.Request, token string, form loginForm) (user web.User, view V, ok bool) {
	user, view, err := s.Authenticate(r.Context(), token)
	if errors.Is(err, web.ErrUnknownToken) {
		s.render(w, http.StatusUnauthorized, s.loginPage, frame{Title: "Log in", Locked: true, Data: form})
	} else if err != nil {
		s.fail(w, http.StatusServiceUnavailable, web.User{}, err)
	}
	return user, view, err == nil
}

func (s *Site[V]) logIn(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	token := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(r.PostFormValue("token")), "token:"))
	next := localAddress(r.PostFormValue("next"))
	user, _, ok := s.admit(w, r, token, loginForm{Next: next, Failed: true})
	if !ok {
		return
	}
	if user.Party != "" {
		c := cookie(r)
		s.sessions.end(c.Value)
		c.Value = s.sessions.start(user, token)
		http.SetCookie(w, c)
	}
	http.Redirect(w, r, next, http.StatusSeeOther)
}

// localAddress drops the host from an address, so that a log-in cannot redirect to another site.
func localAddress(address string) string {
	u, err := url.Parse(address)
	if err != nil || strings.ContainsAny(strings.TrimPrefix(u.Path, "/"), `/\`) {
		return "/"
	}
	return (&url.URL{Path: "/" + strings.TrimPrefix(u.Path, "/"), RawQuery: u.RawQuery}).String()
}

func (s *Site[V]) logOut(w http.ResponseWriter, r *http.Request) {
	c := cookie(r)
	s.sessions.end(c.Value)
	c.Value, c.MaxAge = "", -1
	http.SetCookie(w, c)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}
