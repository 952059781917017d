// Package policy is a partner's configuration: whom it trades with, on what terms, and who handles each document.
package policy

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

// others stands for every counterpart, or every PIP, that is not listed.
const others = "*"

// A Policy is a checked configuration. The zero value, with a catalogue, accepts everything.
type Policy struct {
	Catalogue    *pip.Catalogue
	Engine       Engine
	WfXML        *WfXML                          // nil for no endpoint
	file         string                          // "" for the defaults
	counterparts map[agreement.Party]counterpart // nil for anyone
}

type counterpart struct {
	receive map[pip.Code]reception
	send    map[pip.Code]dispatch
}

// Handling says what a received document must pass. With neither Command nor URL, the default handler gets it.
type Handling struct {
	Rules   []pip.RuleSet
	Folders bool
	Command string
	URL     string
	Headers map[string]string
}

type reception struct {
	Handling
	modes                  []conversation.Mode
	ack, perform, validate bounds
}

type bounds struct{ least, most time.Duration }

// A dispatch is how a PIP is sent, and how its response is handled.
type dispatch struct {
	Handling
	request conversation.Request
}

func lookup[K ~string, V any](m map[K]V, key K) (V, bool) {
	v, ok := m[key]
	if !ok {
		v, ok = m[others]
	}
	return v, ok
}

// Admit refuses a request that the configuration does not accept. The reason goes to its sender.
func (p *Policy) Admit(doc *conversation.Received) error {
	if p.counterparts == nil || doc.Direction == pip.Response {
		return nil
	}
	c, known := lookup(p.counterparts, doc.From)
	r, accepted := lookup(c.receive, doc.PIP)
	switch {
	case !known:
		return conversation.Refuse(fmt.Sprintf("%s is not among the counterparts of %s", doc.From, doc.Responder))
	case doc.PIP == protocol.FailurePIP: // whoever gets our documents may complain about them
		return nil
	case !accepted:
		return conversation.Refuse(fmt.Sprintf("PIP %s is not accepted from %s", doc.PIP, doc.From))
	case len(r.modes) > 0 && !slices.Contains(r.modes, doc.Sync):
		return conversation.Refuse(fmt.Sprintf("sync %s is not accepted: use %s", doc.Sync, text.Join(r.modes, " or ")))
	}
	for _, limit := range []struct {
		name  string
		given time.Duration
		bounds
	}{{"acknowledge", doc.Limits.TimeToAck, r.ack}, {"perform", doc.Limits.TimeToPerform, r.perform}, {"validate", doc.Limits.TimeToValidate, r.validate}} {
		const format = "a time to %s of %v is not accepted: it must be at %s %v"
		if limit.given != 0 && limit.given < limit.least {
			return conversation.Refuse(fmt.Sprintf(format, limit.name, duration.Duration(limit.given), "least", duration.Duration(limit.least)))
		}
		if limit.most != 0 && limit.given > limit.most {
			return conversation.Refuse(fmt.Sprintf(format, limit.name, duration.Duration(limit.given), "most", duration.Duration(limit.most)))
		}
	}
	return nil
}

// Handling returns what applies to a received document.
func (p *Policy) Handling(doc *conversation.Received) Handling {
	c, _ := lookup(p.counterparts, doc.From)
	if doc.Direction == pip.Response {
		d, _ := lookup(c.send, doc.PIP)
		return d.Handling
	}
	if doc.PIP == protocol.FailurePIP {
		// A handler that was written for business documents might book a complaint, or fail on it.
		h := c.receive[doc.PIP].Handling
		h.Folders = h.Command == "" && h.URL == ""
		return h
	}
	r, _ := lookup(c.receive, doc.PIP)
	return r.Handling
}

// Request returns the settings with which a PIP is sent to a party.
func (p *Policy) Request(to agreement.Party, code pip.Code) (conversation.Request, error) {
	c, known := lookup(p.counterparts, to)
	if !known && p.counterparts != nil {
		return conversation.Request{}, fmt.Errorf("%s is not among the configured counterparts (%s)",
			to, text.Clip(text.Join(slices.Sorted(maps.Keys(p.counterparts)), ", "), 200))
	}
	d, _ := lookup(c.send, code)
	d.request.Rules = d.Rules
	return d.request, nil
}

// Folders lists the pairs of counterpart and PIP for which outbox/ should have a folder ready.
func (p *Policy) Folders() map[agreement.Party][]pip.Code {
	folders := map[agreement.Party][]pip.Code{}
	for party, c := range p.counterparts {
		for code := range c.send {
			if party != others && code != others {
				folders[party] = append(folders[party], code)
			}
		}
	}
	return folders
}
