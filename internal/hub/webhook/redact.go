package webhook

import (
	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// redact removes the secret, and the URL, which may hold a token.
func (h *Hook) redact() { h.URL, h.Secret = "https://redacted.invalid", "" }

// Redact returns an element of the log without what would let its reader pose as the hub to a receiver.
func Redact(element []byte) ([]byte, error) {
	var c Command
	if json.Unmarshal(element, &c) != nil || c.Hook == nil && c.Error == "" {
		return element, nil
	}
	if c.Hook != nil {
		c.Hook.redact()
	}
	if c.Error != "" {
		c.Error = redactedError
	}
	return json.Marshal(&c)
}

// redactedError replaces an error, which may quote the URL.
const redactedError = "redacted"

// RedactEntry is Redact for a change in the journal.
func RedactEntry(c *machine.Change) error {
	switch {
	case c.Entry.Deleted:
	case c.Key.Group == entries.Hooks:
		hook, err := codec.Decode[Hook](c.Entry.Value)
		hook.redact()
		c.Entry.Value = codec.Encode(hook)
		return err
	case IsDelivery(c.Key):
		d, err := codec.Decode[delivery](c.Entry.Value)
		if d.Error != "" {
			d.Error = redactedError
		}
		c.Entry.Value = codec.Encode(d)
		return err
	}
	return nil
}
