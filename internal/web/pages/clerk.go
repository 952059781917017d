package pages

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/confirm"
	"github.com/synservice/synservice/internal/web"
)

// choices are what a person can do with a conversation now.
type choices struct{ Accept, Respond, Confirm, Correct, Retry, Withdraw bool }

// Any reports whether the page needs its form.
func (c choices) Any() bool { return c != choices{} }

func choicesOf(k *web.Clerk, c *conversation.Conversation) choices {
	if k == nil {
		return choices{}
	}
	answers, responds := k.Answers(c), c.NeedsResponse()
	return choices{
		Accept: answers && !responds, Respond: answers && responds, Correct: c.Rejection != "", Retry: c.Retryable(),
		Confirm:  answers && responds && confirm.Possible(c.Header),
		Withdraw: c.Withdrawable() && (!answers || responds), // rejecting a last action does the same
	}
}

// act does what the form on a conversation's page asks for. The form names the document that the person has seen.
func (p Party[I]) act(ctx context.Context, r *http.Request) (string, error) {
	c, err := p.conversation(r)
	if err != nil {
		return "", err
	}
	k, seen, reason := p.Clerk, r.PostFormValue("seen"), strings.TrimSpace(r.PostFormValue("reason"))
	file, err := upload(r)
	if err != nil {
		return "", err
	}
	switch do := r.PostFormValue("do"); {
	case do == "withdraw":
		return address(c.Ref), k.Manager.Withdraw(ctx, c.Ref, reason)
	case do == "reject" && reason == "":
		return "", badInput("Give a reason. The other party is shown it.")
	case (do == "respond" || do == "correct") && file == nil:
		return "", badInput("Choose the file to send.")
	case do == "retry" || do == "correct" && c.With == c.Responder:
		request, err := k.Again(ctx, c, file, do == "retry")
		request.Anyway = r.PostFormValue("anyway") != ""
		return p.start(ctx, request, err)
	case do == "reject":
		return address(c.Ref), k.Reject(ctx, c, seen, reason)
	case do == "accept":
		return address(c.Ref), k.Accept(ctx, c, seen, nil)
	case do == "confirm":
		if file, err = k.Confirmation(ctx, c); err != nil {
			return "", err
		}
	case do != "respond" && do != "correct":
		return "", badInput("Choose what to do.")
	}
	return address(c.Ref), k.Accept(ctx, c, seen, file)
}

// start sends a request, unless there was an error in making it.
func (p Party[I]) start(ctx context.Context, request conversation.Request, err error) (string, error) {
	if err != nil {
		return "", err
	}
	ref, err := p.Clerk.Manager.Start(ctx, request)
	return address(ref), err
}

// upload returns the form's file, or nil if none was chosen.
func upload(r *http.Request) ([]byte, error) {
	file, _, err := r.FormFile("file")
	if errors.Is(err, http.ErrMissingFile) || errors.Is(err, http.ErrNotMultipart) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(file)
}
