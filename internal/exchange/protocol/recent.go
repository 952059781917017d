package protocol

import (
	"bytes"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/synservice/synservice/internal/queue/codec"
)

// A conversation is loaded some forty times, mostly just after a step has saved it, and decoding was a tenth of its cost.
// recent has those that were saved last, in slots that their stored bytes select. Equal bytes give an equal conversation, so
// steps stay deterministic.
var recent [2048]atomic.Pointer[saved]

// maxRecentBytes leaves out conversations with long reasons, so that all slots together take a few megabytes.
const maxRecentBytes = 2 << 10

type saved struct {
	value []byte
	*Conversation
}

func slotOf(value []byte) *atomic.Pointer[saved] {
	return &recent[xxhash.Sum64(value)%uint64(len(recent))]
}

// encode returns the stored form of c.
func encode(c *Conversation) []byte {
	value := codec.Encode(c)
	if len(value) <= maxRecentBytes && c.Earlier == nil {
		slotOf(value).Store(&saved{value, c.clone()})
	}
	return value
}

func decode(value []byte) (*Conversation, error) {
	if s := slotOf(value).Load(); s != nil && bytes.Equal(s.value, value) {
		return s.clone(), nil
	}
	return codec.Decode[Conversation](value)
}

// clone copies all but Earlier.
func (c Conversation) clone() *Conversation {
	c.Events = append(make(Timeline, 0, len(c.Events)+2), c.Events...)
	c.Terms.Notify, c.Listeners = cloneList(c.Terms.Notify), cloneList(c.Listeners)
	c.Options.Rules, c.In.Replaced, c.Result = cloneList(c.Options.Rules), cloneList(c.In.Replaced), cloneList(c.Result)
	c.Actors, c.Corrected, c.Reasons = cloneList(c.Actors), cloneList(c.Corrected), cloneList(c.Reasons)
	for i := range c.Reasons {
		c.Reasons[i].Text = cloneList(c.Reasons[i].Text)
	}
	if c.Terms.About != nil {
		c.Terms.About = new(*c.Terms.About)
	}
	if c.Header != nil {
		c.Header = new(*c.Header)
		c.Header.AlsoRefersTo = cloneList(c.Header.AlsoRefersTo)
	}
	return &c
}

// cloneList makes an empty list nil, as decoding does.
func cloneList[T any](list []T) []T { return append([]T(nil), list...) }
