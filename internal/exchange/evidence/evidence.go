// Package evidence is the file that proves one agreement offline, and the file of keys that it is checked against.
package evidence

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

const version = 1

// A file has no free byte: the result is signed, the conversation hashes to a digest in it, and the layout is fixed.
type file struct {
	Evidence     int            `json:"evidence"`
	Conversation *Preimage      `json:"conversation,omitzero"`
	Result       jsontext.Value `json:"result"`
}

// A Preimage is what a conversation's digest stands for.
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

// Write returns the evidence of a result. p is from the conversation whose result it is, or nil.
func Write(result agreement.Result, p *Preimage) ([]byte, error) {
	f := file{Evidence: version, Result: result.Bytes()}
	if p != nil && result.Succeeded() && p.digest() == result.Digest() {
		f.Conversation = p
	}
	return f.encode()
}

// A Proof is evidence that has been verified.
type Proof struct {
	Result agreement.Result
	// Proven are the parties whose outcomes their own pinned keys prove.
	Proven []agreement.Party
	// Documents are the SHA-256 of what was agreed on, by "request" and "response", or by "document".
	Documents map[string]string
}

func parse(data []byte) (f file, result agreement.Result, err error) {
	if err := json.Unmarshal(data, &f); err != nil || f.Evidence == 0 {
		return f, result, errors.New(`it is not a file that "partner evidence" wrote, or it has been changed`)
	}
	if f.Evidence != version {
		return f, result, fmt.Errorf("it has format %d, and this release knows %d: it is newer, or has been changed", f.Evidence, version)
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
	p = Proof{Result: result, Documents: map[string]string{}}
	if p.Proven, err = result.Verify(pinned); err != nil {
		return p, err
	}
	switch c := f.Conversation; {
	case c != nil && (!result.Succeeded() || c.digest() != result.Digest()):
		return p, errors.New("its conversation is not the one that was agreed on")
	case c != nil:
		p.Documents["request"] = string(c.Request)
		if c.Response != "" {
			p.Documents["response"] = string(c.Response)
		}
	case result.Succeeded() && result.Digest() != "" && !subject.IsConversation(result.Scope):
		p.Documents["document"] = strings.TrimPrefix(strings.ToLower(result.Digest()), "sha256:")
	}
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
	source, err := text.Decode(data)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range strings.Lines(source) {
		number++
		raw := []byte(strings.TrimSpace(line))
		if f := (file{}); json.Unmarshal(raw, &f) == nil && f.Evidence != 0 {
			raw = f.Result
		}
		if i := bytes.LastIndex(raw, []byte(`,"position":`)); i >= 0 && !bytes.Contains(raw[i:], []byte(`"signature"`)) {
			raw = append(raw[:i], '}')
		}
		if len(raw) == 0 {
			continue
		}
		result, err := agreement.ParseResult(raw)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		results = append(results, result)
	}
	return results, nil
}

// Hub stands for the hub in a file of keys. No party can have that name.
const Hub = "@hub"

// ReadKeys adds lines of the form "NAME KEY" to the pinned keys. "#" starts a comment.
func ReadKeys(data []byte, pinned *agreement.Keys) error {
	source, err := text.Decode(data)
	if err != nil {
		return err
	}
	number := 0
	for line := range strings.Lines(source) {
		number++
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 0 {
			if err := pin(fields, pinned); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
		}
	}
	return nil
}

func pin(fields []string, pinned *agreement.Keys) error {
	if len(fields) != 2 {
		return errors.New(`write a name and a key, as "partner keys" prints them`)
	}
	key, err := keys.ParsePublic(fields[1])
	if err != nil {
		return err
	}
	if fields[0] == Hub {
		pinned.Hub = append(pinned.Hub, agreement.PublicKey(key))
		return nil
	}
	party, err := agreement.ParseParty(fields[0])
	pinned.Parties[party] = append(pinned.Parties[party], agreement.PublicKey(key))
	return err
}
