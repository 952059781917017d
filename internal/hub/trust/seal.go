package trust

import (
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
	if present, _ := entries.Get[string](tx, sealKeyOf(k.Party)); *present == k.Replaces {
		entries.Put(tx, sealKeyOf(k.Party), &k.Key)
	}
}

// ReadSealKey returns the key that a party has published, or "".
func ReadSealKey(state *machine.State, party agreement.Party) (string, error) {
	key, _, err := entries.Read[string](state, sealKeyOf(party))
	return *key, err
}
