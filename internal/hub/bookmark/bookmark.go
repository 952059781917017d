// Package bookmark is the part of the hub's state machine that keeps readers' named positions in their feeds.
package bookmark

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/payload"
)

// maxBookmarks bounds the memory that one reader's bookmarks take, since none is ever removed.
const maxBookmarks = 1000

func key(reader agreement.Party, name string) machine.Key {
	return machine.Key{Group: entries.Bookmarks + string(reader), Name: name}
}

// Step stores a bookmark. It never moves one back, so a late repeat does no harm.
func Step(tx *machine.Tx, reader agreement.Party, data []byte) error {
	var mark payload.Bookmark
	if err := json.Unmarshal(data, &mark, json.RejectUnknownMembers(true)); err != nil {
		return errors.New(`a bookmark must look like {"name": "erp", "position": 17}`)
	}
	name, err := agreement.ParseParty(mark.Name)
	if err != nil {
		return fmt.Errorf("bookmark: %w", err)
	}
	old, found := entries.Get[uint64](tx, key(reader, string(name)))
	if !found {
		count := entries.Add(tx, "BOOKMARKS/"+string(reader), 1) // upper case, so it is no party's counter of agreements
		if count > maxBookmarks {
			return entries.Refusef(agreement.CodeLimit,
				"%s has %d named positions, which is the limit: use one of them", reader, maxBookmarks)
		}
	}
	entries.Put(tx, key(reader, string(name)), new(max(mark.Position, *old)))
	return nil
}

// Position returns a bookmark's position, or 0 if there is no such bookmark.
func Position(state *machine.State, reader agreement.Party, name string) (uint64, error) {
	position, _, err := entries.Read[uint64](state, key(reader, name))
	return *position, err
}
