package conversations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/web"
)

func (a *api) answering() {
	acts(route(a, "answer", "POST answers", "Accept a received document", (*accepting).accept),
		"The response, if one is due, and otherwise nothing.", false)
	acts(route(a, "reject", "POST rejections", "Reject a received document", (*Answering).reject),
		"The reason, as text, which the other party is shown.", true)
}

// An Answering is a request that decides on a received document.
type Answering struct {
	Named
	Waiting
	Digest string `query:"sha256" doc:"That of the document which you have read, in case a correction has replaced it."`
}

// received returns the conversation, and the digest of the document that is meant.
func (a *Answering) received(ctx context.Context) (*conversation.Conversation, string, error) {
	c, err := a.find(ctx)
	if err != nil {
		return nil, "", err
	} else if c.Received().Digest == "" {
		return nil, "", web.NewProblem(http.StatusConflict, agreement.CodeConflict, "nothing has been received in "+c.String())
	}
	return c, cmp.Or(strings.ToLower(a.Digest), c.Received().Digest), nil
}

type accepting struct {
	Answering
	Confirm bool `query:"confirm" doc:"In place of a body: respond with a confirmation of the order as it is."`
}

func (a *accepting) accept(ctx context.Context) (*reply, error) {
	c, digest, err := a.received(ctx)
	if err != nil {
		return nil, err
	}
	return a.act(ctx, a.Waiting, func() (conversation.Ref, error) {
		return c.Ref, a.withBody(ctx, c.Received().Size, func(ctx context.Context, response []byte) (err error) {
			if a.Confirm && response != nil {
				return web.Invalid(errors.New("give confirm or a body, and not both"))
			} else if a.Confirm {
				response, err = a.clerk.Confirmation(ctx, c)
			}
			if err != nil {
				return err
			}
			return a.clerk.Accept(ctx, c, digest, response)
		})
	})
}

func (a *Answering) reject(ctx context.Context) (*reply, error) {
	c, digest, err := a.received(ctx)
	if err != nil {
		return nil, err
	}
	return a.act(ctx, a.Waiting, func() (conversation.Ref, error) {
		return c.Ref, a.withReason(ctx, func(ctx context.Context, reason string) error {
			if reason == "" {
				return web.Invalid(errors.New("the body must be the reason, which the other party is shown"))
			} else if a.Digest == "" && mayRepeat(c, reason) {
				return web.NewProblem(http.StatusConflict, agreement.CodeConflict, "a document was rejected for this reason, "+
					"and has been corrected since: to reject the correction too, name it with sha256")
			}
			return a.clerk.Reject(ctx, c, digest, reason)
		})
	})
}

// mayRepeat reports whether a rejection may be the repeat of one that a correction has followed.
func mayRepeat(c *conversation.Conversation, reason string) bool {
	stored := protocol.Command{Reason: reason}.Clipped().Reason
	same := func(e conversation.Event) bool { return e.Type == conversation.EventDecision && e.Reason == stored }
	// The latest decision is about the present document, unless that still awaits one.
	for _, e := range slices.Backward(c.Timeline) {
		if same(e) && !c.AwaitsAnswer {
			return false
		} else if e.Type == conversation.EventDecision {
			break
		}
	}
	return slices.ContainsFunc(c.Timeline, same)
}

func (c *Call) withReason(ctx context.Context, use func(context.Context, string) error) error {
	return c.withBody(ctx, 0, func(ctx context.Context, body []byte) error {
		reason, err := text.Decode(body)
		if err != nil {
			return web.Invalid(fmt.Errorf("the reason: %w", err))
		}
		return use(ctx, strings.TrimSpace(reason))
	})
}
