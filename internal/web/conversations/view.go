package conversations

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/pip"
)

// A Conversation is one party's view of a conversation. Its fields have the names that "partner status --json" prints.
type Conversation struct {
	ID        string          `json:"id"`
	PIP       pip.Code        `json:"pip"`
	Initiator agreement.Party `json:"initiator"`
	Responder agreement.Party `json:"responder"`
	With      agreement.Party `json:"with" doc:"The other party."`

	State  agreement.State   `json:"state" enum:"open,success,failure"`
	Result agreement.Verdict `json:"result,omitempty" enum:"success,failure" doc:"The state, once it has ended."`
	Agreed bool              `json:"agreed" doc:"Both parties have agreed on its documents. Book nothing before that."`
	Reason string            `json:"reason,omitempty" doc:"Why it has failed."`
	Sync   conversation.Mode `json:"sync" enum:"full,communication,none"`
	Sealed bool              `json:"sealed,omitempty" doc:"The hub cannot read its documents."`

	Kind        pip.Kind `json:"kind,omitempty" example:"invoice"`
	Number      string   `json:"number,omitempty" doc:"The request's own number."`
	Date        string   `json:"date,omitempty"`
	RefersTo    string   `json:"refers_to,omitempty" doc:"The number of its order."`
	Total       string   `json:"total,omitempty"`
	Currency    string   `json:"currency,omitempty"`
	DuplicateOf string   `json:"duplicate_of,omitempty"`
	FirstID     string   `json:"first_id" doc:"The id of its first attempt."`
	Attempt     int      `json:"attempt"`
	RetriedAs   string   `json:"retried_as,omitempty"`

	Began         time.Time `json:"began"`
	Awaiting      string    `json:"awaiting,omitempty" doc:"What it waits for, for people."`
	Until         time.Time `json:"until,omitzero" required:"false" doc:"The deadline for that."`
	AwaitsAnswer  bool      `json:"awaits_answer" doc:"This party must post to answers or to rejections."`
	NeedsResponse bool      `json:"needs_response" doc:"An answer needs a response as its body."`
	Rejection     string    `json:"rejection,omitempty" doc:"Why this party's document was rejected. Post a corrected one."`
	InDoubt       bool      `json:"in_doubt,omitempty" doc:"This party has said success, and must wait for the result."`

	Inferred   string `json:"inferred,omitempty" doc:"The receipt from which a bridge has inferred the other party's outcome."`
	Unanswered bool   `json:"unanswered,omitempty" doc:"It has failed for want of a receipt, and may have arrived."`
	Conflict   string `json:"conflict,omitempty" doc:"How the result contradicts one from before a restore."`
	Reported   string `json:"reported_with_0a1,omitempty"`

	Request  *conversation.DocumentInfo `json:"request,omitempty"`
	Response *conversation.DocumentInfo `json:"response,omitempty"`
	Position conversation.Position      `json:"position,omitempty" doc:"In a list: its place among those that have ended."`
}

// agreed is false in mode none, which has no result.
func agreed(c *conversation.Conversation) bool {
	return c.Succeeded() && c.Sync != conversation.None && !c.OtherBytes && c.Conflict == "" && c.Reported == ""
}

func view(k *web.Clerk, c *conversation.Conversation) Conversation {
	v := Conversation{
		ID: c.ID, PIP: c.PIP, Initiator: c.Initiator, Responder: c.Responder, With: c.With,
		State: c.State, Agreed: agreed(c), Reason: c.Reason, Sync: c.Sync, Sealed: c.Sealed,
		Kind: c.Kind, Number: c.Number, Date: c.Date, RefersTo: c.RefersTo, Total: c.Total, Currency: c.Currency,
		DuplicateOf: c.DuplicateOf, FirstID: c.FirstID, Attempt: c.Attempt, RetriedAs: c.RetriedAs,
		Began: c.Began, Awaiting: c.Awaiting, Until: c.Until, AwaitsAnswer: k.Answers(c), NeedsResponse: c.NeedsResponse(),
		Rejection: c.Rejection, InDoubt: c.InDoubt,
		Inferred: c.Inferred, Unanswered: c.Unanswered, Conflict: c.Conflict, Reported: c.Reported,
	}
	if c.State != agreement.StateOpen {
		v.Result = agreement.Verdict(c.State)
	}
	if c.Request.Digest != "" {
		v.Request = &c.Request
	}
	if c.Response.Digest != "" {
		v.Response = &c.Response
	}
	return v
}

