package admission

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// minElementBytes is less than any valid element takes.
	minElementBytes = 16
	// joinBytes is the largest message that is joined with others. It is too short to reach the decoder's limit on
	// nesting, so putting it into an array cannot make that array unreadable.
	joinBytes = 16 << 10

	// requestInfoHeader is added by the server to a message that crosses accounts.
	requestInfoHeader = "Nats-Request-Info"
)

var traceHeaders = []string{"traceparent", "Traceparent"}

// An input is a message as its stream's reader will see it.
type input struct {
	*nats.Msg
	elements [][]byte
}

func parseInput(msg *nats.Msg) input {
	delete(msg.Header, requestInfoHeader)
	delete(msg.Header, machine.LayoutHeader)
	in := input{msg, machine.Split(msg.Data)}
	// Each refusal takes about 200 bytes of journal. Inside another array, the junk is one element and one refusal.
	if len(in.elements) > pieceElements && len(msg.Data) < len(in.elements)*minElementBytes {
		in.elements = [][]byte{msg.Data}
		msg.Data = array(in.elements)
	}
	return in
}

// joinable reports whether the input means the same inside an array that it shares with others.
func (in input) joinable() bool {
	if len(in.elements) > pieceElements || in.Size() > joinBytes || len(in.trace()) != len(in.Header) {
		return false
	}
	// Split has checked the elements of an array, and returns anything else unchecked.
	return len(in.elements) > 1 || jsontext.Value(in.elements[0]).IsValid()
}

// trace returns the only headers that a machine reads.
func (in input) trace() nats.Header {
	header := nats.Header{}
	for _, name := range traceHeaders {
		if values, ok := in.Header[name]; ok {
			header[name] = values
		}
	}
	return header
}

// ids returns the ids of the elements that have one.
func (in input) ids() []string {
	ids := make([]string, len(in.elements))
	for i, element := range in.elements {
		ids[i] = idOf(element)
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}

// idOf returns an element's canonical id, or "".
func idOf(element []byte) string {
	var fields struct {
		ID string `json:"id"`
	}
	if json.Unmarshal(element, &fields) != nil {
		return ""
	}
	id, err := agreement.ParseID(fields.ID)
	if err != nil {
		return ""
	}
	return id
}

// array differs from [machine.Pack] for one element, which may itself be an array.
func array(elements [][]byte) []byte {
	return slices.Concat([]byte("["), bytes.Join(elements, []byte(",")), []byte("]"))
}
