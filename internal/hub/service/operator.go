package service

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// pageBytes ends an answer, unless its first item is larger.
const pageBytes = 256 << 10

// A pager fills a page until it is full or something fails.
type pager struct {
	payload.Page
	asker agreement.Party
	held  bool
	last  string
	bytes int
	err   error
}

// add appends an item, whose token is the After that leads past it. It reports whether to go on.
func (p *pager) add(item []byte, token string) bool {
	p.bytes += len(item)
	if p.err != nil || p.bytes > pageBytes && len(p.Items) > 0 {
		p.Next = p.last
		return false
	}
	p.Items, p.last = append(p.Items, item), token
	return true
}

func (p *pager) addAgreement(c machine.Change, token string) bool {
	var status agreement.Status
	status, p.err = decide.Status(c)
	if p.err != nil || !visible(status, p.asker) {
		return p.err == nil
	}
	status.Held = p.held && status.State == agreement.StateOpen
	var item []byte
	item, p.err = json.Marshal(&status)
	return p.add(item, token)
}

// list pages through open agreements by id, and then through decided ones in the order of their results.
// One that is decided meanwhile may show twice, and none is left out.
func (s *Service) list(ctx context.Context, _ agreement.Party, request payload.ListRequest) (payload.Page, error) {
	feed, known := map[agreement.State]string{
		"": decide.FeedDecided, agreement.StateOpen: "", agreement.StateSuccess: decide.FeedSuccess, agreement.StateFailure: decide.FeedFailure,
	}[agreement.State(request.State)]
	if !known {
		return payload.Page{}, rpc.Finalf("unknown state %.40q: use open, success or failure", request.State)
	}
	if request.After == "" {
		_ = s.freshen(ctx)
	}
	state := s.runner.State()
	p := pager{held: state.Head().Held}
	position, err := strconv.ParseUint(request.After, 10, 64)
	inOpen := err != nil
	if inOpen {
		position = 0 // an id of many digits parses as the largest number
	}
	if inOpen && (feed == "" || feed == decide.FeedDecided) {
		var after machine.Key
		after.Group, after.Name, _ = strings.Cut(request.After, "\n")
		for c := range state.Snapshot(after) {
			if c.Key != after && decide.IsAgreement(c.Key) && !p.addAgreement(c, c.Key.Group+"\n"+c.Key.Name) {
				return p.Page, p.err
			}
		}
	}
	if err := state.Feed(feed, position, func(position uint64, c machine.Change) bool {
		return p.addAgreement(c, fmt.Sprint(position))
	}); err != nil {
		return payload.Page{}, err
	}
	return p.Page, p.err
}

func (s *Service) refused(ctx context.Context, _ agreement.Party, request payload.ListRequest) (payload.Page, error) {
	_ = s.freshen(ctx)
	after, _ := strconv.ParseUint(request.After, 10, 64)
	var p pager
	err := s.runner.State().Feed(deadletter.Feed, after, func(position uint64, c machine.Change) bool {
		return p.add(c.Entry.Value, fmt.Sprint(position))
	})
	return p.Page, err
}

func (s *Service) input(ctx context.Context, _ agreement.Party, request payload.InputRequest) (payload.Part, error) {
	data, err := s.runner.Input(ctx, request.At)
	if err != nil {
		return payload.Part{}, rpc.Finalf("no input at %v: %v", request.At, err)
	}
	data = data[min(max(request.Offset, 0), len(data)):]
	return payload.Part{Data: data[:min(len(data), pageBytes)], More: len(data) > pageBytes}, nil
}
