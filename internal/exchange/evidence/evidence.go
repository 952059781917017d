// Package evidence writes and verifies the file that proves one agreement offline, and reads files of pinned keys.
package evidence

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

// The formats. The second is for a failure that names its document, which release 0.1.0 would take for a forgery.
// The third has what a bridge has exchanged with the other firm.
const version, failureVersion, bridgeVersion = 1, 2, 3

// No byte of a file can change unnoticed: the result is signed, the conversation hashes to its digest, and the layout is
// fixed.
type file struct {
	Evidence     int            `json:"evidence"`
	Conversation *Preimage      `json:"conversation,omitzero"`
	Result       jsontext.Value `json:"result"`
	Bridge       *Exchange      `json:"bridge,omitzero"`
}

// An Exchange has the messages that a stand-in's outcome rests on.
type Exchange struct {
	// Received is the message or the receipt that the outcome names.
	Received Message `json:"received"`
	// Sent is what the MIC of our own message covers, and MDN is its receipt, unless that is in Received.
	Sent *Message `json:"sent,omitzero"`
	MDN  *Message `json:"mdn,omitzero"`
	// Request is our document, if Sent does not have it byte for byte. Number is then any control number that it was given.
	Request []byte `json:"request,omitzero"`
	Number  uint64 `json:"control_number,omitzero"`
	// RNIF means that the messages are RNIF's. Earlier is then the firm's message before Received, if it has sent one.
	RNIF    bool     `json:"rnif,omitzero"`
	Earlier *Message `json:"earlier,omitzero"`
}

// A Message is a MIME entity as it has travelled, without its encryption. A file has no header.
type Message struct {
	Header []byte `json:"header"`
	Body   []byte `json:"body"`
	// Key decrypts this message alone. RNIF signs after it encrypts, so its messages stay encrypted.
	Key []byte `json:"content_key,omitzero"`
}

// A Preimage is the terms and the document hashes from which a conversation's outcome digest is computed.
type Preimage struct {
	Terms    protocol.Terms  `json:"terms"`
	Request  protocol.Digest `json:"request_sha256"`
	Response protocol.Digest `json:"response_sha256,omitempty"`
}

func (f file) encode() ([]byte, error) {
	if c := f.Conversation; c != nil { // only what the digest covers
		f.Conversation = &Preimage{protocol.NewTerms(c.Terms.Mode, c.Terms.Limits()), c.Request, c.Response}
	}
	data, err := json.Marshal(&f, jsontext.PreserveRawStrings(true))
	return append(data, '\n'), err
}

func (p *Preimage) digest() string { return p.Terms.OutcomeDigest(p.Request, p.Response) }

// provenBy reports whether a result covers the preimage. For a failure, the digest of any one outcome does.
func (p *Preimage) provenBy(result agreement.Result) bool {
	if result.Succeeded() {
		return p.digest() == result.Digest()
	}
	covers := func(party agreement.Party) bool { return result.Outcomes[party].Digest == p.digest() }
	return slices.ContainsFunc(result.Parties, covers)
}

func (f file) format(result agreement.Result) int {
	if f.Bridge != nil {
		return bridgeVersion
	}
	if f.Conversation != nil && !result.Succeeded() {
		return failureVersion
	}
	return version
}

// Write returns the evidence of a result. p describes the result's conversation, and is nil if it has none.
func Write(result agreement.Result, p *Preimage) ([]byte, error) { return WriteBridged(result, p, nil) }

// WriteBridged is Write with the messages of a bridge, unless x is nil.
func WriteBridged(result agreement.Result, p *Preimage, x *Exchange) ([]byte, error) {
	f := file{Result: result.Bytes(), Bridge: x}
	if p != nil && !p.provenBy(result) { // an outcome of failure covers only the request
		p = &Preimage{Terms: p.Terms, Request: p.Request}
	}
	if p != nil && p.provenBy(result) {
		f.Conversation = p
	}
	f.Evidence = f.format(result)
	return f.encode()
}

// A Proof is evidence that has been verified.
type Proof struct {
	Result agreement.Result
	// Proven are the parties whose outcomes their own pinned keys prove.
	Proven []agreement.Party
	// Documents are the SHA-256 of each document that the result is about.
	// The keys are "request" and "response", or else "document".
	Documents map[string]string
	// DocumentsSigned means that one of the proven outcomes covers them, so that they do not rest on the hub's word.
	DocumentsSigned bool
	// Bridge is not verified here. With it, the result is not verified either if no key of the hub is pinned.
	Bridge *Exchange
}

