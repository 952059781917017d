package machine

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/internal/base/text"
)

// A Control is an input message from the queue's own processes that acts on log time. No step sees it.
type Control string

const (
	// Tick only moves log time on.
	Tick Control = "tick"
	// Hold suspends expiry, even of the deadlines that its own timestamp has passed.
	Hold Control = "hold"
	// Resume ends a Hold.
	Resume Control = "resume"
)

// A Message is one stored message of the input.
type Message struct {
	Sequence uint64
	Time     time.Time // the broker's timestamp, which can go backwards
	Subject  string
	Control  Control // if set, there are no elements
	Elements [][]byte
	Trace    string
	Layout   string // the value of [LayoutHeader], which no step sees
	Steps    []Step // from a [Parser], one for each element; or nil
}

// Input returns an element as a step sees it.
func (m Message) Input(element int) Input {
	return Input{m.Subject, m.Elements[element], Position{m.Sequence, element}, m.Trace}
}

// LayoutHeader marks a message that the hub's gate has joined from several, or has cut from a longer one.
const LayoutHeader = "Syn-Layout"

// Split returns the elements of a JSON array. Anything else, malformed or empty arrays included,
// is one element, so that a step sees it and can say why it is refused.
func Split(data []byte) [][]byte {
	data = text.TrimBOM(data)
	whole := [][]byte{data}
	// One bad element must not spoil its neighbours, so only the array's structure is judged here.
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if dec.PeekKind() != '[' {
		return whole
	}
	_, _ = dec.ReadToken() // the "[" that was just seen
	var elements [][]byte
	for dec.PeekKind() != ']' {
		value, err := dec.ReadValue()
		if err != nil {
			return whole
		}
		end := int(dec.InputOffset())
		elements = append(elements, data[end-len(value):end:end])
	}
	if _, err := dec.ReadToken(); err != nil || len(elements) == 0 {
		return whole
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return whole
	}
	return elements
}

// Pack joins JSON objects into one message, which Split takes apart again.
func Pack(elements [][]byte) []byte {
	if len(elements) == 1 {
		return elements[0]
	}
	size := 1
	for _, e := range elements {
		size += len(e) + 1
	}
	packed := append(make([]byte, 0, size), '[')
	for _, e := range elements {
		packed = append(append(packed, e...), ',')
	}
	packed[len(packed)-1] = ']'
	return packed
}
