package syntest

import (
	"context"
	"slices"
	"sync"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/pip"
)

// A Counterpart is a fake firm with a real manager. It accepts the responses to its own requests. It acknowledges a request
// and never answers it, unless Answer or Refuse has named the PIP before. For other behaviour, use [Hub.Manager].
type Counterpart struct {
	hub     *Hub
	manager *conversation.Manager

	mu      sync.Mutex
	answers map[pip.Code]answer
}

type answer struct {
	response []byte
	verdict  error
}

// Counterpart opens a fake firm.
func (h *Hub) Counterpart(party agreement.Party) *Counterpart {
	h.t.Helper()
	c := &Counterpart{hub: h, answers: map[pip.Code]answer{}}
	c.manager = h.Manager(conversation.Config{Party: party, Handle: c.handle})
	return c
}

func (c *Counterpart) handle(_ context.Context, doc *conversation.Received) ([]byte, error) {
	if doc.Direction == pip.Response {
		return nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	a, ok := c.answers[doc.PIP]
	if !ok {
		return nil, conversation.ErrLater
	}
	if !doc.NeedsResponse {
		return nil, a.verdict
	}
	return a.response, a.verdict
}

// Answer accepts the later requests of a PIP, and returns c. A single-action PIP has no response, and ignores it.
func (c *Counterpart) Answer(code pip.Code, response string) *Counterpart {
	return c.set(code, answer{response: []byte(response)})
}

// Refuse refuses the later requests of a PIP, and returns c.
func (c *Counterpart) Refuse(code pip.Code, reason string) *Counterpart {
	return c.set(code, answer{verdict: conversation.Refuse(reason)})
}

func (c *Counterpart) set(code pip.Code, a answer) *Counterpart {
	c.hub.t.Helper()
	p, err := pip.Builtin().Lookup(code)
	c.hub.check(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers[p.Code] = a
	return c
}

// Send starts a conversation, and returns once all parties are idle. It may not have ended then.
func (c *Counterpart) Send(to agreement.Party, code pip.Code, id, document string) {
	c.hub.t.Helper()
	_, err := c.manager.Start(c.hub.t.Context(), conversation.Request{ID: id, To: to, PIP: code, Document: []byte(document)})
	c.hub.check(err)
	c.hub.Skip(0)
}

// Conversation returns its side of a conversation, once all parties are idle. There must be exactly one with this PIP and id.
func (c *Counterpart) Conversation(code pip.Code, id string) *conversation.Conversation {
	c.hub.t.Helper()
	p, err := pip.Builtin().Lookup(code)
	c.hub.check(err)
	c.hub.Skip(0)
	found, err := c.manager.Find(id)
	c.hub.check(err)
	found = slices.DeleteFunc(found, func(other *conversation.Conversation) bool { return other.PIP != p.Code })
	if len(found) != 1 {
		c.hub.t.Fatalf("syntest: the counterpart has %d conversations with PIP %s and id %s, want one", len(found), code, id)
	}
	return found[0]
}
