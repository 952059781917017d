package bridging

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

const version = 1

// InlineBytes is the largest blob that a command carries. Two of them fit one message in base64.
const InlineBytes = 256 << 10

// A Blob refers to bytes: in the command at its position if they are small, and otherwise in the party's object store.
type Blob = protocol.Document

// A Stored is a message as its transport has it.
type Stored struct {
	Header string `json:"header,omitzero" cbor:"1,keyasint,omitempty"`
	Body   Blob   `json:"body,omitzero" cbor:"2,keyasint,omitempty"`
	// RNIF marks a message of that transport, and Key decrypts it.
	RNIF bool   `json:"rnif,omitzero" cbor:"3,keyasint,omitempty"`
	Key  []byte `json:"key,omitzero" cbor:"4,keyasint,omitempty"`
}

// A Command is the bridge's input. One of the fields below ID says what it does.
type Command struct {
	Version int             `json:"version,omitzero"`
	With    agreement.Party `json:"with"`
	ID      ID              `json:"id"`

	// Received stores a message. With ReplyTo, its reply is sent there, also after a repeat.
	Received *Incoming `json:"received,omitzero"`
	ReplyTo  string    `json:"reply_to,omitzero"`
	// Batch and Answer are what a message has in it, and Read says that there is no more.
	Batch  *Batch  `json:"batch,omitzero"`
	Answer *Answer `json:"answer,omitzero"`
	Read   bool    `json:"read,omitzero"`
	// CopyOf says that the document whose digest is ID has the content of this conversation's request.
	CopyOf *protocol.Ref `json:"copy_of,omitzero"`

	// Send takes a conversation's request. Packed has the whole entry, so that it also brings one back after a restore.
	Send   *Outgoing `json:"send,omitzero"`
	Packed *Outgoing `json:"packed,omitzero"`
	Sent   *Sent     `json:"sent,omitzero"`
	// Receipt has come by itself, and not as the reply to a transmission.
	Receipt *Receipt `json:"receipt,omitzero"`

	// Action and Failure are what a message says about the [Instance] with the ID.
	Action  *Action  `json:"action,omitzero"`
	Failure *Failure `json:"failure,omitzero"`

	Ended *End `json:"ended,omitzero"`
}

// Blobs returns those that the command brings. There are at most two.
func (c *Command) Blobs() []*Blob {
	switch {
	case c.Received != nil:
		return []*Blob{&c.Received.Raw.Body}
	case c.Packed != nil:
		return []*Blob{&c.Packed.Packed.Message.Body, &c.Packed.Packed.Covered.Body}
	case c.Sent != nil && c.Sent.Receipt != nil:
		return []*Blob{&c.Sent.Receipt.Raw.Body}
	case c.Receipt != nil:
		return []*Blob{&c.Receipt.Raw.Body}
	}
	return nil
}

// Describe returns the blob for some bytes. The machine adds its position.
func Describe(body []byte) Blob { return Blob{Digest: protocol.Sum(body), Size: len(body)} }

type carrier struct {
	Inline map[protocol.Digest][]byte `json:"inline,omitempty"`
}

// Encode returns the command as an element of input. bodies are the bytes of its Blobs, of which it carries the small ones.
func (c Command) Encode(bodies ...[]byte) []byte {
	inline := map[protocol.Digest][]byte{}
	for i, body := range bodies {
		if len(body) > 0 && len(body) <= InlineBytes {
			inline[c.Blobs()[i].Digest] = body
		}
	}
	data, err := json.Marshal(&struct {
		Command
		carrier
	}{c, carrier{inline}}, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if err != nil {
		panic(err) // only for a type that JSON cannot express, which any test would show
	}
	return data
}

// Inline returns a small blob from the command at its position.
func Inline(element []byte, b Blob) ([]byte, error) {
	var c carrier
	err := json.Unmarshal(element, &c)
	if err == nil && len(c.Inline[b.Digest]) != b.Size {
		err = fmt.Errorf("the input at %v does not hold the message that it should", b.At())
	}
	return c.Inline[b.Digest], err
}

// digestMark stands before the digest in what [Cite] returns.
const digestMark = ", sha256 "

// Cite names a message in an outcome. The digest ties the message to the signed result.
func Cite(name string, s Stored) string {
	const maxName = 300
	return text.Clip(text.SingleLine(name), maxName) + digestMark + string(s.Body.Digest)
}

// Cited returns the digest in what Cite has returned, or "".
func Cited(inferred string) protocol.Digest {
	if i := strings.LastIndex(inferred, digestMark); i >= 0 {
		return protocol.Digest(inferred[i+len(digestMark):])
	}
	return ""
}

// FindStored returns the received message or receipt with a digest, or nil.
func FindStored(get Getter, with agreement.Party, digest protocol.Digest) (*Stored, error) {
	return find[Stored](get, keyOf(kindStored, with, ID(digest)))
}
