package protocol

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/pip"
)

const (
	// MaxRetries bounds what a conversation remembers of its attempts. RosettaNet uses 3.
	MaxRetries = 15
	// MaxLimit keeps every sync's timeout, with its margin, within what the service accepts.
	MaxLimit = 365 * 24 * time.Hour
	// MinLimit is already too short for any broker, so less must be an error in the unit.
	MinLimit = time.Millisecond
)

// A Mode says which syncs end a conversation.
type Mode string

// The modes.
const (
	Full              Mode = "full"
	CommunicationOnly Mode = "communication"
	None              Mode = "none"
)

// ParseMode reads a mode in either letter case. Empty means Full.
func ParseMode(s string) (Mode, error) {
	switch mode := Mode(strings.ToLower(strings.TrimSpace(s))); mode {
	case "":
		return Full, nil
	case Full, CommunicationOnly, None:
		return mode, nil
	}
	return "", fmt.Errorf("unknown sync mode %.40q: use full, communication or none", s)
}

// A Sync is one of a conversation's two agreements.
type Sync string

// The syncs.
const (
	Communication Sync = "communication"
	Application   Sync = "application"
)

// Final is the sync on which applications act. Mode none has none.
func (m Mode) Final() Sync {
	return map[Mode]Sync{Full: Application, CommunicationOnly: Communication}[m]
}

// Terms travel with the request, so that both sides keep the limits that the conversation began with.
type Terms struct {
	Mode           Mode              `json:"sync" cbor:"1,keyasint"`
	TimeToAck      duration.Duration `json:"time_to_ack" cbor:"2,keyasint,omitempty"`
	TimeToPerform  duration.Duration `json:"time_to_perform,omitzero" cbor:"3,keyasint,omitempty"`
	TimeToValidate duration.Duration `json:"time_to_validate" cbor:"4,keyasint,omitempty"`
	Retries        int               `json:"retries" cbor:"5,keyasint,omitempty"`
	Notify         []agreement.Party `json:"notify,omitempty" cbor:"6,keyasint,omitempty"`
	RetryOf        string            `json:"retry_of,omitempty" cbor:"7,keyasint,omitempty"`
	About          *Report           `json:"about,omitzero" cbor:"8,keyasint,omitempty"`
	// FirstID and Attempt are set for a retry whose id is their [AttemptID].
	FirstID string `json:"first_id,omitempty" cbor:"9,keyasint,omitempty"`
	Attempt int    `json:"attempt,omitzero" cbor:"10,keyasint,omitempty"`
	// SealKey makes the conversation sealed. It is the initiator's public key, which only counts if it is the pinned one.
	SealKey string `json:"seal_key,omitempty" cbor:"11,keyasint,omitempty"`
}

// NewTerms returns the terms with these limits.
func NewTerms(mode Mode, l pip.Limits) Terms {
	return Terms{
		Mode: mode, Retries: l.Retries, TimeToAck: duration.Duration(l.TimeToAck),
		TimeToPerform: duration.Duration(l.TimeToPerform), TimeToValidate: duration.Duration(l.TimeToValidate),
	}
}

// Limits is the reverse of NewTerms.
func (t Terms) Limits() pip.Limits {
	return pip.Limits{
		Retries: t.Retries, TimeToAck: time.Duration(t.TimeToAck),
		TimeToPerform: time.Duration(t.TimeToPerform), TimeToValidate: time.Duration(t.TimeToValidate),
	}
}

// TwoAction reports whether a response is due.
func (t Terms) TwoAction() bool { return t.TimeToPerform != 0 }

// Canonical checks t, and returns it as it is stored.
func (t Terms) Canonical() (Terms, error) {
	var err error
	if t.Mode, err = ParseMode(string(t.Mode)); err != nil {
		return t, err
	}
	if t.Retries < 0 || t.Retries > MaxRetries {
		return t, fmt.Errorf("retries must be 0 to %d, not %d", MaxRetries, t.Retries)
	}
	limit := func(name string, d duration.Duration, most time.Duration) {
		if time.Duration(d) < MinLimit || time.Duration(d) > most {
			err = fmt.Errorf("the time to %s must be between %v and %v, not %v", name, MinLimit, duration.Duration(most), d)
		}
	}
	limit("validate", t.TimeToValidate, MaxLimit)
	if t.TwoAction() {
		limit("perform", t.TimeToPerform, MaxLimit)
	}
	limit("acknowledge", t.TimeToAck, MaxLimit/time.Duration(t.Retries+1))
	if err != nil {
		return t, err
	}
	if len(t.SealKey) > maxSealKeyBytes {
		return t, errors.New("the sealing key is too long for an X25519 recipient of age")
	}
	if t.RetryOf != "" {
		if t.RetryOf, err = agreement.ParseID(t.RetryOf); err != nil {
			return t, fmt.Errorf("retry of: %w", err)
		}
	}
	if t.About != nil {
		if t.About, err = t.About.canonical(); err != nil {
			return t, fmt.Errorf("about: %w", err)
		}
	}
	t.Notify, err = listeners(t.Notify)
	return t, err
}

// margin allows for the time that an outcome takes to reach the service.
func (t Terms) margin() time.Duration {
	return min(max(time.Duration(t.TimeToAck)/2, 2*time.Second), 5*time.Minute)
}

// Timeout is how long the other party has to submit its outcome, once this one has submitted its own.
func (t Terms) Timeout(sync Sync) time.Duration {
	if sync == Application {
		return time.Duration(t.TimeToValidate) + t.margin()
	}
	return time.Duration(t.Retries+1)*time.Duration(t.TimeToAck) + t.margin()
}

// A Digest is the SHA-256 of a document, in lower-case hex.
type Digest string

// Sum returns a document's digest.
func Sum(document []byte) Digest {
	sum := sha256.Sum256(document)
	return Digest(hex.EncodeToString(sum[:]))
}

func (d Digest) valid() bool {
	return len(d) == 2*sha256.Size && strings.Trim(string(d), "0123456789abcdef") == ""
}

// OutcomeDigest is the digest in both parties' successes, which ensures that they mean the same terms and bytes.
func (t Terms) OutcomeDigest(request, response Digest) string {
	limits := fmt.Sprintf("%d %d %d %d", t.TimeToAck, t.TimeToPerform, t.TimeToValidate, t.Retries)
	var b []byte
	for _, field := range []string{string(t.Mode), limits, string(request), string(response)} {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(field))), field...)
	}
	return string(Sum(b))
}
