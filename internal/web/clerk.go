package web

import (
	"context"
	"errors"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/confirm"
	"github.com/synservice/synservice/pip"
)

// A Clerk acts for one party, on a request to the API or from a page.
type Clerk struct {
	Party     agreement.Party
	Manager   *conversation.Manager
	Catalogue *pip.Catalogue
	// Epoch is the hub's. The positions of ended conversations count on from it, so that a restore uses none twice.
	Epoch uint64
	// Request, unless nil, returns the settings with which a PIP is sent to a party.
	Request func(agreement.Party, pip.Code) (conversation.Request, error)
	// Answered, unless nil, is called when a received document has been answered here.
	Answered func(*conversation.Conversation) error
	// Automatic, unless nil, reports whether a process answers a conversation, so that nobody else should.
	Automatic func(conversation.Ref) bool
}

// Answers reports whether a conversation awaits an answer that is the clerk's to give.
func (k *Clerk) Answers(c *conversation.Conversation) bool { return c.AwaitsAnswer && !k.automatic(c) }

func (k *Clerk) automatic(c *conversation.Conversation) bool {
	return k.Automatic != nil && k.Automatic(c.Ref)
}

// NewRequest returns a request with the party's settings. It does not wait at a limit, since its caller would.
func (k *Clerk) NewRequest(to agreement.Party, code pip.Code) (r conversation.Request, err error) {
	if k.Request != nil {
		if r, err = k.Request(to, code); err != nil {
			return r, Invalid(err)
		}
	}
	r.To, r.PIP, r.FailAtLimit = to, code, true
	return r, nil
}

// Again returns the request that corrects a conversation's own or, with retry, starts the attempt after it. Without a
// document it has the same bytes.
func (k *Clerk) Again(
	ctx context.Context, c *conversation.Conversation, document []byte, retry bool,
) (conversation.Request, error) {
	if c.With != c.Responder {
		return conversation.Request{}, Invalid(errors.New("only the sender of a document can try it again"))
	}
	r, err := k.NewRequest(c.With, c.PIP)
	if err == nil && document == nil {
		document, err = c.Document(ctx, pip.Request)
	}
	r.ID, r.Document, r.Sync = c.ID, document, c.Sync
	if retry {
		r.Retry, r.Attempt = true, c.Attempt+1
	}
	return r, err
}

// Confirmation returns the response that accepts a conversation's order as it is.
func (k *Clerk) Confirmation(ctx context.Context, c *conversation.Conversation) ([]byte, error) {
	if !c.NeedsResponse() {
		return nil, Invalid(confirm.ErrUnknownForm)
	}
	definition, err := k.Catalogue.Lookup(c.PIP)
	if err != nil {
		return nil, Invalid(err)
	}
	order, err := c.Document(ctx, pip.Request)
	if err != nil {
		return nil, err
	}
	response, err := confirm.Order(ctx, definition, order, c.FirstID, c.Began)
	if errors.Is(err, confirm.ErrUnknownForm) {
		err = Invalid(err)
	}
	return response, err
}

// Accept accepts the received document with a digest. The response is nil unless one is due.
func (k *Clerk) Accept(ctx context.Context, c *conversation.Conversation, digest string, response []byte) error {
	return k.answer(c, digest, func() error { return k.Manager.Respond(ctx, c.Ref, digest, response) })
}

// Reject rejects the received document with a digest.
func (k *Clerk) Reject(ctx context.Context, c *conversation.Conversation, digest, reason string) error {
	return k.answer(c, digest, func() error { return k.Manager.Reject(ctx, c.Ref, digest, reason) })
}

func (k *Clerk) answer(c *conversation.Conversation, digest string, decide func() error) error {
	if c.AwaitsAnswer && k.automatic(c) {
		return &agreement.Refusal{Code: agreement.CodeConflict, ID: c.ID, Message: "a process answers " + c.ID}
	}
	if err := decide(); err != nil || k.Answered == nil || digest != c.Received().Digest {
		return err
	}
	return k.Answered(c)
}
