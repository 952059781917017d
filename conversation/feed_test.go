package conversation_test

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/synservice/synservice/conversation"
)

func TestEndedConversationsAreAFeedThatCanBeReadBothWaysAndWatched(t *testing.T) {
	slow(t, "it runs several conversations, one after another")
	w := newWorld(t)
	buyer := w.open(new(erp).config("buyer", nil))
	w.open(new(erp).config("seller", nil))
	send := func(id string) {
		r := invoiceRequest()
		r.ID = id
		must(buyer.Send(w.ctx, r))
	}
	for _, id := range []string{"C", "A", "B"} {
		send(id)
	}
	want := func(feed iter.Seq2[conversation.FeedItem, error], items ...string) {
		t.Helper()
		var got []string
		for item, err := range feed {
			got = append(got, fmt.Sprint(must(item, err).Position, item.ID))
		}
		if !slices.Equal(got, items) {
			t.Errorf("got %v, want %v", got, items)
		}
	}
	want(buyer.Ended(0), "1C", "2A", "3B")
	want(buyer.Ended(3))
	want(buyer.EndedBefore(0), "3B", "2A", "1C")
	want(buyer.EndedBefore(3), "2A", "1C")
	want(buyer.EndedBefore(1))
	want(func(yield func(conversation.FeedItem, error) bool) {
		for item, err := range buyer.Watch(w.ctx, 2) {
			if !yield(item, err) || item.ID == "D" {
				return
			}
			send("D")
		}
	}, "3B", "4D")
}

func TestAPositionBeyondTheFeedIsAnErrorAndNoSilentWait(t *testing.T) {
	w := newWorld(t)
	var errs []error
	for _, err := range w.open(new(erp).config("buyer", nil)).Watch(w.ctx, 1) {
		errs = append(errs, err)
	}
	if len(errs) != 1 || !strings.Contains(fmt.Sprint(errs[0]), "position 1 is beyond the feed, which ends at 0") {
		t.Errorf("got %v", errs)
	}
}
