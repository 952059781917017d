package protocol

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/queue/machine"
)

// InlineBytes is the largest document that fits one message in base64. A larger one goes through the object store.
const InlineBytes = 512 << 10

// SlowInlineBytes is the largest document that a command carries over a slow link. An inline document crosses that link
// three times in base64: into the sender's input, out of it, and into the mailbox. So a larger one goes into the object
// store, and the hub adds it to the action.
const SlowInlineBytes = 5 << 10

// documentField cannot occur inside a string, where " is escaped.
const documentField = `,"document":`

// HasDocument reports whether a command that this program wrote, or an action, carries its document.
func HasDocument(element []byte) bool { return bytes.Contains(element, []byte(documentField)) }

// Inlines reports whether m is an action whose recipient expects the document inside it.
func (m Message) Inlines() bool {
	_, size := m.Document().Stored()
	return (m.Type == Request || m.Type == Response) && size > 0 && size <= InlineBytes
}

// Embed adds a document to an envelope that has none.
func Embed(envelope, document []byte) []byte {
	open := bytes.TrimSuffix(bytes.TrimSpace(envelope), []byte("}"))
	return append(base64.StdEncoding.AppendEncode(slices.Concat(open, []byte(documentField+`"`)), document), `"}`...)
}

// attach prefixes an envelope with the input position of its document, so that the journal need not hold the document.
func attach(envelope []byte, at machine.Position) []byte {
	return append(fmt.Appendf(nil, "@%d %d\n", at.Sequence, at.Element), envelope...)
}

// Attachment is the reverse of attach. It reports false for an output that needs no input.
func Attachment(data []byte) (at machine.Position, envelope []byte, ok bool) {
	if !bytes.HasPrefix(data, []byte("@")) {
		return at, data, false
	}
	mark, envelope, _ := bytes.Cut(data, []byte("\n"))
	_, err := fmt.Sscanf(string(mark), "@%d %d", &at.Sequence, &at.Element)
	return at, envelope, err == nil
}

// Prepare turns an output's data into what is sent, by adding the attached document. input reads the manager's input.
func Prepare(data []byte, input func(machine.Position) ([]byte, error)) ([]byte, error) {
	at, envelope, attached := Attachment(data)
	if !attached {
		return data, nil
	}
	element, err := input(at)
	if err != nil {
		return nil, err
	}
	// The element is a command, whose last field is the document.
	i := bytes.Index(element, []byte(documentField))
	if i < 0 {
		return nil, fmt.Errorf("input %v holds no document", at)
	}
	return slices.Concat(envelope[:len(envelope)-1], element[i:]), nil
}

// Inline returns the document in an action or a command, or nil if that is in the object store.
func Inline(element []byte) ([]byte, error) {
	var holder struct {
		Document []byte `json:"document"`
	}
	err := json.Unmarshal(element, &holder)
	return holder.Document, err
}
