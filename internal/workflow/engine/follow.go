package engine

import (
	"errors"
	"strconv"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Feed is a source of events outside the engine. Work reads it, from the position that the engine has stored.
type Feed string

// The feeds.
const (
	Results       Feed = "results"
	Conversations Feed = "conversations"
)

// MaxFollowBytes bounds the events of one [Follow], which one step stores.
const MaxFollowBytes = 128 << 10

// A Following says how far a feed has been read.
type Following struct {
	Position uint64 `cbor:"1,keyasint"`
	// Since spares a party with a long history the events that had expired before anything could wait for them.
	Since codec.Time `cbor:"2,keyasint"`
}

// Follow brings a feed's events, up to a position.
type Follow struct {
	Feed   Feed    `json:"feed"`
	From   uint64  `json:"from"`
	To     uint64  `json:"to"`
	Events []Event `json:"events,omitempty"`
}

const followGroup = "\x00follow"

func (f Feed) key() machine.Key { return machine.Key{Group: followGroup, Name: string(f)} }

// Following returns nil for a feed that nothing has needed yet.
func (r *Reader) Following(f Feed) *Following { return loadOpen[Following](r, f.key()) }

func (s *step) follow(f Feed) {
	if _, following := s.getOpen(f.key()); !following {
		s.putFollowing(f, &Following{Since: s.now.Add(-DefaultKeep)})
	}
}

func (s *step) putFollowing(f Feed, at *Following) {
	s.put(f.key(), machine.Entry{Value: codec.Encode(at), Work: machine.Work{Kind: WorkFollow + string(f), ID: strconv.FormatUint(at.Position, 10)}})
}

// Weight is about what storing an event takes.
func (e *Event) Weight() int {
	return len(e.Data) + len(e.Error) + len(e.Key) + len(e.ID) + len(e.Source) + 1024
}

// checkEnd is Check for the end of an agreement or a conversation, which counts even if its data cannot be kept.
func (e *Event) checkEnd() error {
	if e.Check() != nil {
		e.Data = nil
	}
	return e.Check()
}

func (s *step) followed(c Follow) error {
	at := s.Following(c.Feed)
	if at == nil || c.From > at.Position || c.To <= at.Position {
		return nil
	}
	size := 0
	for i := range c.Events {
		if err := c.Events[i].checkEnd(); err != nil {
			return err
		}
		size += c.Events[i].Weight()
		if size > 2*MaxFollowBytes {
			return errors.New("too many events at once")
		}
	}
	for _, e := range c.Events {
		s.post(e, 0)
	}
	at.Position = c.To
	s.putFollowing(c.Feed, at)
	return nil
}
