package admission

import (
	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/machine"
)

// A layout says where the elements of the messages that were acknowledged with one sequence are stored.
// It is a header of that stored message, and no result depends on it.
type layout struct {
	// Joined has the number of elements of each message that shares the stored one. No two of them have the same id.
	Joined []int `json:"joined,omitempty"`
	// Earlier lists the other pieces of an array that was cut. The stored message is its last.
	Earlier []piece `json:"earlier,omitempty"`
}

type piece struct {
	Sequence uint64 `json:"sequence"`
	Elements int    `json:"elements"`
}

func (l layout) addTo(header nats.Header) nats.Header {
	data, _ := json.Marshal(l) // numbers always encode
	header.Set(machine.LayoutHeader, string(data))
	return header
}

// Positions returns where an element may be stored, given the message whose sequence its sender got in the
// acknowledgement, and the element's index in what it sent. If there are several, the element's id is at only one of them.
func Positions(acknowledged machine.Message, index int) []machine.Position {
	var l layout
	if acknowledged.Layout == "" || json.Unmarshal([]byte(acknowledged.Layout), &l) != nil || len(l.Joined) > pieceElements {
		l = layout{}
	}
	for _, p := range l.Earlier {
		if index < p.Elements {
			return []machine.Position{{Sequence: p.Sequence, Element: index}}
		}
		index -= p.Elements
	}
	if len(l.Joined) == 0 {
		return []machine.Position{{Sequence: acknowledged.Sequence, Element: index}}
	}
	var positions []machine.Position
	start := 0
	for _, elements := range l.Joined {
		if index < elements {
			positions = append(positions, machine.Position{Sequence: acknowledged.Sequence, Element: start + index})
		}
		start += elements
	}
	return positions
}
