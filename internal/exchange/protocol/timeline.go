package protocol

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/pip"
)

// Events that are not messages.
const (
	EventDecision Type = "decision"
	EventReport   Type = "report"
	EventOutcome  Type = "outcome"
	EventResult   Type = "result"
	EventSkipped  Type = "skipped"
	EventWarning  Type = "warning"
)

// maxEvents keeps repeated messages from growing a conversation without limit. Four attempts each way need 30.
const maxEvents = 96

// An Event is one line of a timeline.
type Event struct {
	At      codec.Time
	Type    Type
	Mine    bool
	Attempt int
	Sync    Sync
	Value   string // a verdict or a decision
	Reason  string
}

// Remarks are what content validation has to say besides its verdict.
type Remarks struct {
	Skipped  []string `json:"skipped,omitempty"` // the rule sets that have judged nothing
	Warnings string   `json:"warnings,omitzero"`
}

// NewRemarks returns remarks as they are stored.
func NewRemarks(r pip.Remarks) Remarks {
	var warnings []string
	for _, w := range r.Warnings {
		warnings = append(warnings, w.String())
	}
	return Remarks{r.Skipped, clipReason(strings.Join(warnings, "; "))}
}

func (s *step) addRemarks(r Remarks, action Type) {
	for _, set := range r.Skipped {
		s.addEvent(Event{Type: EventSkipped, Mine: true, Value: clipReason(set), Reason: "in the " + string(action)})
	}
	if r.Warnings != "" {
		s.addEvent(Event{Type: EventWarning, Mine: true, Reason: clipReason(r.Warnings)})
	}
}

// An Actor is the person who has caused the event with an index. It is apart from the timeline, whose encoding is fixed.
type Actor struct {
	Event int    `cbor:"1,keyasint,omitempty"`
	Name  string `cbor:"2,keyasint"`
}

// A Timeline is most of a conversation's bytes, and is read and written at every step, so it has a compact encoding. Each
// event is two varints and four strings. The varints are the time since the previous event, and 2*Attempt+Mine.
type Timeline []Event

// MarshalBinary implements [encoding.BinaryMarshaler].
func (t Timeline) MarshalBinary() ([]byte, error) {
	data, last := make([]byte, 0, 32*len(t)), codec.Time(0)
	for _, e := range t {
		attempt := 2 * uint64(e.Attempt)
		if e.Mine {
			attempt++
		}
		data, last = binary.AppendUvarint(binary.AppendUvarint(data, uint64(e.At-last)), attempt), e.At
		for _, s := range []string{string(e.Type), string(e.Sync), e.Value, e.Reason} {
			data = append(binary.AppendUvarint(data, uint64(len(s))), s...)
		}
	}
	return data, nil
}

// UnmarshalBinary implements [encoding.BinaryUnmarshaler].
func (t *Timeline) UnmarshalBinary(data []byte) (err error) {
	all, at := string(data), 0
	number := func() uint64 {
		v, n := binary.Uvarint(data[at:])
		at += max(n, 0)
		if n <= 0 {
			err = errors.New("a timeline is cut short")
		}
		return v
	}
	text := func() string {
		n := number()
		if n > uint64(len(all)-at) {
			n, err = 0, errors.New("a timeline is cut short")
		}
		at += int(n)
		return all[at-int(n) : at]
	}
	*t = make(Timeline, 0, min(len(data)/16, maxEvents)+2)
	for last := codec.Time(0); at < len(data) && err == nil; {
		last += codec.Time(number())
		attempt := number()
		*t = append(*t, Event{last, Type(text()), attempt%2 == 1, int(attempt / 2), Sync(text()), text(), text()})
	}
	return err
}
