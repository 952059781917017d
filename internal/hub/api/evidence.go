package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/exchange/protocol"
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
				return a.findEvidence(ctx, q, client)
			})
		})
}

func (a api) findEvidence(ctx context.Context, q *evidenceQuestion, client *agreement.Client) (*reply, error) {
	id, err := agreement.ParseID(q.ID)
	if err != nil {
		return nil, invalid(err)
	}
	s, party, err := a.admit(q.Caller)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, journalWait)
	defer cancel()
	// The hub learns of a conversation only with its first outcome. Until then, only the party's journal has it.
	own, err := s.Conversations(ctx, party, id)
	if err != nil {
		return nil, unavailable(err)
	}
	query := evidence.Query{ID: id, Selector: q.selector(), Key: q.Key}
	for _, c := range own {
		if c.End == "" {
			query.Open = append(query.Open, c.Ref)
		}
	}
	result, err := evidence.Find(ctx, client, query)
	if err != nil {
		return nil, noEvidence(err)
	}
	var hashes *evidence.Preimage
	if ref, ours := evidence.ConversationOf(result, party); ours {
		if preimage(own, ref) == nil || slices.Contains(query.Open, ref) { // its documents may have arrived since the first read
			own, err = s.Conversations(ctx, party, id)
		}
		if err != nil {
			return nil, unavailable(err)
		}
		hashes = preimage(own, ref)
	}
	body, err := evidence.Write(result, hashes)
	return answer(http.StatusOK, body), err
}

// preimage returns the document hashes of a conversation, or nil if it is not in the list.
func preimage(list []*protocol.Conversation, ref protocol.Ref) *evidence.Preimage {
	for _, c := range list {
		if c.Ref == ref && c.Initiates() {
			return &evidence.Preimage{Terms: c.Terms, Request: c.Out.Digest, Response: c.In.Digest}
		} else if c.Ref == ref {
			return &evidence.Preimage{Terms: c.Terms, Request: c.In.Digest, Response: c.Out.Digest}
		}
	}
	return nil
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
