package decide

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/payload"
)

// feedEpochs lists the epochs. Its items also mark where each epoch begins in every other feed.
const feedEpochs = "EPOCHS"

// An epoch's id counts the microseconds from epochOrigin to its restore, and the positions in its feeds count on from the
// id. No feed grows by a million results a second, so positions only rise. They stay below 2^53 for 285 years.
var epochOrigin = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

var epochKey = machine.Key{Group: entries.Epoch}

// An epoch is the hub's history since a restore.
type epoch struct {
	ID       uint64     `cbor:"1,keyasint"`
	Backup   codec.Time `cbor:"2,keyasint"`
	Restored codec.Time `cbor:"3,keyasint"`
	// Reinstates means that the hub had credentials at the restore. Only then does it hold agreements, until it is Resumed.
	Reinstates bool       `cbor:"4,keyasint,omitempty"`
	Resumed    codec.Time `cbor:"5,keyasint,omitempty"`
	// Lists names the first [heldList].
	Lists agreement.Party `cbor:"6,keyasint,omitempty"`
}

func (e epoch) holding() bool { return e.Reinstates && e.Resumed == 0 }

// A restoreRecord is what a restore appends to the outcome log, on the hub's own subject.
type restoreRecord struct {
	Epoch  uint64    `json:"epoch"`
	Backup time.Time `json:"backup"`
}

// RestoreRecord returns the input that begins a new epoch. It must follow a hold.
func RestoreRecord(backup, now time.Time) []byte {
	id := max(now.Sub(epochOrigin).Microseconds(), 1)
	return fmt.Appendf(nil, `{"epoch":%d,"backup":%q}`, id, backup.UTC().Format(time.RFC3339Nano))
}

func isRestoreRecord(data []byte) bool { return bytes.HasPrefix(data, []byte(`{"epoch":`)) }

// currentEpoch returns an epoch with the id 0 if the hub was never restored.
func currentEpoch(tx *machine.Tx) epoch {
	entry, restored := tx.GetOpen(epochKey)
	if !restored {
		return epoch{}
	}
	e, err := codec.Decode[epoch](entry.Value)
	tx.Fail(err)
	return *e
}

func beginEpoch(tx *machine.Tx, data []byte) error {
	var r restoreRecord
	if json.Unmarshal(data, &r) != nil {
		return errors.New("this is no record of a restore")
	}
	last := currentEpoch(tx)
	e := epoch{
		ID: max(r.Epoch, last.ID+1), Backup: codec.At(r.Backup), Restored: codec.At(tx.Now()),
		Reinstates: trust.SigningKey(tx) != nil, Lists: last.Lists,
	}
	if e.holding() { // the queue's hold is on all deadlines, and this one ends for each agreement separately
		tx.EndHold()
	}
	entries.Put(tx, epochKey, &e)
	listed := machine.Key{Group: entries.Epoch, Name: fmt.Sprint(e.ID)}
	tx.Put(listed, machine.Entry{Value: codec.Encode(&e), Closed: true}, feedEpochs)
	return nil
}

// A handBack says in which epoch, and when, a party last handed back its results.
type handBack struct {
	Epoch uint64     `cbor:"1,keyasint"`
	At    codec.Time `cbor:"2,keyasint"`
}

func handBackKey(party agreement.Party) machine.Key {
	return machine.Key{Group: entries.HandBacks, Name: string(party)}
}

// parseHandBack tells a [payload.HandBack] from a result, which has the same subject.
func parseHandBack(data []byte) (epoch uint64, ok bool) {
	var h payload.HandBack
	err := json.Unmarshal(data, &h, json.RejectUnknownMembers(true))
	return h.Epoch, err == nil && h.Epoch != 0
}

func recordHandBack(tx *machine.Tx, party agreement.Party, id uint64) error {
	if current := currentEpoch(tx).ID; id != current {
		return entries.Refusef(agreement.CodeConflict, "the hub is in epoch %d, not %d: hand back all results again", current, id)
	}
	if last, _ := entries.Get[handBack](tx, handBackKey(party)); last.Epoch != id {
		entries.Put(tx, handBackKey(party), &handBack{id, codec.At(tx.Now())})
		release(tx, party)
	}
	return nil
}

// Epoch returns the current epoch, without what depends on who asks.
func Epoch(state *machine.State) (payload.Epoch, error) {
	e, _, err := entries.Read[epoch](state, epochKey)
	return payload.Epoch{
		ID: e.ID, Backup: e.Backup.Time(), Restored: e.Restored.Time(), Reinstates: e.Reinstates,
		Held: state.Head().Held || e.holding(),
	}, err
}

// HandedBack reports whether a party has handed back its results in an epoch.
func HandedBack(state *machine.State, party agreement.Party, epoch uint64) (bool, error) {
	last, found, err := entries.Read[handBack](state, handBackKey(party))
	return found && last.Epoch == epoch, err
}
