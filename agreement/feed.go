package agreement

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// feedPoll is how often a watcher asks for the feed, in case it has missed a live result.
const feedPoll = time.Second

// A Position is the place of a result in one recipient's feed. Positions count from 1, and only rise.
// A filter leaves gaps, and so does a restore of the hub.
type Position uint64

// A FeedItem is a result in a feed.
type FeedItem struct {
	Position Position
	Result   Result
	// AfterRestore means that the hub was restored from a backup since the reader's last item. Results that the reader has
	// had since that backup may come again, or be decided anew: compare them by key.
	AfterRestore bool
}

// Watch yields the client's results after the given position, in order, and then waits for more.
// Position 0 is before the first. A database that commits the position with its own row gets each result once,
// unless the hub is restored: see [FeedItem.AfterRestore].
//
// Once it has reached the service, it outlasts any outage. It ends with one error: that of ctx, or a permanent one.
func (c *Client) Watch(ctx context.Context, after Position, options ...WatchOption) iter.Seq2[FeedItem, error] {
	return c.feed(ctx, after, true, options)
}

// Results is Watch without the wait: it ends where the feed does, or with the first error.
func (c *Client) Results(ctx context.Context, after Position, options ...WatchOption) iter.Seq2[FeedItem, error] {
	return c.feed(ctx, after, false, options)
}

func (c *Client) feed(ctx context.Context, after Position, follow bool, options []WatchOption) iter.Seq2[FeedItem, error] {
	return func(yield func(FeedItem, error) bool) {
		if err := c.watch(ctx, after, follow, options, func(item FeedItem) bool { return yield(item, nil) }); err != nil {
			yield(FeedItem{}, err)
		}
	}
}

func (c *Client) watch(ctx context.Context, after Position, follow bool, options []WatchOption, yield func(FeedItem) bool) error {
	filter, err := newFilter(options)
	if err != nil {
		return err
	}
	published := make(chan struct{}, 1)
	sub, err := c.nc.Subscribe(c.ns.Result(string(cmp.Or(filter.topic, c.party))), func(*nats.Msg) { runner.Notify(published) })
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }()

	yielded := uint64(after)
	for ask, reached := rpc.Feed.AskWithRetry, false; ; ask, reached = rpc.Feed.Ask, true {
		request := payload.FeedRequest{After: uint64(after), Topic: string(filter.topic), Epochs: true}
		page, err := ask(ctx, c.nc, c.query(string(rpc.Feed)), request)
		if rpc.IsUnknown(err) { // a hub of release 0.1.0, which may be upgraded before the next request
			request.Epochs = false
			page, err = ask(ctx, c.nc, c.query(string(rpc.Feed)), request)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && (!reached || !follow || rpc.IsFinal(err)) {
			return err
		}
		if page.First != 0 {
			after = Position(page.First - 1)
		}
		for _, raw := range page.Results {
			result, err := ParseResult(raw)
			if err != nil {
				return err
			}
			after++
			if !filter.keeps(c.party, result.Terms) {
				continue
			}
			// An epoch's positions lie above its id, and all earlier ones below.
			if !yield(FeedItem{after, result, yielded != 0 && yielded <= page.Epoch}) {
				return nil
			}
			yielded = uint64(after)
		}
		if uint64(after) < page.Last {
			continue
		}
		if !follow {
			return nil
		}
		select {
		case <-published:
		case <-time.After(feedPoll):
		case <-ctx.Done():
		}
	}
}

// Bookmark returns the position that was last stored under a name, or 0.
func (c *Client) Bookmark(ctx context.Context, name string) (Position, error) {
	mark, err := newBookmark(name, 0)
	if err != nil {
		return 0, err
	}
	mark, err = rpc.Bookmark.AskWithRetry(ctx, c.nc, c.query(string(rpc.Bookmark)), mark)
	return Position(mark.Position), err
}

// SetBookmark stores a position under a name, for a reader with no database of its own. A bookmark never moves back.
// A reader that stops between a result and its bookmark sees that result again.
func (c *Client) SetBookmark(ctx context.Context, name string, position Position) error {
	mark, err := newBookmark(name, position)
	if err != nil {
		return err
	}
	data, err := json.Marshal(mark)
	if err != nil {
		return err
	}
	return c.store(ctx, c.bookmarks, data)
}

func newBookmark(name string, position Position) (payload.Bookmark, error) {
	parsed, err := ParseParty(name)
	if err != nil {
		return payload.Bookmark{}, fmt.Errorf("bookmark: %w", err)
	}
	return payload.Bookmark{Name: string(parsed), Position: uint64(position)}, nil
}
