package pages

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/pip"
)

// A Clerk is what a party's pages need in order to act.
type Clerk struct {
	Manager *conversation.Manager
	// Request returns the settings with which a PIP is sent to a party.
	Request func(agreement.Party, pip.Code) (conversation.Request, error)
	// Answered, unless nil, is called when a person has answered a received document.
	Answered func(*conversation.Conversation) error
	// Automatic, unless nil, reports whether a program answers a conversation, so that no person should.
	Automatic func(conversation.Ref) bool
}

// choices are what a person can do with a conversation now.
type choices struct{ Accept, Respond, Correct, Retry, Withdraw bool }

// Any reports whether the page needs its form.
func (c choices) Any() bool { return c != choices{} }

func (k *Clerk) choices(c *conversation.Conversation) choices {
	if k == nil {
		return choices{}
	}
	answers := c.AwaitsAnswer && (k.Automatic == nil || !k.Automatic(c.Ref))
	responds := c.With == c.Initiator && c.Limits.TimeToPerform != 0
	return choices{
		Accept: answers && !responds, Respond: answers && responds, Correct: c.Rejection != "", Retry: c.Retryable(),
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
		return k.send(ctx, c, file, do == "retry", r.PostFormValue("anyway") != "")
	case do == "reject":
		err = k.Manager.Reject(ctx, c.Ref, seen, reason)
	case do == "accept":
		err = k.Manager.Respond(ctx, c.Ref, seen, nil)
	case do == "respond" || do == "correct":
		err = k.Manager.Respond(ctx, c.Ref, seen, file)
	default:
		return "", badInput("Choose what to do.")
	}
	if err == nil && k.Answered != nil && seen == c.Received().Digest {
		err = k.Answered(c)
	}
	return address(c.Ref), err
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

// send corrects a request, or starts the attempt after this one. Without a file, that has the same bytes.
func (k *Clerk) send(ctx context.Context, c *conversation.Conversation, file []byte, retry, anyway bool) (string, error) {
	if c.With != c.Responder {
		return "", badInput("Only the sender of a document can try it again.")
	}
	request, err := k.Request(c.With, c.PIP)
	if err != nil {
		return "", badInput(err.Error())
	}
	if file == nil {
		if file, err = c.Document(ctx, pip.Request); err != nil {
			return "", err
		}
	}
	request.ID, request.To, request.PIP, request.Document, request.Sync = c.ID, c.With, c.PIP, file, c.Sync
	request.FailAtLimit, request.Anyway = true, anyway
	if retry {
		request.Retry, request.Attempt = true, c.Attempt+1
	}
	ref, err := k.Manager.Start(ctx, request)
	return address(ref), err
}
