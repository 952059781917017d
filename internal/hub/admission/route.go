package admission

import (
	"strings"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
)

// A kind is the token of a subject that follows the namespace.
type kind string

const (
	outcome   kind = "outcome"
	bookmark  kind = "bookmark"
	pattern   kind = "pattern"
	reinstate kind = "reinstate"
	mail      kind = "mail"
	link      kind = "link"
	event     kind = "event"
)

var kinds = []kind{outcome, bookmark, pattern, reinstate, mail, link, event}

// A route is what a diverted subject says about its messages.
type route struct {
	subject string
	kind    kind
	sender  string
	queue   machine.Queue // whose input the subject leads into
}

func parseRoute(ns subject.Namespace, s string) route {
	token, rest, _ := strings.Cut(strings.TrimPrefix(s, ns.String()+"."), ".")
	r := route{subject: s, kind: kind(token), sender: rest, queue: ns.HubQueue(0)}
	to, from, _ := strings.Cut(rest, ".")
	switch r.kind {
	case mail:
		r.sender, r.queue = from, ns.PartyQueue(to, 0)
	case link:
		r.sender, r.queue = from, ns.EngineQueue(to, 0)
	case event:
		r.queue = ns.EngineQueue(rest, 0)
	case outcome, bookmark, pattern, reinstate:
	}
	return r
}

// joins reports whether messages may share a stored message. The writer of a pattern asks for its refusal by position
// alone, which would then be ambiguous.
func (r route) joins() bool { return r.kind != pattern }
