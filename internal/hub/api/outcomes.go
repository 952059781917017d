package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/web"
)

// maxBody lets the body and its subject fit into one NATS message.
const maxBody = 1<<20 - 1024

// Outcome describes the body. It is read by [agreement.Outcome], exactly as on NATS.
type Outcome struct {
	ID          string   `json:"id" maxLength:"255" example:"PO-1"`
	Parties     []string `json:"parties" minItems:"2" nullable:"false" doc:"All parties, the sender included."`
	Outcome     string   `json:"outcome" enum:"success,failure"`
	Scope       string   `json:"scope,omitempty" doc:"Sets apart agreements with one id."`
	Rule        string   `json:"rule,omitempty" doc:"all (the default), any, majority, or an expression. Any but all needs a deadline."`
	Timeout     string   `json:"timeout,omitempty" example:"2h" doc:"How long the others have, as 90s or PT2H."`
	Deadline    string   `json:"deadline,omitempty" format:"date-time"`
	Digest      string   `json:"digest,omitempty" doc:"Stands for what is agreed on, and must be the same for all."`
	Reason      string   `json:"reason,omitempty"`
	Notify      []string `json:"notify,omitempty" doc:"Listeners, which get the result too."`
	Signature   string   `json:"signature,omitempty"`
	Traceparent string   `json:"traceparent,omitempty" doc:"W3C trace context, unless it is in the header."`
	Version     int      `json:"version,omitempty"`
}

type submission struct {
	web.Caller
	Wait    string `query:"wait" example:"30s" doc:"How long to wait for the result, up to 5m. It has no effect on the result."`
	Trace   string `header:"traceparent"`
	RawBody []byte
}

func (a api) outcomes() {
	op := route(a, huma.Operation{
		OperationID: "submit", Method: http.MethodPost, Path: "outcomes", MaxBodyBytes: maxBody,
		Summary: "Submit an outcome, and wait for the result",
		Responses: map[string]*huma.Response{
			"200": response[agreement.Result](a, "The result, which may be success or failure."),
			"202": response[agreement.Status](a, "Stored, and no result yet. Repeat the request to keep waiting."),
		},
	}, a.submit)
	op.RequestBody = &huma.RequestBody{Required: true, Content: web.Content[Outcome](a.API, web.ContentJSON)}
}

func (a api) submit(ctx context.Context, in *submission) (*reply, error) {
	recharge(ctx, len(in.RawBody))
	s, party, err := a.admit(in.Caller)
	if err != nil {
		return nil, err
	}
	wait, err := web.ParseWait(in.Wait)
	if err != nil {
		return nil, err
	}
	o, err := parseOutcome(ctx, s, party, in.RawBody)
	if err != nil {
		return nil, err
	}
	o.Traceparent = cmp.Or(o.Traceparent, strings.ToValidUTF8(text.Clip(in.Trace, 64), ""))
	lookup, err := s.Submit(ctx, party, o, wait)
	if err == nil && wait > 0 {
		err = a.readmit(in.Caller)
	}
	switch r := new(agreement.Refusal); {
	case err != nil:
		return nil, err
	case lookup.Lost:
		return nil, errors.New("the hub has lost the outcome in a restore")
	case lookup.Result != nil:
		return answer(http.StatusOK, lookup.Result), nil
	case lookup.Open != nil:
		return answer(http.StatusAccepted, lookup.Open), nil
	case lookup.Refusal != nil && json.Unmarshal(lookup.Refusal, r) == nil:
		return nil, r
	}
	// The outcome is stored, but no service has read it yet. So only an upper bound of the deadline is known.
	status := agreement.Status{Key: o.Terms().Key(), Terms: o.Terms(), State: agreement.StateOpen, Deadline: o.Deadline}
	if o.Deadline.IsZero() {
		status.Deadline = time.Now().Add(cmp.Or(o.Timeout, agreement.DefaultTimeout)).UTC()
	}
	body, err := json.Marshal(&status)
	return answer(http.StatusAccepted, body), err
}

// parseOutcome returns the outcome in a body. A body that is refused is kept in the log, with the reason.
func parseOutcome(ctx context.Context, s *service.Service, party agreement.Party, body []byte) (o agreement.Outcome, err error) {
	body = bytes.TrimSpace(text.TrimBOM(body))
	if bytes.HasPrefix(body, []byte("[")) {
		return o, web.NewProblem(http.StatusBadRequest, agreement.CodeMalformed,
			"a request takes one outcome, since it has one answer: send several requests at once")
	}
	if err = o.UnmarshalJSON(body); err == nil {
		o, err = o.Canonical(party)
	}
	if r, ok := errors.AsType[*agreement.Refusal](err); ok {
		if err := s.SubmitInvalid(ctx, party, bytes.Clone(body)); err != nil {
			r.Message += " (and it could not be kept: " + err.Error() + ")"
		}
	}
	return o, err
}
