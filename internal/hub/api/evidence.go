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
	"github.com/synservice/synservice/internal/web"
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

type evidenceQuery struct {
	Lookup
	ID  string `query:"id" required:"true"`
	Key string `query:"key" doc:"The start of the agreement's key, if several have the id."`
}

func (a api) evidence() {
	route(a, huma.Operation{
		OperationID: "evidence", Method: http.MethodGet, Path: "evidence", Summary: "Get the file that proves a result offline",
		Responses: map[string]*huma.Response{"200": response[Evidence](a, "Keep it byte for byte.")},
	}, func(ctx context.Context, q *evidenceQuery) (*reply, error) {
		return a.withClient(q.Caller, func(client *agreement.Client) (*reply, error) { return a.findEvidence(ctx, q, client) })
	})
}

func (a api) findEvidence(ctx context.Context, q *evidenceQuery, client *agreement.Client) (*reply, error) {
	id, err := agreement.ParseID(q.ID)
	if err != nil {
		return nil, web.Invalid(err)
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
		return nil, err
	}
	query := evidence.Query{ID: id, Selector: q.selector(), Key: q.Key}
	for _, c := range own {
		if c.End == "" {
			query.Open = append(query.Open, c.Ref)
		}
	}
	result, err := evidence.Find(ctx, client, query)
	if errors.Is(err, evidence.ErrPending) {
		return nil, web.NewProblem(http.StatusConflict, "pending", "the agreement has no result yet")
	} else if err != nil {
		return nil, queryError(err)
	}
	ref, ours := evidence.ConversationOf(result, party)
	ended := slices.ContainsFunc(own, func(c *protocol.Conversation) bool { return c.Ref == ref && c.End != "" })
	if ours && !ended { // its documents may have arrived since the first read
		if own, err = s.Conversations(ctx, party, id); err != nil {
			return nil, err
		}
	}
	body, err := evidence.Write(result, preimage(own, ref)) // it leaves out hashes that do not match the result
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
