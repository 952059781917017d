package host

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/plan"
)

const (
	// maxSkipped bounds the feed items of one batch, so that progress is stored even if none of them gives an event.
	maxSkipped = 10_000
	offerPoll  = 50 * time.Millisecond
)

// follow reads the next events of a feed. At the feed's end it waits, or else returns a batch with To equal to From.
func (h *Host) follow(ctx context.Context, feed eventlog.Feed, wait bool) (*eventlog.Batch, error) {
	at := eventlog.CursorOf(h.Peek(), feed)
	if at == nil {
		return &eventlog.Batch{}, nil
	}
	batch, weight := &eventlog.Batch{Feed: feed, From: at.Position, To: at.Position}, 0
	// add reports whether the batch has room for more. e is nil for an item that gives no event.
	add := func(position uint64, e *eventlog.Event) bool {
		batch.To = position
		if e != nil && e.At >= at.Since {
			batch.Events, weight = append(batch.Events, *e), weight+e.Weight()
		}
		return weight < eventlog.MaxBatchBytes && batch.To-batch.From < maxSkipped
	}
	if feed == eventlog.Conversations {
		return batch, h.followConversations(ctx, at, wait, add)
	}
	if wait {
		if err := awaitFirst(h.client.Watch(ctx, agreement.Position(at.Position))); err != nil {
			return nil, err
		}
	}
	for item, err := range h.client.Results(ctx, agreement.Position(at.Position)) {
		if err != nil {
			return nil, err
		}
		var e *eventlog.Event
		// The party's own conversations come from its manager, once each and with their documents.
		if r := item.Result; !subject.IsConversation(r.Scope) || !slices.Contains(r.Parties, h.Party()) {
			e = resultEvent(r)
		}
		if !add(uint64(item.Position), e) {
			break
		}
	}
	return batch, nil
}

// waiting reports whether some work follows a feed, and whether the engine has had all of that feed.
func (h *Host) waiting(ctx context.Context, work machine.Work) (follows, atEnd bool) {
	feed, follows := strings.CutPrefix(work.Kind, engine.WorkFollow)
	if !follows {
		return false, false
	}
	select {
	case <-h.started:
		batch, err := h.follow(ctx, eventlog.Feed(feed), false)
		return true, err == nil && batch.To == batch.From
	default:
		return true, false
	}
}

type addFunc = func(position uint64, e *eventlog.Event) bool

func (h *Host) followConversations(ctx context.Context, at *eventlog.Cursor, wait bool, add addFunc) (err error) {
	after := conversation.Position(at.Position)
	if wait {
		err = awaitFirst(h.manager.Watch(ctx, after))
	} else {
		err = h.manager.CatchUp(ctx)
	}
	if err != nil {
		return err
	}
	for item, err := range h.manager.Ended(after) {
		var e *eventlog.Event
		if err == nil && endOf(item.Conversation) >= at.Since {
			e, err = h.conversationEvent(ctx, item.Conversation)
		}
		if err != nil || !add(uint64(item.Position), e) {
			return err
		}
	}
	return nil
}

func awaitFirst[T any](feed iter.Seq2[T, error]) error {
	for _, err := range feed {
		return err
	}
	return nil
}

func resultEvent(r agreement.Result) *eventlog.Event {
	data, _ := json.Marshal(struct { // it was read from JSON
		Key agreement.Key `json:"key"`
		agreement.Terms
		Result agreement.Verdict `json:"result"`
		Reason agreement.Reason  `json:"reason"`
		Digest string            `json:"digest,omitzero"`
	}{r.Key, r.Terms, r.Result, r.Reason, r.Digest()})
	reason, at := protocol.Explain(r), codec.At(r.DecidedAt)
	return &eventlog.Event{Type: eventlog.TypeResult, Key: r.ID, ID: string(r.Key), Data: data, Error: reason, At: at}
}

// catchUp runs before a task times out. It brings the engine all that was decided or received before the task's deadline,
// so that an event which was in time counts, however late it is read.
func (h *Host) catchUp(ctx context.Context, item *engine.WorkItem) (engine.Answer, error) {
	feeds := []eventlog.Feed{eventlog.Conversations}
	if slices.ContainsFunc(item.State.Waits, func(w eventlog.Wait) bool { return w.Type == eventlog.TypeResult }) {
		feeds = append(feeds, eventlog.Results)
	}
	for _, feed := range feeds {
		for behind := true; behind; {
			batch, err := h.follow(ctx, feed, false)
			if err == nil && batch.To > batch.From {
				err = h.append(ctx, engine.Command{Follow: batch})
			}
			if err != nil {
				return engine.Answer{}, err
			}
			n := len(batch.Events)
			behind = batch.To > batch.From && (n == 0 || batch.Events[n-1].At < item.State.Deadline)
		}
	}
	// A request that came in time may still be on its way from the manager to the engine.
	for item.Plan.Kind == plan.Answer && ctx.Err() == nil {
		c, err := h.manager.Get(conversation.Ref(*item.State.Conversation))
		if err != nil && !errors.Is(err, conversation.ErrUnknown) {
			return engine.Answer{}, err
		}
		inTime := err == nil && c.State == agreement.StateOpen && codec.At(c.Began) < item.State.Deadline
		if !inTime || h.Peek().Offered(*item.State.Conversation) {
			break
		}
		time.Sleep(offerPoll)
	}
	return engine.Answer{}, ctx.Err()
}
