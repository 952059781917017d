// Package policy reads a partner's configuration file: whom the party trades with, on what terms, and which handlers
// get its documents and run its processes' tasks.
package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/bridge"
	"github.com/synservice/synservice/pip"
)

// wildcard is the key for every counterpart, or every PIP, that is not listed by name.
const wildcard = "*"

// A Policy is a validated configuration. One that has only a catalogue accepts everything.
type Policy struct {
	Catalogue    *pip.Catalogue
	Engine       Engine
	WfXML        *WfXML                          // nil for no endpoint
	Bridge       *bridge.Config                  // nil if no counterpart has one
	file         string                          // "" for the defaults
	counterparts map[agreement.Party]counterpart // nil if anyone may send anything
}

type counterpart struct {
	receive map[pip.Code]receiveSettings
	send    map[pip.Code]sendSettings
	// seal applies to both directions. mix lets processes and objects keep sealed documents readable at the hub.
	seal, mix bool
}

// Handling names the rule sets that a received document must pass, and its handler, if that is not the default one.
type Handling struct {
	Rules   []pip.RuleSet
	Folders bool
	Command string
	URL     string
	Headers map[string]string
	// Approval makes a last action wait for a person, once it has passed the rules and the handler.
	Approval bool
}

// receiveSettings say on what terms a PIP is accepted from a counterpart, and how its request is handled.
type receiveSettings struct {
	Handling
	modes                  []conversation.Mode
	ack, perform, validate bounds
	duplicates             conversation.Duplicates
	notify                 []agreement.Party
}

type bounds struct{ least, most time.Duration }

// sendSettings say how a PIP is sent to a counterpart, and how its response is handled.
type sendSettings struct {
	Handling
	request conversation.Request
}

func lookup[K ~string, V any](m map[K]V, key K) (V, bool) {
	v, ok := m[key]
	if !ok {
		v, ok = m[wildcard]
	}
	return v, ok
}

// Admit refuses a request that the configuration does not accept. The reason goes to its sender.
// It gives the request its policy for duplicates and its listeners.
func (p *Policy) Admit(doc *conversation.Received) error {
	if p.counterparts == nil || doc.Direction == pip.Response {
		return nil
	}
	c, known := lookup(p.counterparts, doc.From)
	r, accepted := lookup(c.receive, doc.PIP)
	switch {
	case !known:
		return conversation.Refuse(fmt.Sprintf("%s is not among the counterparts of %s", doc.From, doc.Responder))
	case doc.PIP == protocol.FailurePIP: // any counterpart may report that a document of ours is invalid
		return nil
	case c.seal && !doc.Sealed:
		return conversation.Refuse(fmt.Sprintf(
			`%s accepts only sealed documents from %s: send it with --seal, or set "seal: true"`, doc.Responder, doc.From))
	case !accepted:
		return conversation.Refuse(fmt.Sprintf("PIP %s is not accepted from %s", doc.PIP, doc.From))
	case len(r.modes) > 0 && !slices.Contains(r.modes, doc.Sync):
		return conversation.Refuse(fmt.Sprintf("sync %s is not accepted: use %s", doc.Sync, text.Join(r.modes, " or ")))
	}
	doc.Duplicates, doc.Notify = r.duplicates, slices.Concat(doc.Notify, r.notify)
	return cmp.Or(r.ack.check("acknowledge", doc.Limits.TimeToAck), r.perform.check("perform", doc.Limits.TimeToPerform),
		r.validate.check("validate", doc.Limits.TimeToValidate))
}

// check refuses a time limit that is out of bounds. A limit or a bound of zero is absent.
func (b bounds) check(name string, limit time.Duration) error {
	const format = "a time to %s of %v is not accepted: it must be at %s %v"
	switch {
	case limit != 0 && limit < b.least:
		return conversation.Refuse(fmt.Sprintf(format, name, duration.Duration(limit), "least", duration.Duration(b.least)))
	case b.most != 0 && limit > b.most:
		return conversation.Refuse(fmt.Sprintf(format, name, duration.Duration(limit), "most", duration.Duration(b.most)))
	}
	return nil
}

// Receiving is a [bridge.Receiving]. It moves the PIP's limits into the bounds that are configured.
func (p *Policy) Receiving(from agreement.Party, definition *pip.PIP) (limits pip.Limits, accepted, named bool) {
	c := p.counterparts[from]
	r, accepted := lookup(c.receive, definition.Code)
	_, named = c.receive[definition.Code]
	limits = definition.Limits
	limits.TimeToAck, limits.TimeToValidate = r.ack.clamp(limits.TimeToAck), r.validate.clamp(limits.TimeToValidate)
	if definition.TwoAction() {
		limits.TimeToPerform = r.perform.clamp(limits.TimeToPerform)
	}
	return limits, accepted, named
}

func (b bounds) clamp(limit time.Duration) time.Duration {
	limit = max(limit, b.least)
	return min(limit, cmp.Or(b.most, limit))
}

// Handling returns what applies to a received document.
func (p *Policy) Handling(doc *conversation.Received) Handling {
	c, _ := lookup(p.counterparts, doc.From)
	if doc.Direction == pip.Response {
		d, _ := lookup(c.send, doc.PIP)
		return d.Handling
	}
	if doc.PIP == protocol.FailurePIP {
		// The wildcard does not apply: a handler for business documents might book a notification of failure, or fail on it.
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
	d.request.Rules, d.request.Seal = d.Rules, c.seal
	// The wildcard covers PIPs with and without a response, and "answers" can mean only the first.
	_, named := c.send[code]
	if definition, err := p.Catalogue.Lookup(code); !named && err == nil && !definition.TwoAction() {
		d.request.Rules = slices.DeleteFunc(slices.Clone(d.Rules), func(set pip.RuleSet) bool { return set == pip.Answers })
	}
	return d.request, nil
}

// MayMix reports whether processes and objects may take part in sealed conversations with a party.
func (p *Policy) MayMix(with agreement.Party) bool {
	c, _ := lookup(p.counterparts, with)
	return c.mix
}

// SealsAny reports whether documents are sealed for any counterpart.
func (p *Policy) SealsAny() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.counterparts)), func(c counterpart) bool { return c.seal })
}

// OutboxFolders lists the PIPs that are configured for sending to each counterpart, which need a folder in outbox/.
func (p *Policy) OutboxFolders() map[agreement.Party][]pip.Code {
	folders := map[agreement.Party][]pip.Code{}
	for party, c := range p.counterparts {
		for code := range c.send {
			if party != wildcard && code != wildcard && p.carries(party, code) {
				folders[party] = append(folders[party], code)
			}
		}
	}
	return folders
}

// carries reports whether a PIP can reach a counterpart. Of a bridge's transports, only RNIF has two-action PIPs.
func (p *Policy) carries(to agreement.Party, code pip.Code) bool {
	if p.Bridge == nil {
		return true
	}
	c, bridged := p.Bridge.Counterparts[to]
	definition, err := p.Catalogue.Lookup(code)
	return !bridged || c.RNIF != nil || err != nil || !definition.TwoAction()
}
