package protocol

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/pip"
)

const (
	// MaxStoredBytes is the size of the largest document once it is sealed.
	MaxStoredBytes = pip.MaxDocumentBytes + 64<<10
	// maxSealedReasonBytes has room for the longest reason once it is sealed.
	maxSealedReasonBytes = 3 << 10
	// maxSealedReasons allows each party a rejection of every attempt, and a withdrawal.
	maxSealedReasons = MaxRetries + 2
	// maxSealKeyBytes is longer than an X25519 recipient of age.
	maxSealKeyBytes = 128
	// reasonWait is how long an outcome waits for its sealed reason to reach a mailbox that is full.
	reasonWait = 2 * time.Second
)

// A Seal describes the sealed bytes that travel in the place of a document. It is zero for a plain one.
type Seal struct {
	Digest    Digest `json:"digest" cbor:"1,keyasint,omitempty"`
	Size      int    `json:"size" cbor:"2,keyasint,omitempty"`
	PlainSize int    `json:"plain_size" cbor:"3,keyasint,omitempty"`
}

// NewSeal describes the sealed form of a document.
func NewSeal(sealed, plain []byte) Seal { return Seal{Sum(sealed), len(sealed), len(plain)} }

func (s Seal) valid() bool {
	return s.Digest.valid() && s.Size > 0 && s.Size <= MaxStoredBytes && s.PlainSize >= 0 && s.PlainSize <= pip.MaxDocumentBytes
}

// Stored returns the hash and the size of the bytes that the hub has of a document.
func (d Document) Stored() (Digest, int) {
	if d.Seal != (Seal{}) {
		return d.Seal.Digest, d.Seal.Size
	}
	return d.Digest, d.Size
}

// Document describes the one in an action, without a position.
func (m Message) Document() Document {
	if m.Seal != (Seal{}) {
		return Document{Digest: m.Digest, Size: m.Seal.PlainSize, Seal: m.Seal}
	}
	return Document{Digest: m.Digest, Size: m.Size}
}

// Sealed reports whether the conversation's documents and reasons are sealed.
func (t Terms) Sealed() bool { return t.SealKey != "" }

// checkSeal refuses a document that is not of its conversation's sort. A plain response would give a sealed request away.
func (t Terms) checkSeal(seal Seal) error {
	switch sealed := seal != (Seal{}); {
	case sealed && !t.Sealed():
		return conflict("the conversation has begun without sealing, which stands")
	case !sealed && t.Sealed():
		return conflict("the conversation is sealed, and this document is not")
	}
	return nil
}

// Visible returns what the hub may see of a sealed document's header: its identity and its date. h may be nil.
func (h *Header) Visible() *Header {
	if h == nil {
		return nil
	}
	return &Header{Kind: h.Kind, Type: h.Type, Number: h.Number, Date: h.Date, Sequence: h.Sequence}
}

// KeyNotice is the notice, without its detail, that a counterpart's sealing key has changed.
func KeyNotice(self, with agreement.Party) Notice {
	return Notice{Cause: "key-changed", Ref: Ref{Initiator: with, Responder: self}}
}

// A SealedReason is the real reason of a verdict or a withdrawal. Event is how long the timeline was when it came.
type SealedReason struct {
	Event int    `cbor:"1,keyasint,omitempty"`
	Mine  bool   `cbor:"2,keyasint,omitempty"`
	Text  []byte `cbor:"3,keyasint"`
}

// FixedReason stands for a party's sealed reason in all that the hub can read.
func FixedReason(by agreement.Party) string { return fmt.Sprintf("(reason sealed by %s)", by) }

func (s *step) addReason(text []byte, mine bool) {
	count := 0
	for _, r := range s.Reasons {
		if r.Mine == mine {
			count++
		}
	}
	repeat := slices.ContainsFunc(s.Reasons, func(r SealedReason) bool { return bytes.Equal(r.Text, text) })
	if !repeat && count < maxSealedReasons {
		s.Reasons, s.changed = append(s.Reasons, SealedReason{len(s.Events), mine, text}), true
	}
}

// sendReason sends a sealed reason, if there is one, ahead of the signal that it explains. The outcomes of this step wait
// until it is stored, so that the other party has it when the result comes.
func (s *step) sendReason(text []byte) {
	if text == nil {
		return
	}
	s.addReason(text, true)
	s.holdsOutcomes = true
	s.sendMail(s.reasonMessage(text), Command{Verb: explained, Ref: s.Ref}.Encode(nil))
}

func (s *step) reasonMessage(text []byte) []byte {
	return marshal(&Message{
		Version: Version, Features: features, Type: Reason, Ref: s.Ref, Digest: s.request(), Attempt: 1, SealedReason: text,
	})
}

// repeatReasons sends this party's sealed reasons again, after a restore.
func (s *step) repeatReasons() {
	for _, r := range s.Reasons {
		if r.Mine {
			s.sendMail(s.reasonMessage(r.Text), nil)
		}
	}
}

func (s *step) onReason(msg Message) error {
	if s.Terms.Sealed() {
		s.addReason(msg.SealedReason, false)
	} else if !s.Marker() && !s.tx.Held() {
		return errors.New("the reason belongs to no sealed conversation")
	}
	return nil
}
