package conversation

import (
	"errors"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
)

// These bound the stored notices that are read, so that the list's cost does not grow with history.
const (
	maxNotices   = 10_000
	maxNoticeAge = 90 * 24 * time.Hour
)

// A noticeCache has the latest item for each key in the feed of notices.
type noticeCache struct {
	mu       sync.Mutex
	position uint64
	items    []noticeItem // the newest first
}

type noticeItem struct {
	key string
	*protocol.Notice
}

// read returns the notices that stand, and the keys of those that have been dismissed.
func (c *noticeCache) read(state *machine.State, now time.Time) (all []Notice, dismissed map[string]bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var items []noticeItem
	dismissed = map[string]bool{}
	take := func(item noticeItem) (more bool) {
		if len(all) == maxNotices || now.Sub(item.At.Time()) > maxNoticeAge {
			return false
		}
		if _, superseded := dismissed[item.key]; !superseded {
			items, dismissed[item.key] = append(items, item), item.Dismissed
			if !item.Dismissed {
				all = append(all, noticeOf(*item.Notice))
			}
		}
		return true
	}
	last := state.FeedLength(protocol.FeedNotices)
	if last > c.position {
		readErr := state.FeedReverse(protocol.FeedNotices, last, func(position uint64, change machine.Change) bool {
			var item noticeItem
			item.key, item.Notice, err = protocol.ReadNotice(change)
			return err == nil && position > c.position && take(item)
		})
		if err := errors.Join(err, readErr); err != nil {
			return nil, nil, err
		}
	}
	for _, item := range c.items {
		take(item)
	}
	c.position, c.items = last, items
	return all, dismissed, nil
}
