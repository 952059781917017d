package service

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/bookmark"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// lookup returns the status of outcomes that the asker has submitted: of the first few, if they do not all fit a page.
func (s *Service) lookup(
	ctx context.Context, asker agreement.Party, outcomes []payload.Submitted,
) ([]payload.LookupResult, error) {
	unread := func(o payload.Submitted) bool { return o.At.Sequence >= s.runner.State().Head().Cursor.Sequence }
	// After a restore the log may end before an outcome that was once stored. Only reading to its end shows that.
	caughtUp := slices.ContainsFunc(outcomes, unread) && s.catchUp(ctx) == nil
	var found []payload.LookupResult
	size := 0
	for _, o := range outcomes {
		if unread(o) && !caughtUp {
			found = append(found, payload.LookupResult{})
			continue
		}
		status, err := s.lookupOne(ctx, asker, o)
		if err != nil {
			return nil, err
		}
		size += len(status.Result) + len(status.Open) + len(status.Refusal)
		if size > pageBytes && len(found) > 0 {
			break
		}
		found = append(found, status)
	}
	return found, nil
}

// refusalAt returns the refusal of the input at a position and its stored bytes, or nil if that was not refused.
func (s *Service) refusalAt(at machine.Position) (*agreement.Refusal, []byte, error) {
	entry, found, err := s.runner.State().Get(deadletter.Key(at))
	if !found {
		return nil, nil, err
	}
	r, err := deadletter.Read(entry.Value)
	return r, entry.Value, err
}

// lookupOne is lookup for an outcome whose position has been read.
func (s *Service) lookupOne(ctx context.Context, asker agreement.Party, o payload.Submitted) (payload.LookupResult, error) {
	refusal, err := s.refusalOf(ctx, asker, o.At, func(r *agreement.Refusal) bool { return r.ID == o.ID })
	if err != nil || refusal != nil {
		return payload.LookupResult{Refusal: refusal}, err
	}
	key := decide.EntryKey(o.ID, agreement.Key(o.Key))
	entry, found, err := s.runner.State().Get(key)
	if !found {
		return payload.LookupResult{Lost: true}, err
	}
	status, shown, err := s.viewOf(asker).status(machine.Change{Key: key, Entry: entry})
	_, counted := status.Outcomes[asker]
	switch {
	case !shown, !entry.Closed && !counted:
		return payload.LookupResult{Lost: true}, err
	case entry.Closed:
		result, err := decide.Result(entry)
		return payload.LookupResult{Result: result}, err
	}
	status.Held = false // only listings report a hold
	open, err := json.Marshal(&status)
	return payload.LookupResult{Open: open}, err
}

// receipt answers once the input at a position has been read. If that was the asker's and was refused, it says why.
func (s *Service) receipt(ctx context.Context, asker agreement.Party, at machine.Position) (payload.LookupResult, error) {
	ctx, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	if err := s.runner.AwaitInput(ctx, at.Sequence); err != nil {
		return payload.LookupResult{}, behind(err)
	}
	refusal, err := s.refusalOf(ctx, asker, at, func(*agreement.Refusal) bool { return true })
	return payload.LookupResult{Refusal: refusal}, err
}

func (s *Service) status(ctx context.Context, asker agreement.Party, request payload.StatusRequest) (payload.Page, error) {
	id, err := agreement.ParseID(request.ID)
	if err != nil {
		return payload.Page{}, rpc.Finalf("%v", err)
	}
	_ = s.catchUp(ctx)
	var p pager
	group, err := s.runner.State().Group(id)
	for _, c := range group {
		if c.Key.Name > request.After && !p.addAgreement(s.viewOf(asker), c, c.Key.Name) {
			break
		}
	}
	return p.Page, errors.Join(err, p.err)
}

func (s *Service) feed(ctx context.Context, asker agreement.Party, request payload.FeedRequest) (payload.FeedPage, error) {
	owner, err := s.feedOwner(asker, request.Topic)
	if err != nil {
		return payload.FeedPage{}, err
	}
	feed, err := s.readFeed(owner, request.Epochs)
	if err != nil {
		return payload.FeedPage{}, err
	}
	next, reached := feed.After(request.After)
	// A replica may be behind, so it calls a position impossible only after it has read its whole input.
	if !reached && s.catchUp(ctx) == nil {
		if feed, err = s.readFeed(owner, request.Epochs); err != nil {
			return payload.FeedPage{}, err
		}
		if next, reached = feed.After(request.After); !reached {
			return payload.FeedPage{}, rpc.Finalf("position %d is beyond the feed of %s, which ends at %d: "+
				"it comes from another feed, or from before a restore", request.After, owner, feed.Last())
		}
	}
	var p pager
	err = s.runner.State().Feed(string(owner), next.After, func(number uint64, c machine.Change) bool {
		if number > next.Last {
			return false
		}
		var result []byte
		result, p.err = decide.Result(c.Entry)
		return p.add(result, "")
	})
	page := payload.FeedPage{Results: p.Items, Last: feed.Last()}
	if next.Epoch != 0 {
		page.Epoch, page.First = next.Epoch, next.First
	}
	return page, errors.Join(err, p.err)
}

func (s *Service) readFeed(owner agreement.Party, epochs bool) (decide.Feed, error) {
	feed, err := decide.ReadFeed(s.runner.State(), string(owner))
	if !epochs {
		return feed.Dense(), err
	}
	return feed, err
}

func (s *Service) bookmark(ctx context.Context, asker agreement.Party, mark payload.Bookmark) (payload.Bookmark, error) {
	// An outdated bookmark would make its reader repeat what it has finished.
	err := s.catchUp(ctx)
	if err == nil {
		mark.Position, err = bookmark.Position(s.runner.State(), asker, mark.Name)
	}
	return mark, err
}

// journalReaders is a semaphore. It bounds the memory for parties' states, each of which is loaded whole.
var journalReaders = make(chan struct{}, 2)

// Conversations reads the conversations with a canonical id from a party's journal.
func (s *Service) Conversations(ctx context.Context, party agreement.Party, id string) ([]*protocol.Conversation, error) {
	select {
	case journalReaders <- struct{}{}:
		defer func() { <-journalReaders }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	owner := s.streams.Party(party)
	reader, err := runner.Read(ctx, owner.JS, owner.Queue)
	if errors.Is(err, runner.ErrNeverRan) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	group, err := reader.State().Group(id)
	found := make([]*protocol.Conversation, len(group))
	for i, c := range group {
		if found[i], err = protocol.Load(party, c.Key, c.Entry); err != nil {
			return nil, err
		}
	}
	return found, err
}
