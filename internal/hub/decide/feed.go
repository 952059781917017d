package decide

import (
	"errors"
	"slices"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Feed is a recipient's feed at one moment. Its items are numbered from 1 without gaps, and a restore gives the numbers
// of lost items to new ones. Positions are never reused: those of an epoch count on from its id.
type Feed struct {
	Length uint64
	spans  []span // one for each epoch, and one for the time before the first restore
}

// A span is an epoch's part of a feed: the items with numbers above after, up to last.
type span struct{ epoch, after, last uint64 }

func (s span) position(number uint64) uint64 { return s.epoch + number - s.after }

// ReadFeed returns the feed with a name.
func ReadFeed(state *machine.State, name string) (Feed, error) {
	// The length comes first, so that the epoch of each item that it includes is known.
	f := Feed{Length: state.FeedLength(name)}
	f.spans = []span{{last: f.Length}}
	var decodeErr error
	err := state.FeedLengths(name, feedEpochs, func(c machine.Change, length uint64) {
		e, err := codec.Decode[epoch](c.Entry.Value)
		decodeErr = errors.Join(decodeErr, err)
		f.Length = max(f.Length, length)
		f.spans[len(f.spans)-1].last = length
		f.spans = append(f.spans, span{e.ID, length, f.Length})
	})
	return f, errors.Join(err, decodeErr)
}

// Dense returns the feed with its items' numbers as their positions, for readers that count positions themselves.
func (f Feed) Dense() Feed { return Feed{f.Length, []span{{last: f.Length}}} }

// Last returns the position of the last item, or 0.
func (f Feed) Last() uint64 {
	for _, s := range slices.Backward(f.spans) {
		if s.last > s.after {
			return s.position(s.last)
		}
	}
	return 0
}

// A Range is consecutive items of one epoch: those with numbers above After, up to Last. The first has the position First.
type Range struct{ Epoch, First, After, Last uint64 }

// After returns the items that follow a position, up to the end of their epoch. A position that a restore has lost is
// followed by the first item after that restore. It reports false if the feed has not reached the position.
func (f Feed) After(position uint64) (Range, bool) {
	for _, s := range f.spans {
		if next := max(position, s.epoch); next < s.position(s.last) {
			return Range{Epoch: s.epoch, First: next + 1, After: s.after + next - s.epoch, Last: s.last}, true
		}
	}
	current := f.spans[len(f.spans)-1]
	return Range{After: f.Length, Last: f.Length}, position <= current.position(current.last)
}
