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

// A book keeps the first bytes that anyone saw of each result, and holds everyone else to them.
type book struct {
	*run
	mu       sync.Mutex
	first    map[agreement.Key]sighting
	notified map[agreement.Key]bool // the results that the listener is owed
	repeats  int
}

type sighting struct {
	by    string
	bytes []byte
}

func newBook(r *run) *book {
	return &book{run: r, first: map[agreement.Key]sighting{}, notified: map[agreement.Key]bool{}}
}

func (b *book) saw(who string, result agreement.Result) {
	b.mu.Lock()
	defer b.mu.Unlock()
	first, known := b.first[result.Key]
	if !known {
		b.first[result.Key] = sighting{who, bytes.Clone(result.Bytes())}
	} else if b.repeats++; !bytes.Equal(first.bytes, result.Bytes()) {
		b.fail("two results:\n%s saw %s\n%s saw %s", first.by, first.bytes, who, result.Bytes())
	}
}

func (b *book) owe(key agreement.Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notified[key] = true
}

// refused tells an error that no repeat cures. The load gives no cause for one.
func refused(err error) bool {
	_, ok := errors.AsType[*agreement.Refusal](err)
	return ok
}
