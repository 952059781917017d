package api

import (
	"context"
	"iter"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire/payload"
)

// pageBytes is the size at which a page of results ends, even if it is below its limit.
const pageBytes = 1 << 20

const feedOperation = "feed"

// Item describes a result in a feed.
type Item struct {
	agreement.Result
	Position     uint64 `json:"position" doc:"Commit it with your own row, and you get each result exactly once."`
	AfterRestore bool   `json:"after_restore,omitzero" doc:"The hub was restored since your last position: results may repeat."`
}

// Feed describes a page of a feed.
type Feed struct {
	Results []Item `json:"results" nullable:"false"`
	After   uint64 `json:"after" doc:"The position to ask after next."`
	Epoch   uint64 `json:"epoch,omitzero" doc:"Absent until the hub is restored from a backup, and greater after each restore."`
}

type feedQuery struct {
	web.Caller
	After   uint64   `query:"after" doc:"The last position that you have. 0 is before the first."`
	Wait    string   `query:"wait" example:"30s" doc:"How long to wait if there is no result after it, up to 5m."`
	Limit   int      `query:"limit" default:"100" minimum:"1" maximum:"10000"`
	Parties []string `query:"parties" doc:"Only results of exactly these parties."`
	Rule    string   `query:"rule" doc:"Only results under this rule; * for every rule. By default a listener is shown rule all only."`
	Topic   string   `query:"topic" doc:"Read this topic's feed instead."`
	Final   bool     `query:"final" doc:"Only results to act on: of a conversation's two agreements, only the last."`
}

func (q *feedQuery) options() []agreement.WatchOption {
	var parties []agreement.Party
	for _, name := range q.Parties {
		parties = append(parties, agreement.Party(name))
	}
	options := []agreement.WatchOption{
		agreement.WithParties(parties...), agreement.WithRule(agreement.Rule(q.Rule)),
		agreement.FromTopic(agreement.Party(q.Topic)),
	}
	if q.Final {
		options = append(options, agreement.FinalOnly())
	}
	return options
}

func (a api) results() {
	route(a, huma.Operation{
		OperationID: feedOperation, Method: http.MethodGet, Path: "results", Summary: "Read results in order, from a position on",
		Responses: map[string]*huma.Response{"200": response[Feed](a, "The next results. There are none if the wait ran out.")},
	}, func(ctx context.Context, q *feedQuery) (*reply, error) {
		s, err := a.service()
		if err != nil {
			return nil, err
		}
		return a.withClient(q.Caller, func(client *agreement.Client) (*reply, error) { return q.answer(ctx, s, client) })
	})
}

type page struct {
	Results []jsontext.Value `json:"results"`
	After   uint64           `json:"after"`
	Epoch   uint64           `json:"epoch,omitzero"`
}

func (p *page) fill(items iter.Seq2[agreement.FeedItem, error], limit int) error {
	size := 0
	for item, err := range items {
		if err != nil {
			return err
		}
		p.After = uint64(item.Position)
		p.Results = append(p.Results, payload.FeedItem(item.Result.Bytes(), p.After, item.AfterRestore))
		size += len(item.Result.Bytes())
		if len(p.Results) == limit || size > pageBytes {
			break
		}
	}
	return nil
}

func (q *feedQuery) answer(ctx context.Context, s *service.Service, client *agreement.Client) (*reply, error) {
	wait, err := web.ParseWait(q.Wait)
	if err != nil {
		return nil, err
	}
	p, after := page{After: q.After}, agreement.Position(q.After)
	err = p.fill(client.Results(ctx, after, q.options()...), q.Limit)
	if err == nil && p.Results == nil && wait > 0 {
		recharge(ctx, 0)
		waiting, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		err = p.fill(client.Watch(waiting, after, q.options()...), 1)
		if waiting.Err() != nil {
			err = nil
		}
	}
	if err != nil {
		return nil, queryError(err)
	}
	if p.Epoch, err = s.EpochID(); err != nil {
		return nil, err
	}
	body, err := json.Marshal(&p, jsontext.PreserveRawStrings(true))
	recharge(ctx, len(body))
	return answer(http.StatusOK, body), err
}
