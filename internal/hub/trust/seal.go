package trust

import (
	"fmt"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A SealKey publishes the key for which a party's documents are sealed, on condition that its present one is Replaces.
// It is apart from the member, so that no edit in a data folder changes it.
type SealKey struct {
	Party    agreement.Party `json:"party"`
	Key      string          `json:"key"`
	Replaces string          `json:"replaces,omitempty"`
}

func sealKeyOf(party agreement.Party) machine.Key {
	return machine.Key{Group: entries.SealKeys, Name: string(party)}
}

func setSealKey(tx *machine.Tx, k SealKey) {
	if present, _ := entries.Get[string](tx, sealKeyOf(k.Party)); *present != k.Replaces {
		return
	}
	entries.Put(tx, sealKeyOf(k.Party), &k.Key)
	if old := Members(tx)(k.Party); old != nil {
		m := *old
		m.Revision++ // by one, so that a change by the operator on its way here still wins
		note := Note{tx.Now().UTC(), string(k.Party), fmt.Sprintf("sealing key %.16s published", k.Key)}
		m.Notes = latestNotes(m.Notes, []Note{note})
		put(tx, memberKey(m.Name), &m)
	}
}

// ReadSealKey returns the key that a party has published, or "".
func ReadSealKey(state *machine.State, party agreement.Party) (string, error) {
	key, _, err := entries.Read[string](state, sealKeyOf(party))
	return *key, err
}
