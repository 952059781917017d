package decide

import (
	"errors"
	"fmt"
	"iter"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/payload"
)

const (
	// maxPatternBytes keeps a source inside one answer, however much of it JSON escapes.
	maxPatternBytes = 64 << 10
	// maxPatterns bounds what one author can make every reader fetch.
	maxPatterns = 1000
)

func authorKey(author agreement.Party) machine.Key {
	return machine.Key{Group: "\x0e", Name: string(author)}
}

// listedKey is an empty entry that is open while a pattern exists, so that listing needs no journal.
func listedKey(author agreement.Party, name string) machine.Key {
	return machine.Key{Group: "\x0f" + string(author), Name: name}
}

// sourceKey is a closed entry, so that sources take no memory.
func sourceKey(author agreement.Party, name string) machine.Key {
	return machine.Key{Group: "\x10" + string(author), Name: name}
}

// A shelf sums up one author's patterns.
type shelf struct {
	Count   int    `cbor:"1,keyasint"`
	Changes uint64 `cbor:"2,keyasint"`
	// Changed tells a change from the one with the same number that a restore has forgotten.
	Changed codec.Time `cbor:"3,keyasint"`
}

type source struct {
	Text string     `cbor:"1,keyasint"` // empty once it is removed
	At   codec.Time `cbor:"2,keyasint"`
}

func getOrZero[T any](tx *machine.Tx, key machine.Key) *T {
	entry, ok := tx.Get(key)
	if !ok {
		return new(T)
	}
	v, err := codec.Decode[T](entry.Value)
	tx.Fail(err)
	return v
}

func parsePattern(data []byte) (name, text string, err error) {
	var change payload.PatternChange
	if err := json.Unmarshal(data, &change, json.RejectUnknownMembers(true)); change.Version > 1 {
		return "", "", refusef(agreement.CodeVersion, "the pattern has version %d, and this release knows 1", change.Version)
	} else if err != nil || change.Source == nil {
		return "", "", errors.New(`a pattern must look like {"name": "approve", "source": "..."}, and an empty source removes it`)
	}
	parsed, err := agreement.ParseParty(change.Name)
	if err != nil {
		return "", "", fmt.Errorf("pattern: %w", err)
	}
	if size := len(*change.Source); size > maxPatternBytes {
		return "", "", refusef(agreement.CodeLimit, "pattern %s has %d bytes, and the limit is %d: split it", parsed, size, maxPatternBytes)
	}
	return string(parsed), *change.Source, nil
}

func setPattern(tx *machine.Tx, author agreement.Party, data []byte) error {
	if signer(tx) != nil {
		if m := lookup(tx)(author); m == nil || m.Revoked || m.Kind != trust.Party {
			return refusef(agreement.CodeForbidden, "%s is not a party of this hub", author)
		}
	}
	name, text, err := parsePattern(data)
	if err != nil {
		return err
	}
	old, s := getOrZero[source](tx, sourceKey(author, name)), getOrZero[shelf](tx, authorKey(author))
	switch {
	case text == old.Text: // a repeat keeps its time, and spoils nobody's cache
		return nil
	case text == "":
		s.Count--
	case old.Text == "" && s.Count >= maxPatterns:
		return refusef(agreement.CodeLimit, "%s has %d patterns, which is the limit: remove one", author, maxPatterns)
	case old.Text == "":
		s.Count++
	}
	s.Changes, s.Changed = s.Changes+1, codec.At(tx.Now())
	tx.Put(authorKey(author), machine.Entry{Value: codec.Encode(s)})
	tx.Put(listedKey(author, name), machine.Entry{Closed: text == ""})
	tx.Put(sourceKey(author, name), machine.Entry{Value: codec.Encode(&source{text, s.Changed}), Closed: true})
	return nil
}

// An Author is a party that has ever stored a pattern.
type Author struct {
	Name agreement.Party
	// Revision changes whenever its patterns do.
	Revision []byte
}

// Authors lists them by name.
func Authors(state *machine.State) (authors []Author) {
	for c := range openAfter(state, authorKey("")) {
		authors = append(authors, Author{agreement.Party(c.Key.Name), c.Entry.Value})
	}
	return authors
}

// PatternNames lists, in order, the names of an author's patterns that come after a name.
func PatternNames(state *machine.State, author agreement.Party, after string) (names []string) {
	for c := range openAfter(state, listedKey(author, after)) {
		names = append(names, c.Key.Name)
	}
	return names
}

// Pattern reads one from the journal. Its Source is empty if there is none.
func Pattern(state *machine.State, author agreement.Party, name string) (payload.Pattern, error) {
	entry, ok, err := state.Get(sourceKey(author, name))
	if err != nil || !ok {
		return payload.Pattern{}, err
	}
	s, err := codec.Decode[source](entry.Value)
	return payload.Pattern{Author: string(author), Name: name, Source: s.Text, At: s.At.Time()}, err
}

// openAfter yields the open entries that follow a key in its group.
func openAfter(state *machine.State, key machine.Key) iter.Seq[machine.Change] {
	return func(yield func(machine.Change) bool) {
		for c := range state.Snapshot(key) {
			if c.Key.Group != key.Group || c.Key != key && !yield(c) {
				return
			}
		}
	}
}
