package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/evidence"
)

// journalWait bounds the reading of a party's journal.
const journalWait = 30 * time.Second

// Evidence describes the file that "partner verify" checks.
type Evidence struct {
	Evidence     int              `json:"evidence"`
	Conversation *Hashes          `json:"conversation,omitempty" doc:"Present for a party of a conversation that has succeeded."`
	Result       agreement.Result `json:"result"`
}

// Hashes describes the documents that a conversation's digest stands for.
type Hashes struct {
	Request  string `json:"request_sha256"`
	Response string `json:"response_sha256,omitempty"`
}

type evidenceQuestion struct {
	Lookup
	Key string `query:"key" doc:"The start of the agreement's key, if several have the id."`
}

func (a api) evidence() {
	route(a, huma.Operation{OperationID: "evidence", Method: http.MethodGet, Path: "evidence", Summary: "Get the file that proves a result offline"},
		map[int]*huma.Response{http.StatusOK: response[Evidence](a, "Keep it byte for byte.")},
		func(ctx context.Context, q *evidenceQuestion) (*reply, error) {
			return a.withClient(q.Caller, func(client *agreement.Client) (*reply, error) {
				if _, err := agreement.ParseID(q.ID); err != nil {
					return nil, invalid(err)
				}
				result, err := evidence.Find(ctx, client, evidence.Query{ID: q.ID, Selector: q.selector(), Key: q.Key})
				if err != nil {
					return nil, noEvidence(err)
				}
				preimage, err := a.preimage(ctx, q.Caller, result)
				if err != nil {
					return nil, err
				}
				body, err := evidence.Write(result, preimage)
				return answer(http.StatusOK, body), err
			})
		})
}

// preimage returns the document hashes behind a result, which only a party's own journal has, or nil.
func (a api) preimage(ctx context.Context, caller Caller, result agreement.Result) (*evidence.Preimage, error) {
	s, party, err := a.admit(caller)
	ref, ours := evidence.ConversationOf(result, party)
	if err != nil || !ours {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, journalWait)
	defer cancel()
	c, err := s.Conversation(ctx, party, ref)
	if err != nil {
		return nil, unavailable(err)
	} else if c == nil {
		return nil, nil
	}
	if c.Initiates() {
		return &evidence.Preimage{Terms: c.Terms, Request: c.Out.Digest, Response: c.In.Digest}, nil
	}
	return &evidence.Preimage{Terms: c.Terms, Request: c.In.Digest, Response: c.Out.Digest}, nil
}

func noEvidence(err error) error {
	switch {
	case errors.Is(err, evidence.ErrPending):
		return problem(http.StatusConflict, "pending", "the agreement has no result yet")
	case errors.Is(err, evidence.ErrUnknown):
		return problem(http.StatusNotFound, "unknown", err.Error())
	case errors.Is(err, evidence.ErrAmbiguous):
		return problem(http.StatusConflict, "ambiguous", err.Error()+": choose one by with, pip and from, or by key")
	case errors.Is(err, evidence.ErrUnsigned):
		return problem(http.StatusConflict, "unsigned", err.Error()+": the hub had no credentials then")
	}
	return unanswered(err)
}
