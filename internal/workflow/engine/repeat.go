package engine

import (
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
)

// This file tells an event that is a repeat from one that only has the same id or key.

// pointerFor returns the key under which an event's id is recorded, and whether it is recorded already.
// An id is unique only within its source, as in CloudEvents. The first source to use an id has the key without
// a source, which is the one that release 0.1.0 wrote, and the one that waits for results look up.
func (r *Reader) pointerFor(e *Event) (key machine.Key, repeat bool) {
	key = topicOf(e.Type, e.Key, e.ID).pointer()
	at := load[address](r, key)
	if at == nil || (Wait{Type: e.Type}).followed() {
		return key, at != nil
	}
	if first := load[Event](r, at.key()); first == nil || first.Source == e.Source && first.From == e.From {
		return key, true
	}
	key = topicOf(e.Type, e.Key, e.ID, e.Source, string(e.From)).pointer()
	_, repeat = r.get(key)
	return key, repeat
}

// Repeats reports whether an event in canonical form is stored already.
func (r *Reader) Repeats(e *Event) bool {
	if e.ID == "" {
		return false
	}
	_, repeat := r.pointerFor(e)
	return repeat
}

// warnOfTakenIDs records that an event will start no instance, because another source has used its key before.
// Two sources may well report the same thing, so the event is stored all the same.
func (s *step) warnOfTakenIDs(e *Event) {
	var taken []string
	for _, ref := range s.startedByEvent(e) {
		if _, started := s.get(ref.Key()); started {
			taken = append(taken, ref.Process)
		}
	}
	if len(taken) == 0 {
		return
	}
	if first := load[Event](s.Reader, topicOf(e.Type, e.Key).event(1)); first == nil || first.Source == e.Source {
		return
	}
	s.receipt.Warning = clip(fmt.Sprintf("the event is stored, but starts no instance of %.100s: another source has used its key. "+
		`If they mean different things, say which party each is from, or give start an id such as '=event.source + "/" + event.key'`,
		strings.Join(taken, ", ")))
	kept := agreement.Refusal{Code: agreement.CodeConflict, Message: s.receipt.Warning, ID: e.Key, Party: s.Party}
	deadletter.Keep(s.tx, s.position, kept)
}
