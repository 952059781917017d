package protocol

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/pip"
)

const (
	// Version is that of the envelope. An absent one means 1.
	Version = 1
	// features rises when messages get fields that earlier releases may ignore.
	features = 1
)

// A Type says what a message, or an event of a timeline, is.
type Type string

// Actions and signals.
const (
	Request  Type = "request"
	Response Type = "response"
	Ack      Type = "ack"
	NAck     Type = "nack"
	Refuse   Type = "refuse"
	Delay    Type = "delay"  // the recipient cannot read the document yet, and keeps trying
	Reason   Type = "reason" // the real reason of what follows, in a sealed conversation
)

// A Message is an action or a signal. Its sender is known from the subject alone.
type Message struct {
	Version int  `json:"version,omitzero"`
	Type    Type `json:"type"`
	Ref
	// Digest and Attempt are an action's own, and those that a signal answers.
	Digest  Digest `json:"digest"`
	Attempt int    `json:"attempt"`

	Size    int         `json:"size,omitzero"`
	Terms   *Terms      `json:"terms,omitzero"`   // of a request
	Answers *RequestRef `json:"answers,omitzero"` // of a response
	Reason  string      `json:"reason,omitzero"`  // of a NAck, a refusal or a delay

	// Features is absent in the messages of release 0.1.0, which ignores the fields below.
	Features int `json:"features,omitzero"`
	// Final asks that the document which a NAck rejects is not sent again.
	Final       bool   `json:"final,omitzero"`
	DuplicateOf string `json:"duplicate_of,omitzero"` // of a signal for a request
	// StandIn says that a signal is from a stand-in, whose firm may get the document although no outcome says so.
	StandIn bool `json:"stand_in,omitzero"`
	// Seal takes the place of Size in a sealed action. Release 0.1.0 then looks for no large document, and rejects at once.
	Seal         Seal   `json:"sealed,omitzero"`
	SealedReason []byte `json:"sealed_reason,omitzero"`
}

// A RequestRef names the request that a response belongs to.
type RequestRef struct {
	Digest  Digest `json:"digest"`
	Attempt int    `json:"attempt"`
}

// ParseMessage reads an envelope, and skips its document. Unknown fields are a later release's, and are ignored.
func ParseMessage(data []byte) (Message, error) {
	var m Message
	err := json.Unmarshal(data, &m)
	switch {
	case m.Version < 0 || m.Version > Version:
		return m, refuse(agreement.CodeVersion,
			"version %d of the envelope is not known here: send version %d", m.Version, Version)
	case err != nil:
		return m, refuse(agreement.CodeMalformed, "not an envelope: %v", err)
	}
	if m.Ref, err = m.Canonical(); err != nil {
		return m, err
	}
	m.Reason, m.DuplicateOf = clipReason(m.Reason), asID(m.DuplicateOf)
	switch {
	case !slices.Contains([]Type{Request, Response, Ack, NAck, Refuse, Delay, Reason}, m.Type):
		return m, fmt.Errorf("unknown type %.40q", m.Type)
	case !m.Digest.valid():
		return m, errors.New("digest must be a SHA-256 in lower-case hex")
	case m.Attempt < 1 || m.Attempt > MaxRetries+1:
		return m, fmt.Errorf("attempt must be 1 to %d", MaxRetries+1)
	case m.Size < 0 || m.Size > pip.MaxDocumentBytes:
		return m, fmt.Errorf("size must be 0 to %d", pip.MaxDocumentBytes)
	case m.Seal != (Seal{}) && !m.Seal.valid():
		return m, errors.New("sealed needs the digest and the size of the sealed bytes, and the plain size")
	case m.Type == Reason && (len(m.SealedReason) == 0 || len(m.SealedReason) > maxSealedReasonBytes):
		return m, fmt.Errorf("sealed_reason must have 1 to %d bytes", maxSealedReasonBytes)
	case m.Type == Request && m.Terms == nil:
		return m, errors.New("a request needs terms")
	case m.Type == Response && m.Answers == nil:
		return m, errors.New("a response must say which request it answers")
	}
	return m, nil
}

func clipReason(reason string) string {
	return text.Clip(text.Sanitize(reason), agreement.MaxReasonBytes)
}

func listeners(names []agreement.Party) (set []agreement.Party, err error) {
	for _, name := range names {
		if name, err = agreement.ParseParty(string(name)); err != nil {
			return nil, fmt.Errorf("notify: %w", err)
		}
		set = append(set, name)
	}
	slices.Sort(set)
	set = slices.Compact(set)
	if len(set) > agreement.MaxNotify {
		return nil, fmt.Errorf("notify names %d listeners, and the limit is %d", len(set), agreement.MaxNotify)
	}
	return set, nil
}

func marshal[T any](v *T) []byte {
	data, err := json.Marshal(v, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // only for a type that JSON cannot express, which any test would show
	}
	return data
}

// Continues reports whether mail, or an output for it, is a valid message other than the first attempt of a request.
// The hub never throttles those.
func Continues(data []byte) bool {
	_, envelope, _ := Attachment(data)
	m, err := ParseMessage(envelope)
	return err == nil && (m.Type != Request || m.Attempt > 1)
}
