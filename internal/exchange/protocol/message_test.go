package protocol_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

func TestAnEnvelopeMayReachEachLimitAndNotPassIt(t *testing.T) {
	type envelope = protocol.Message
	for _, c := range []struct {
		want   string // in the error; empty if it is valid
		change func(*envelope)
	}{
		{"", func(m *envelope) { m.Version = 0 }},
		{"", func(m *envelope) { m.Version = protocol.Version }},
		{"version", func(m *envelope) { m.Version = protocol.Version + 1 }},
		{"version", func(m *envelope) { m.Version = -1 }},
		{"attempt must be 1 to 16", func(m *envelope) { m.Attempt = 0 }},
		{"", func(m *envelope) { m.Attempt = protocol.MaxRetries + 1 }},
		{"attempt", func(m *envelope) { m.Attempt = protocol.MaxRetries + 2 }},
		{"size", func(m *envelope) { m.Size = -1 }},
		{"", func(m *envelope) { m.Size = pip.MaxDocumentBytes }},
		{"size", func(m *envelope) { m.Size = pip.MaxDocumentBytes + 1 }},
		{"digest", func(m *envelope) { m.Digest = order[1:] }},
		{"digest", func(m *envelope) { m.Digest = order + "0" }},
		{"digest", func(m *envelope) { m.Digest = order[:30] + "A" + order[31:] }},
		{"unknown type", func(m *envelope) { m.Type = protocol.EventResult }},
		{"needs terms", func(m *envelope) { m.Type = protocol.Request }},
		{"which request", func(m *envelope) { m.Type = protocol.Response }},
		{"id is required", func(m *envelope) { m.ID = "" }},
	} {
		m := envelope{Type: protocol.Ack, Ref: po1, Digest: order, Attempt: 1}
		c.change(&m)
		_, err := protocol.ParseMessage(must(json.Marshal(&m)))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", m, err, c.want)
		}
	}
}

func TestADocumentTravelsInlineUpToTheLimit(t *testing.T) {
	for size, inline := range map[int]int{protocol.InlineBytes: protocol.InlineBytes, protocol.InlineBytes + 1: 0} {
		buyer, document := newParty(t, "buyer"), make([]byte, size)
		start := protocol.Command{Verb: protocol.Start, Ref: po1, Terms: &buyer.terms, Digest: protocol.Sum(document), Size: size}
		element := start.Encode(document)
		buyer.give(self, element, "request 1")
		sent := must(protocol.Prepare(buyer.outputs[0].Data, func(machine.Position) ([]byte, error) { return element, nil }))
		same(t, []int{len(must(protocol.Inline(element))), len(must(protocol.Inline(sent)))}, fmt.Sprint([]int{inline, inline}))
		same(t, len(buyer.outputs[0].Data) < 1000, "true") // the journal holds no document
	}
}

func TestAnActionIsNeverSentWithoutItsDocument(t *testing.T) {
	buyer := newParty(t, "buyer")
	buyer.start(order, "request 1")
	for _, inputErr := range []error{nil, errors.New("the broker is away")} {
		input := func(machine.Position) ([]byte, error) { return []byte(`{}`), inputErr }
		_, err := protocol.Prepare(buyer.outputs[0].Data, input)
		if err == nil || inputErr != nil && !errors.Is(err, inputErr) {
			t.Errorf("got %v after %v", err, inputErr)
		}
	}
}
