package history

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash/crc32"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/conversation"
)

const (
	// A line is a JSON object. It begins with the checksum of its rest.
	checksumFormat = `{"crc32":"%08x",`
	checksumBytes  = len(`{"crc32":"00000000",`)
	// tornEnd ends a line that a crash or a full disk has cut short, and marks it as such.
	tornEnd = "\t\n"
)

// A key is a hash of a conversation's Ref. A line has both, so that damage to one leaves the other.
type key string

func keyOf(ref conversation.Ref) key {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s\n%s", ref.ID, ref.PIP, ref.Initiator, ref.Responder))
	return key(fmt.Sprintf("%x", sum[:8]))
}

type keyed struct {
	Key    key    `json:"key"`
	Record record `json:"record"`
}

func checksum(rest []byte) []byte { return fmt.Appendf(nil, checksumFormat, crc32.ChecksumIEEE(rest)) }

func encodeLine(r record) ([]byte, error) {
	object, err := json.Marshal(&keyed{keyOf(r.Ref), r})
	if err != nil {
		return nil, err
	}
	return append(append(checksum(object[1:]), object[1:]...), '\n'), nil
}

func intact(line []byte) bool {
	return len(line) > checksumBytes && bytes.Equal(line[:checksumBytes], checksum(line[checksumBytes:]))
}

// decodeLine returns a line's record, or its damage, or neither if the line is empty or was never written whole.
func decodeLine(line []byte) (*record, *damage) {
	text := bytes.TrimRight(line, tornEnd)
	torn := bytes.HasSuffix(line, []byte(tornEnd)) || !bytes.HasSuffix(line, []byte("\n"))
	if len(text) == 0 {
		return nil, nil
	}
	if torn && intact(text[:len(text)-1]) { // the line is whole, and its newline is damaged
		text = text[:len(text)-1]
	}
	var k keyed
	err := json.Unmarshal(text, &k)
	switch {
	case err == nil && intact(text):
		return &k.Record, nil
	case torn:
		return nil, nil
	case err != nil:
		return nil, &damage{}
	case k.Key == keyOf(k.Record.Ref):
		return nil, &damage{ref: k.Record.Ref, keys: []key{k.Key}}
	}
	return nil, &damage{keys: []key{k.Key, keyOf(k.Record.Ref)}}
}
