package webhook

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Reminder tells a party that a document awaits its answer, or that an agreement awaits its outcome.
type Reminder struct {
	Party agreement.Party `json:"party"`
	ID    string          `json:"id"`
	Until time.Time       `json:"until,omitzero"`
	// Near means that a quarter of the time is left, or less.
	Near bool `json:"near,omitzero"`
	// Agreement is the key of a plain agreement. The fields below it are those of a conversation.
	Agreement agreement.Key   `json:"key,omitzero"`
	PIP       string          `json:"pip,omitzero"`
	Initiator agreement.Party `json:"initiator,omitzero"`
	Responder agreement.Party `json:"responder,omitzero"`
	Kind      string          `json:"kind,omitzero"`
	Number    string          `json:"number,omitzero"`
	Document  string          `json:"sha256,omitzero"`
	// At is when it was stored.
	At time.Time `json:"at,omitzero"`
}

const reminderPrefix = "reminder_"

// Key names a reminder's delivery, in the place of an agreement's key.
func (r Reminder) Key() agreement.Key {
	sum := sha256.Sum256(fmt.Appendln(nil, r.Party, r.Near, r.Agreement, r.PIP, r.Initiator, r.Responder, r.Document, r.ID))
	return agreement.Key(reminderPrefix + hex.EncodeToString(sum[:16]))
}

// IsReminder reports whether a delivery's key is that of a reminder.
func IsReminder(key agreement.Key) bool { return strings.HasPrefix(string(key), reminderPrefix) }

func reminderKey(key agreement.Key) machine.Key {
	return machine.Key{Group: entries.Reminders + string(key)}
}

// remind starts a reminder's delivery, unless it has had one.
func remind(tx *machine.Tx, r Reminder) error {
	key := r.Key()
	hook, _ := entries.Get[Hook](tx, hookKey(r.Party))
	if _, known := tx.Get(reminderKey(key)); known || !hook.Reminders {
		return nil
	}
	r.At = tx.Now().UTC()
	data, err := json.Marshal(&r)
	if err != nil {
		return err
	}
	tx.Put(reminderKey(key), machine.Entry{Value: data, Closed: true})
	tx.Put(idKey(key), machine.Entry{Value: []byte(r.ID), Closed: true})
	schedule(tx, deliveryKey(r.Party, key), &delivery{})
	return nil
}

// ReadReminder returns a stored reminder as JSON, or nil.
func ReadReminder(state *machine.State, key agreement.Key) ([]byte, error) {
	if !IsReminder(key) {
		return nil, nil
	}
	entry, _, err := state.Get(reminderKey(key))
	return entry.Value, err
}
