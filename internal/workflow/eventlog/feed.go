package eventlog

import (
	"errors"
	"strconv"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/store"
)

const (
	// CursorGroup has a [Cursor] for each feed that is read.
	CursorGroup = "\x00follow"
	// WorkFollow, followed by a feed's name, is the kind of work that reads the feed.
	WorkFollow = "follow/"
	// MaxBatchBytes bounds the events of one [Batch], which one step stores.
	MaxBatchBytes = 128 << 10
)

// A Feed is a source of events outside the engine. A work item reads it, from the position that is stored here.
type Feed string

// The feeds.
const (
	Results       Feed = "results"
	Conversations Feed = "conversations"
)

// FeedOf returns the feed that brings a type's events, or "". Those events reach the log only while an engine runs.
func FeedOf(eventType string) Feed {
	switch eventType {
	case TypeResult:
		return Results
	case TypeConversation:
		return Conversations
	}
	return ""
}

// Key is the entry of the feed's cursor.
func (f Feed) Key() machine.Key { return machine.Key{Group: CursorGroup, Name: string(f)} }

// A Cursor says how far a feed has been read.
type Cursor struct {
	Position uint64 `cbor:"1,keyasint"`
	// Since lets a party with a long history skip the events that had expired before anything could wait for them.
	Since codec.Time `cbor:"2,keyasint"`
}

// CursorOf returns nil for a feed that nothing has needed yet.
func CursorOf(r store.Reader, f Feed) *Cursor { return store.LoadOpen[Cursor](r, f.Key()) }

// Follow makes sure that a feed is read from now on.
func Follow(w store.Writer, f Feed) {
	if !store.IsOpen(w, f.Key()) {
		putCursor(w, f, &Cursor{Since: w.Now().Add(-defaultKeep)})
	}
}

func putCursor(w store.Writer, f Feed, c *Cursor) {
	work := machine.Work{Kind: WorkFollow + string(f), ID: strconv.FormatUint(c.Position, 10)}
	w.Put(f.Key(), machine.Entry{Value: codec.Encode(c), Work: work})
}

// A Batch has a feed's events between two positions.
type Batch struct {
	Feed   Feed    `json:"feed"`
	From   uint64  `json:"from"`
	To     uint64  `json:"to"`
	Events []Event `json:"events,omitempty"`
}

// Advance gives a batch's events to post, and moves the cursor. It ignores a batch that is stale, or would leave a gap.
func Advance(w store.Writer, b Batch, post func(e Event, n int)) error {
	cursor := CursorOf(w, b.Feed)
	if cursor == nil || b.From > cursor.Position || b.To <= cursor.Position {
		return nil
	}
	size := 0
	for i := range b.Events {
		if err := b.Events[i].CheckResult(); err != nil {
			return err
		}
		size += b.Events[i].Weight()
		if size > 2*MaxBatchBytes {
			return errors.New("too many events at once")
		}
	}
	for _, e := range b.Events {
		post(e, 0)
	}
	cursor.Position = b.To
	putCursor(w, b.Feed, cursor)
	return nil
}
