package conversations

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/pip"
)

func (a *api) sending() {
	acts(route(a, "send", "POST conversations", "Send a document, and wait for the result", (*sending).send),
		"The document, byte for byte.", true)
	acts(route(a, "retry", "POST retries", "Start the attempt that follows a failed one", (*retrying).retry),
		"A corrected document. Without one, the same bytes go again.", false)
	acts(route(a, "withdraw", "POST withdrawals", "Make a conversation fail, unless this party has said success",
		(*withdrawing).withdraw), "The reason, as text, which the other party is shown.", false)
}

type sending struct {
	Call
	Waiting
	To              string   `query:"to" required:"true"`
	PIP             string   `query:"pip" required:"true" example:"3A4"`
	ID              string   `query:"id" doc:"By default the document's own number."`
	Sync            string   `query:"sync" doc:"full (the default), communication or none."`
	Notify          []string `query:"notify" doc:"Listeners, which get the result too."`
	Rules           []string `query:"rules" doc:"Rule sets, such as amounts, that the document and its response must pass."`
	Duplicates      string   `query:"duplicates" doc:"allow, flag or refuse."`
	TimeToAck       string   `query:"time_to_ack" example:"2h"`
	TimeToPerform   string   `query:"time_to_perform" example:"24h"`
	TimeToValidate  string   `query:"time_to_validate" example:"24h"`
	Seal            bool     `query:"seal" doc:"Encrypt it for the two parties only. A hosted party cannot."`
	AwaitCorrection bool     `query:"await_correction" doc:"Wait for a new body if an order is rejected. Invoices take a retry."`
}

func (s *sending) request() (conversation.Request, error) {
	to, toErr := agreement.ParseParty(s.To)
	code, codeErr := pip.ParseCode(s.PIP)
	rules, rulesErr := pip.ParseRuleSets(s.Rules...)
	if err := cmp.Or(toErr, codeErr, rulesErr); err != nil {
		return conversation.Request{}, web.Invalid(err)
	}
	r, err := s.clerk.NewRequest(to, code)
	limit := func(name, value string, configured time.Duration) time.Duration {
		d, limitErr := web.ParseDuration(name, value)
		err = cmp.Or(err, limitErr)
		return cmp.Or(d, configured)
	}
	r.TimeToAck = limit("time_to_ack", s.TimeToAck, r.TimeToAck)
	r.TimeToPerform = limit("time_to_perform", s.TimeToPerform, r.TimeToPerform)
	r.TimeToValidate = limit("time_to_validate", s.TimeToValidate, r.TimeToValidate)
	r.ID, r.Rules, r.AwaitCorrection = s.ID, slices.Concat(r.Rules, rules), r.AwaitCorrection || s.AwaitCorrection
	r.Sync, r.Duplicates = cmp.Or(conversation.Mode(s.Sync), r.Sync), cmp.Or(conversation.Duplicates(s.Duplicates), r.Duplicates)
	r.Seal = r.Seal || s.Seal
	for _, name := range s.Notify {
		r.Notify = append(slices.Clip(r.Notify), agreement.Party(name))
	}
	return r, err
}

func (s *sending) send(ctx context.Context) (*reply, error) {
	r, err := s.request()
	if err != nil {
		return nil, err
	}
	return s.act(ctx, s.Waiting, func() (ref conversation.Ref, _ error) {
		err := s.withBody(ctx, 0, func(ctx context.Context, body []byte) (err error) {
			r := r // so that the wait holds no document
			r.Document = body
			ref, err = s.clerk.Manager.Start(ctx, r)
			return err
		})
		return ref, err
	})
}

type retrying struct {
	Named
	Waiting
	Anyway bool `query:"anyway" doc:"Send it although a firm behind a bridge may have it already."`
}

func (r *retrying) retry(ctx context.Context) (*reply, error) {
	r.From = cmp.Or(r.From, string(r.clerk.Party))
	failed, err := r.find(ctx)
	if err != nil {
		return nil, err
	}
	return r.act(ctx, r.Waiting, func() (ref conversation.Ref, _ error) {
		err := r.withBody(ctx, failed.Request.Size, func(ctx context.Context, body []byte) error {
			request, err := r.clerk.Again(ctx, failed, body, true)
			request.Anyway = r.Anyway
			if err == nil {
				ref, err = r.clerk.Manager.Start(ctx, request)
			}
			return err
		})
		return ref, err
	})
}

type withdrawing struct {
	Named
	Waiting
}

func (w *withdrawing) withdraw(ctx context.Context) (*reply, error) {
	c, err := w.find(ctx)
	if err != nil {
		return nil, err
	}
	return w.act(ctx, w.Waiting, func() (conversation.Ref, error) {
		return c.Ref, w.withReason(ctx, func(ctx context.Context, reason string) error {
			return w.clerk.Manager.Withdraw(ctx, c.Ref, reason)
		})
	})
}