func parse(data []byte) (f file, result agreement.Result, err error) {
	if err := json.Unmarshal(data, &f); err != nil || f.Evidence == 0 {
		return f, result, errors.New(`it is not a file that "partner evidence" wrote, or it has been changed`)
	}
	if f.Evidence > bridgeVersion {
		return f, result, fmt.Errorf("it has format %d, and this release knows %d: it is newer, or has been changed",
			f.Evidence, bridgeVersion)
	}
	if canonical, err := f.encode(); err != nil || !bytes.Equal(canonical, data) {
		return f, result, errors.New("it has been changed, if only in its layout or line ends")
	}
	result, err = agreement.ParseResult(f.Result)
	return f, result, err
}

// Verify checks evidence against pinned keys.
func Verify(data []byte, pinned agreement.Keys) (p Proof, err error) {
	f, result, err := parse(data)
	if err != nil {
		return p, err
	}
	p = Proof{Result: result, Documents: map[string]string{}, Bridge: f.Bridge}
	if f.Bridge == nil || len(pinned.Hub) > 0 {
		if p.Proven, err = result.Verify(pinned); err != nil {
			return p, err
		}
	}
	var digest string
	switch c := f.Conversation; {
	case f.Evidence != f.format(result):
		return p, errors.New("its format has been changed")
	case c != nil && !c.provenBy(result):
		return p, errors.New("its conversation is not the one that the result is about")
	case c != nil:
		digest, p.Documents["request"] = c.digest(), string(c.Request)
		if c.Response != "" {
			p.Documents["response"] = string(c.Response)
		}
	case result.Succeeded() && result.Digest() != "" && !subject.IsConversation(result.Scope):
		digest = result.Digest()
		p.Documents["document"] = strings.TrimPrefix(strings.ToLower(digest), "sha256:")
	}
	covers := func(party agreement.Party) bool { return result.Outcomes[party].Digest == digest }
	p.DocumentsSigned = digest != "" && slices.ContainsFunc(p.Proven, covers)
	return p, nil
}

// Identify returns which of the agreed documents these bytes are.
func (p Proof) Identify(document []byte) (string, bool) {
	sum := string(protocol.Sum(document))
	for _, role := range []string{"request", "response", "document"} {
		if p.Documents[role] == sum {
			return role, true
		}
	}
	return "", false
}

// Results returns the results in evidence, or in lines that a command printed with --json.
func Results(data []byte) (results []agreement.Result, err error) {
	err = eachLine(data, func(line string) error {
		raw := []byte(strings.TrimSpace(line))
		if f := (file{}); json.Unmarshal(raw, &f) == nil && f.Evidence != 0 {
			raw = f.Result
		}
		// "partner watch" and "partner send" append fields, which the signature does not cover.
		for _, first := range []string{`,"position":`, `,"number":`} {
			if i := bytes.LastIndex(raw, []byte(first)); i >= 0 && !bytes.Contains(raw[i:], []byte(`"signature":`)) {
				raw = append(raw[:i], '}')
			}
		}
		if len(raw) == 0 {
			return nil
		}
		result, err := agreement.ParseResult(raw)
		results = append(results, result)
		return err
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

// eachLine calls take with each line of a text file, and adds the line's number to its error.
func eachLine(data []byte, take func(line string) error) error {
	source, err := text.Decode(data)
	if err != nil {
		return err
	}
	for i, line := range strings.Split(source, "\n") {
		if err := take(line); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}

// ReadKeys adds lines of the form "NAME KEY" to the pinned keys. "#" starts a comment.
func ReadKeys(data []byte, pinned *agreement.Keys) error {
	return eachLine(data, func(line string) error { return pin(line, pinned) })
}

func pin(line string, pinned *agreement.Keys) error {
	line, _, _ = strings.Cut(line, "#")
	fields := strings.Fields(line)
	if len(fields) == 0 {
		return nil
	}
	if len(fields) != 2 {
		return errors.New(`write a name and a key, as "partner keys" prints them`)
	}
	key, err := keys.ParsePublic(fields[1])
	if err != nil {
		return err
	}
	if fields[0] == keys.HubName {
		pinned.Hub = append(pinned.Hub, agreement.PublicKey(key))
		return nil
	}
	party, err := agreement.ParseParty(fields[0])
	pinned.Parties[party] = append(pinned.Parties[party], agreement.PublicKey(key))
	return err
}

// StolenComment marks a key of the hub that was stolen. It is a comment, so that release 0.1.0 reads the file too.
const StolenComment = "# stolen"

// StolenKeys returns the keys in a file that have that mark.
func StolenKeys(data []byte) (stolen []keys.Public) {
	_ = eachLine(data, func(line string) error { // ReadKeys reports any error
		if fields := strings.Fields(line); strings.Contains(line, StolenComment) && len(fields) > 2 && fields[0] == keys.HubName {
			stolen = append(stolen, keys.Public(fields[1]))
		}
		return nil
	})
	return stolen
}