// A Selection chooses among conversations.
type Selection struct {
	Call
	With string `query:"with" doc:"Only those with this party."`
	PIP  string `query:"pip" doc:"Only those of this PIP."`
	From string `query:"from" doc:"Only those that this party began."`
}

// check refuses a filter that could match nothing.
func (s *Selection) check() error {
	_, withErr := agreement.ParseParty(cmp.Or(s.With, "none"))
	_, fromErr := agreement.ParseParty(cmp.Or(s.From, "none"))
	_, pipErr := pip.ParseCode(cmp.Or(s.PIP, "3A4"))
	if err := cmp.Or(withErr, fromErr, pipErr); err != nil {
		return web.Invalid(err)
	}
	return nil
}

func (s *Selection) selects(c *conversation.Conversation) bool {
	return protocol.Selector{With: s.With, PIP: s.PIP, From: s.From}.Selects(protocol.Ref(c.Ref))
}

// A Named is a request about one conversation. The id goes in the query, since proxies rewrite a path with "/" or "..".
type Named struct {
	Selection
	ID string `query:"id" required:"true" doc:"The conversation's id, or its document's number if only one has that."`
}

// find never lets a conversation's state choose, or a repeated request could reach another one.
func (n *Named) find(ctx context.Context) (*conversation.Conversation, error) {
	id, err := agreement.ParseID(n.ID)
	if err != nil {
		return nil, web.Invalid(err)
	}
	if err := n.within(ctx, 0, n.clerk.Manager.CatchUp); err != nil {
		return nil, err
	}
	found, err := n.clerk.Manager.Search(id)
	found = slices.DeleteFunc(found,
		func(c *conversation.Conversation) bool { return !n.selects(c) || c.ID != id && c.Number != id })
	if slices.ContainsFunc(found, func(c *conversation.Conversation) bool { return c.ID == id }) {
		found = slices.DeleteFunc(found, func(c *conversation.Conversation) bool { return c.ID != id })
	}
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fmt.Errorf("%w: %s", conversation.ErrUnknown, id)
	case len(found) == 1:
		return found[0], nil
	}
	var names []string
	for _, c := range found {
		names = append(names, c.String())
	}
	return nil, web.NewProblem(http.StatusConflict, "ambiguous",
		"choose one by its id, and by with, pip and from: "+text.Clip(strings.Join(names, "; "), 1000))
}

// Waiting is for a request that can wait for its conversation's end.
type Waiting struct {
	Wait string `query:"wait" example:"30s" doc:"How long to wait for the end or for this party's turn, up to 5m."`
}

type reply struct {
	Status int
	Body   Conversation
}

// act calls change, and answers with the conversation that it names, once that has ended or awaits this party.
func (c *Call) act(ctx context.Context, w Waiting, change func() (conversation.Ref, error)) (*reply, error) {
	wait, err := web.ParseWait(w.Wait)
	if err != nil {
		return nil, err
	}
	ref, err := change()
	if err != nil {
		return nil, err
	}
	var now *conversation.Conversation
	waitErr := c.await(ctx, wait, func() bool {
		now, err = c.clerk.Manager.Get(ref)
		return err != nil || now.State != agreement.StateOpen || c.clerk.Answers(now) || now.Rejection != ""
	})
	if err := cmp.Or(waitErr, err); err != nil {
		return nil, err
	} else if now.State == agreement.StateOpen {
		return &reply{http.StatusAccepted, view(c.clerk, now)}, nil
	}
	return &reply{http.StatusOK, view(c.clerk, now)}, nil
}
