//go:build unix

package faults

import (
	"bytes"
	"errors"
	"sync"

	"github.com/synservice/synservice/agreement"
)

type party = agreement.Party

// listener is named in every other agreement, and in the buyer's conversations.
const listener party = "bank"

// A resultLog keeps the first bytes that anyone saw of each result, and checks every later copy against them.
type resultLog struct {
	*run
	mu       sync.Mutex
	first    map[agreement.Key]sighting
	notified map[agreement.Key]bool // the results that the listener must get
	repeats  int
}

type sighting struct {
	by    string
	bytes []byte
}

func newResultLog(r *run) *resultLog {
	return &resultLog{run: r, first: map[agreement.Key]sighting{}, notified: map[agreement.Key]bool{}}
}

func (b *resultLog) saw(who string, result agreement.Result) {
	b.mu.Lock()
	defer b.mu.Unlock()
	first, known := b.first[result.Key]
	if !known {
		b.first[result.Key] = sighting{who, bytes.Clone(result.Bytes())}
		return
	}
	b.repeats++
	if !bytes.Equal(first.bytes, result.Bytes()) {
		b.fail("two results:\n%s saw %s\n%s saw %s", first.by, first.bytes, who, result.Bytes())
	}
}

func (b *resultLog) expectAtListener(key agreement.Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notified[key] = true
}

// refused reports whether retrying cannot help. The load should never cause such an error.
func refused(err error) bool {
	_, ok := errors.AsType[*agreement.Refusal](err)
	return ok
}
