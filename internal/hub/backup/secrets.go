package backup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/secrets"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// keysWait allows for a slow link. It is spent in full only if no node has the keys.
const keysWait = 10 * time.Second

// fetchKeys returns the keyring of a running node. It is empty if the hub has no credentials, or no node runs.
func fetchKeys(ctx context.Context, inv *inventory.Inventory) (keyring trust.Keyring) {
	ctx, cancel := context.WithTimeout(ctx, keysWait)
	defer cancel()
	secrets.Exchange(ctx, inv.Hub().JS.Conn(), inv.Namespace, trust.Keyring{}, func(r secrets.Reply) bool {
		keyring = r.Keyring
		return true
	})
	return keyring
}

// demandKeys fails a backup that could not be served, since its journal names a key that the keyring lacks.
func demandKeys(keyring trust.Keyring) func(*jetstream.RawStreamMsg) error {
	return func(m *jetstream.RawStreamMsg) error {
		record, err := machine.DecodeRecord(m.Data)
		if err != nil {
			return nil //nolint:nilerr // Check reports it, and the copy may be the only evidence
		}
		for _, c := range record.Changes {
			if key, outside := trust.SecretOutsideLog(c); outside && keyring.Chain.Index(key) < 0 {
				return hint.Wrap(errors.New("no node has given the hub's private keys, without which a backup cannot be served"),
					`see that "synservice serve" runs, and back up again`)
			}
		}
		return nil
	}
}

// WriteForAudit is Write for the hub's log and journal alone, without anything that signs: its keys, and those of webhooks.
func WriteForAudit(ctx context.Context, inv *inventory.Inventory, w io.Writer, progress Progress) (Summary, error) {
	h := head{Magic: magic, Version: keysVersion, Namespace: inv.Namespace, Taken: codec.At(time.Now()), ForAudit: true}
	hub := inv.Hub()
	records, err := hub.Journal(ctx) // first, so that all that it has read is in the log
	if err != nil {
		return Summary{}, err
	}
	log, err := hub.Input(ctx)
	if err != nil {
		return Summary{}, err
	}
	redactLog := func(m *jetstream.RawStreamMsg) (err error) {
		switch m.Subject {
		case inv.Namespace.Trust():
			m.Data, err = redactElements(m.Data, trust.Redact)
		case hub.Queue.Self():
			m.Data, err = redactElements(m.Data, webhook.Redact)
		}
		return err
	}
	return write(ctx, h, []part{
		{hub, journal, records, records.CachedInfo().State.LastSeq, redactRecord},
		{hub, input, log, log.CachedInfo().State.LastSeq, redactLog},
	}, time.Time{}, w, progress)
}

func redactElements(data []byte, redact func([]byte) ([]byte, error)) ([]byte, error) {
	for _, element := range machine.Split(data) {
		redacted, err := redact(element)
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(redacted, element) {
			data = bytes.Replace(data, element, redacted, 1)
		}
	}
	return data, nil
}

func redactRecord(m *jetstream.RawStreamMsg) error {
	record, err := machine.DecodeRecord(m.Data)
	if err != nil {
		return fmt.Errorf("record %d of the hub's journal: %w", m.Sequence, err)
	}
	for i := range record.Changes {
		if err := cmp.Or(trust.RedactEntry(&record.Changes[i]), webhook.RedactEntry(&record.Changes[i])); err != nil {
			return err
		}
	}
	m.Data = record.Encode()
	return nil
}

// addKeys merges the keyring in a backup's head into the registry of its journal.
func (p *Plan) addKeys(encoded []byte) (err error) {
	if encoded == nil {
		return nil
	}
	var keyring trust.Keyring
	if json.Unmarshal(encoded, &keyring) != nil || !keyring.Valid() {
		return errors.New("the backup is damaged: its keys are unreadable")
	}
	p.registry = cmp.Or(p.registry, new(trust.Registry))
	p.registry.Keyring, err = keyring.With(p.registry.Keyring)
	return err
}
