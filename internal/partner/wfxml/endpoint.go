// Package wfxml lets an outside system drive a transaction on one object, with the WfMC's XML over HTTP.
// The engine keeps the transactions. This package reads requests, writes responses, and notifies observers.
package wfxml

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/workflow/host"
)

const (
	contentXML = "text/xml; charset=utf-8"
	// requestTimeout bounds the wait for a request's body, and then for the broker, so that an outage gets an exception.
	requestTimeout = 15 * time.Second
)

// An Endpoint serves one party's Wf-XML requests.
type Endpoint struct {
	config    *policy.WfXML
	token     string
	passwords *passwords

	attached chan struct{}
	host     *host.Host
}

// New returns an endpoint that admits the configured users, and the party's token unless that is empty.
// With neither, it admits callers on this machine.
func New(config *policy.WfXML, token string) *Endpoint {
	return &Endpoint{config: config, token: token, passwords: newPasswords(config.Users), attached: make(chan struct{})}
}

// Attach sets the host, which must have been opened with [Endpoint.Notifier]. Call it before the first request.
func (e *Endpoint) Attach(h *host.Host) {
	e.host = h
	close(e.attached)
}

// Register serves the endpoint at its configured path, and at none below it.
func (e *Endpoint) Register(mux *http.ServeMux) {
	pattern := e.config.Path
	if strings.HasSuffix(pattern, "/") {
		pattern += "{$}"
	}
	mux.Handle(pattern, e)
}

func (e *Endpoint) admits(r *http.Request) bool {
	if e.token == "" && len(e.config.Users) == 0 {
		return web.Local(r)
	}
	if user, password, ok := r.BasicAuth(); ok {
		return e.passwords.verify(r.Context(), user, password)
	}
	return web.SameSecret(web.Bearer(r.Header.Get("Authorization")), e.token)
}

// ServeHTTP answers every request with a message. An exception has status 200, unless HTTP has a status for the error.
func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !e.admits(r) {
		w.Header().Set("WWW-Authenticate", `Basic realm="Wf-XML", charset="UTF-8"`)
		refusal := unauthorised.because("log in as a user of the wfxml configuration, or send the party's token as Bearer")
		respond(w, http.StatusUnauthorized, request{}, nil, refusal)
		return
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		respond(w, http.StatusMethodNotAllowed, request{}, nil, badOperation.because("send a WfMessage with POST"))
		return
	}
	body, err := readBody(w, r)
	if errors.As(err, new(*http.MaxBytesError)) {
		w.Header().Set("Connection", "close") // or the server would first wait for the rest
		refusal := parsing.because("a message has at most %d bytes", maxMessage)
		respond(w, http.StatusRequestEntityTooLarge, request{}, nil, refusal)
		return
	} else if err != nil {
		respond(w, http.StatusOK, request{}, nil, err)
		return
	}
	q, refusal := readRequest(body)
	if refusal != nil {
		respond(w, http.StatusOK, q, nil, refusal)
		return
	}
	content, err := e.perform(r, q)
	respond(w, http.StatusOK, q, content, err)
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > maxMessage {
		return nil, &http.MaxBytesError{Limit: maxMessage}
	}
	// The server lifts the deadline once the body has ended. Only a writer that is not on a network cannot set one.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(requestTimeout))
	return io.ReadAll(http.MaxBytesReader(w, r.Body, maxMessage))
}

func (e *Endpoint) perform(r *http.Request, q request) ([]*element, error) {
	k, err := readKey(q.key, r, e.config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	if q.operation == createInstance {
		return e.create(ctx, k, q)
	}
	i, err := e.find(ctx, k)
	if err != nil {
		return nil, err
	}
	if q.operation == changeState {
		return e.change(ctx, i, q.state)
	}
	return i.properties(q.properties), nil
}

func respond(w http.ResponseWriter, status int, q request, content []*element, err error) {
	w.Header().Set("Content-Type", contentXML)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(response(q, content, err)) // an error means that the caller has gone
}

// response encodes the content, or the error as an exception. If no operation is known, the exception is the whole body.
func response(q request, content []*element, err error) []byte {
	body := parent(q.operation.response(), content...)
	if err != nil {
		refusal, ok := errors.AsType[*exception](err)
		if !ok {
			refusal = failed.because("%v: repeating the request is safe", err)
		}
		body.Children = []*element{refusal.element()}
		if q.operation == "" {
			body = body.Children[0]
		}
	}
	return message{q.echo, parent("Response"), q.key, body}.encode()
}
