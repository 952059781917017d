package protocol

import (
	"bytes"
	"encoding/base64"
	"slices"
)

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
