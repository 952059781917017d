package console

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/trust"
)

const (
	// sessionLife is a working day.
	sessionLife = 12 * time.Hour
	// maxSessions bounds one member's. A further log-in ends its oldest, and nobody else's.
	maxSessions = 64
	// maxForm is far above a token and the address of a page.
	maxForm = 16 << 10
)

// sessions keep tokens out of cookies, which a browser also sends to the host's other ports.
type sessions struct {
	mu       sync.Mutex
	byID     map[string]session
	byMember map[agreement.Party][]string // oldest first
}

type session struct {
	token string
	until time.Time
}

func (s *sessions) start(member agreement.Party, token string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID, s.byMember = map[string]session{}, map[agreement.Party][]string{}
	}
	id, ids := rand.Text(), s.byMember[member]
	if len(ids) == maxSessions {
		delete(s.byID, ids[0])
		ids = slices.Delete(ids, 0, 1)
	}
	s.byID[id], s.byMember[member] = session{token, time.Now().Add(sessionLife)}, append(ids, id)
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

// cookie has the port in its name, so that consoles on one host do not log each other out.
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

var loginLayout = newLayout[loginForm]("login")

// admit checks the session's token anew for each request, so that a revocation works at once.
func (s *site) admit(w http.ResponseWriter, r *http.Request) (*trust.Member, bool) {
	return s.check(w, s.sessions.token(cookie(r).Value), loginForm{Next: r.URL.RequestURI()})
}

// check answers the request itself, unless the token is good.
func (s *site) check(w http.ResponseWriter, token string, form loginForm) (*trust.Member, bool) {
	member, err := s.authenticate(token)
	if errors.Is(err, service.ErrUnknownToken) {
		loginLayout.render(w, http.StatusUnauthorized, page[loginForm]{site: s, Title: "Log in", Locked: true, Data: form})
	} else if err != nil {
		s.fail(w, nil, err)
	}
	return member, err == nil
}

func (s *site) logIn(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	token := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(r.PostFormValue("token")), "token:"))
	next := ownPage(r.PostFormValue("next"))
	member, ok := s.check(w, token, loginForm{Next: next, Failed: true})
	if !ok {
		return
	}
	if member != nil {
		c := cookie(r)
		s.sessions.end(c.Value)
		c.Value = s.sessions.start(member.Name, token)
		http.SetCookie(w, c)
	}
	http.Redirect(w, r, next, http.StatusSeeOther)
}

// ownPage keeps a log-in from leading to another site.
func ownPage(address string) string {
	u, err := url.Parse(address)
	if err != nil || strings.ContainsAny(strings.TrimPrefix(u.Path, "/"), `/\`) {
		return "/"
	}
	return (&url.URL{Path: "/" + strings.TrimPrefix(u.Path, "/"), RawQuery: u.RawQuery}).String()
}

func (s *site) logOut(w http.ResponseWriter, r *http.Request) {
	c := cookie(r)
	s.sessions.end(c.Value)
	c.Value, c.MaxAge = "", -1
	http.SetCookie(w, c)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}
