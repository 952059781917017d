// Package deadletter records the input that a machine refuses: the reason, and the position of the bytes in the input.
package deadletter

import (
	"iter"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/machine"
)

// Feed lists a machine's refusals in order. Each value is an [agreement.Refusal] in JSON.
const Feed = "REFUSED"

// Key is where the refusal of the input at a position is kept. It cannot collide, since ids have no control characters.
func Key(at machine.Position) machine.Key { return machine.Key{Group: "\x00" + at.String()} }

// Keep records that the input at a position is refused, and returns the refusal as JSON.
func Keep(tx *machine.Tx, at machine.Position, r agreement.Refusal) []byte {
	r.At, r.Position = tx.Now(), at.String()
	r.Party = agreement.Party(text.Clip(text.SingleLine(string(r.Party)), 255))
	r.Message = text.Clip(text.SingleLine(r.Message), agreement.MaxReasonBytes)
	data, err := json.Marshal(&r)
	tx.Fail(err)
	tx.Put(Key(at), machine.Entry{Value: data, Closed: true}, Feed)
	return data
}

// Read parses what Keep has stored.
func Read(data []byte) (*agreement.Refusal, error) {
	r := new(agreement.Refusal)
	return r, json.Unmarshal(data, r)
}

// All yields a machine's refusals, oldest first. An error is the last thing that it yields.
func All(state *machine.State) iter.Seq2[*agreement.Refusal, error] {
	return func(yield func(*agreement.Refusal, error) bool) {
		if err := state.Feed(Feed, 0, func(_ uint64, c machine.Change) bool {
			r, err := Read(c.Entry.Value)
			return yield(r, err) && err == nil
		}); err != nil {
			yield(nil, err)
		}
	}
}
