// Package protocol is the conversation manager's state machine: one party's side of every conversation.
// It reads the party's mailbox and its own commands, and has no clock, no broker and no application code.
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
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/pip"
)

const (
	// MaxRetries bounds what a conversation remembers of its attempts. RosettaNet uses 3.
	MaxRetries = 15
	// MaxLimit keeps every sync's timeout, with its margin, within what the service accepts.
	MaxLimit = 365 * 24 * time.Hour
	// MinLimit is below what any broker can meet, so less is a slip of the unit.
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

// A Ref identifies a conversation, in the same way at both parties.
type Ref struct {
	ID        string          `json:"id"`
	PIP       pip.Code        `json:"pip"`
	Initiator agreement.Party `json:"initiator"`
	Responder agreement.Party `json:"responder"`
}

// Canonical returns r as it is compared.
func (r Ref) Canonical() (Ref, error) {
	var errs [4]error
	r.ID, errs[0] = agreement.ParseID(r.ID)
	r.PIP, errs[1] = pip.ParseCode(string(r.PIP))
	r.Initiator, errs[2] = agreement.ParseParty(string(r.Initiator))
	r.Responder, errs[3] = agreement.ParseParty(string(r.Responder))
	if err := errors.Join(errs[:]...); err != nil {
		return r, err
	}
	if r.Initiator == r.Responder {
		return r, fmt.Errorf("%s cannot hold a conversation with itself: name another party", r.Initiator)
	}
	return r, nil
}

// Key is where the conversation is kept. Conversations with one id form a group.
func (r Ref) Key() machine.Key {
	return machine.Key{Group: r.ID, Name: string(r.Initiator) + "/" + string(r.Responder) + "/" + string(r.PIP)}
}

// RefOf is the reverse of Key. It reports false for an entry that is no conversation.
func RefOf(key machine.Key) (Ref, bool) {
	initiator, rest, _ := strings.Cut(key.Name, "/")
	responder, code, ok := strings.Cut(rest, "/")
	return Ref{key.Group, pip.Code(code), agreement.Party(initiator), agreement.Party(responder)}, ok
}

// Scope is the scope of one of the conversation's agreements.
func (r Ref) Scope(mode Mode, sync Sync) string {
	return subject.ConversationScope + string(r.PIP) + "/" + string(r.Initiator) + "/" + string(mode) + "/" + string(sync)
}

// ParseScope finds the conversation that an agreement belongs to.
func ParseScope(t agreement.Terms) (ref Ref, mode Mode, sync Sync, ok bool) {
	parts := strings.Split(t.Scope, "/")
	if len(parts) != 5 || len(t.Parties) != 2 || t.Rule != agreement.All {
		return ref, mode, sync, false
	}
	ref = Ref{t.ID, pip.Code(parts[1]), t.Parties[0], t.Parties[1]}
	if string(ref.Initiator) != parts[2] {
		ref.Initiator, ref.Responder = ref.Responder, ref.Initiator
	}
	ref, err := ref.Canonical()
	mode, sync = Mode(parts[3]), Sync(parts[4])
	known := mode == Full && sync == Application || (mode == Full || mode == CommunicationOnly) && sync == Communication
	return ref, mode, sync, err == nil && known && t.Scope == ref.Scope(mode, sync)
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

// margin allows for the way of an outcome to the service.
func (t Terms) margin() time.Duration {
	return min(max(time.Duration(t.TimeToAck)/2, 2*time.Second), 5*time.Minute)
}

// Timeout is how long the other party has for its outcome, once this one has spoken.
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

// OutcomeDigest is what both parties' successes must carry: success is about the same terms and the same bytes.
func (t Terms) OutcomeDigest(request, response Digest) string {
	limits := fmt.Sprintf("%d %d %d %d", t.TimeToAck, t.TimeToPerform, t.TimeToValidate, t.Retries)
	var b []byte
	for _, field := range []string{string(t.Mode), limits, string(request), string(response)} {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(field))), field...)
	}
	return string(Sum(b))
}
