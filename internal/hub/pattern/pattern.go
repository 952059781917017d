// Package pattern is the part of the hub's state machine that stores the process patterns which parties share.
// A pattern is only text here: the hub neither parses nor runs it.
package pattern

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/payload"
)

const (
	// maxSourceBytes keeps a source inside one answer, however much of it JSON escapes.
	maxSourceBytes = 64 << 10
	// maxPatterns bounds what one author can make every reader fetch.
	maxPatterns = 1000
)

// A summary describes all patterns of one author.
type summary struct {
	Count   int    `cbor:"1,keyasint"`
	Changes uint64 `cbor:"2,keyasint"`
	// Changed is the time of the last change. It keeps revisions distinct after a restore has set Changes back.
	Changed codec.Time `cbor:"3,keyasint"`
}

type source struct {
	Text string     `cbor:"1,keyasint"` // empty once the pattern is removed
	At   codec.Time `cbor:"2,keyasint"`
}

func sourceKey(author agreement.Party, name string) machine.Key {
	return machine.Key{Group: entries.PatternSources + string(author), Name: name}
}

func parse(data []byte) (name, text string, err error) {
	var change payload.PatternChange
	err = json.Unmarshal(data, &change, json.RejectUnknownMembers(true))
	if change.Version > 1 {
		return "", "", entries.Refusef(agreement.CodeVersion,
			"the pattern has version %d, and this release knows 1", change.Version)
	}
	if err != nil || change.Source == nil {
		return "", "", errors.New(`a pattern must look like {"name": "approve", "source": "..."}, and an empty source removes it`)
	}
	parsed, err := agreement.ParseParty(change.Name)
	if err != nil {
		return "", "", fmt.Errorf("pattern: %w", err)
	}
	if size := len(*change.Source); size > maxSourceBytes {
		return "", "", entries.Refusef(agreement.CodeLimit,
			"pattern %s has %d bytes, and the limit is %d: split it", parsed, size, maxSourceBytes)
	}
	return string(parsed), *change.Source, nil
}

// Step stores, replaces or removes one of an author's patterns.
func Step(tx *machine.Tx, author agreement.Party, data []byte) error {
	if trust.SigningKey(tx) != nil {
		if _, err := trust.Members(tx).Party(author); err != nil {
			return err
		}
	}
	name, text, err := parse(data)
	if err != nil {
		return err
	}
	summaryKey := machine.Key{Group: entries.Authors, Name: string(author)}
	old, _ := entries.Get[source](tx, sourceKey(author, name))
	s, _ := entries.Get[summary](tx, summaryKey)
	switch {
	case text == old.Text: // a repeat keeps the revision, so readers' caches stay valid
		return nil
	case text == "":
		s.Count--
	case old.Text == "" && s.Count >= maxPatterns:
		return entries.Refusef(agreement.CodeLimit, "%s has %d patterns, which is the limit: remove one", author, maxPatterns)
	case old.Text == "":
		s.Count++
	}
	s.Changes, s.Changed = s.Changes+1, codec.At(tx.Now())
	entries.Put(tx, summaryKey, s)
	// The name is an open entry, so that listing reads no journal. The source is a closed one, so that it takes no memory.
	tx.Put(machine.Key{Group: entries.PatternNames + string(author), Name: name}, machine.Entry{Closed: text == ""})
	tx.Put(sourceKey(author, name), machine.Entry{Value: codec.Encode(&source{text, s.Changed}), Closed: true})
	return nil
}

// An Author is a party that has ever stored a pattern.
type Author struct {
	Name     agreement.Party
	Revision []byte // changes whenever its patterns do
}

// Authors lists the authors by name.
func Authors(state *machine.State) (authors []Author) {
	for c := range entries.After(state, entries.Authors, "") {
		authors = append(authors, Author{agreement.Party(c.Key.Name), c.Entry.Value})
	}
	return authors
}

// Names lists, in order, the names of an author's patterns that sort after a name.
func Names(state *machine.State, author agreement.Party, after string) (names []string) {
	for c := range entries.After(state, entries.PatternNames+string(author), after) {
		names = append(names, c.Key.Name)
	}
	return names
}

// Get reads a pattern from the journal. Its Source is empty if there is no such pattern.
func Get(state *machine.State, author agreement.Party, name string) (payload.Pattern, error) {
	s, _, err := entries.Read[source](state, sourceKey(author, name))
	return payload.Pattern{Author: string(author), Name: name, Source: s.Text, At: s.At.Time()}, err
}
