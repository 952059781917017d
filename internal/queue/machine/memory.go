package machine

import (
	"fmt"
	"iter"
	"math"
	"time"
)

// Memory runs a Machine with its input and journal in memory, for tests. Every record goes through its stored form.
type Memory struct {
	State *State

	machine Machine
	journal []*Record
}

// Effects are the messages that committed steps have sent and announced.
type Effects struct {
	Outputs       []Output
	Announcements []Announcement
}

// NewMemory returns m with an empty state.
func NewMemory(m Machine) *Memory {
	mem := &Memory{machine: m}
	mem.State = NewState(func(sequence uint64) (*Record, error) {
		if sequence == 0 || sequence > uint64(len(mem.journal)) {
			return nil, fmt.Errorf("%w: no such record", ErrDamaged)
		}
		return mem.journal[sequence-1], nil
	})
	return mem
}

// Checkpoint is [View.Checkpoint] for a test's State. That has no archive, so nothing can fail.
func (s *State) Checkpoint() iter.Seq[[]byte] {
	v := s.View()
	return func(yield func([]byte) bool) {
		if err := v.Checkpoint(yield); err != nil {
			panic(err)
		}
	}
}

// Append stores a message at the given time, and commits until it has been read.
// The outputs that it returns count as delivered.
func (m *Memory) Append(at time.Time, subject string, data []byte) (Effects, error) {
	return m.read(Message{Time: at, Subject: subject, Elements: Split(data)})
}

// Control is Append for a tick, a hold or a resume.
func (m *Memory) Control(at time.Time, c Control) (Effects, error) {
	return m.read(Message{Time: at, Control: c})
}

func (m *Memory) read(msg Message) (Effects, error) {
	msg.Sequence = m.State.Head().Cursor.Sequence
	var effects Effects
	for done := false; !done; {
		batch := m.State.Begin(m.machine)
		for _, u := range m.State.Undelivered(0, math.MaxInt) {
			batch.MarkDelivered([]uint64{u.ID})
		}
		var err error
		if done, err = batch.Read(msg); err != nil {
			return effects, err
		}
		record, announcements := batch.Seal()
		if record, err = DecodeRecord(record.Encode()); err != nil {
			return effects, err
		}
		m.journal = append(m.journal, record)
		if err := m.State.Apply(record); err != nil {
			return effects, err
		}
		effects.Outputs = append(effects.Outputs, record.outputs...)
		effects.Announcements = append(effects.Announcements, announcements...)
	}
	return effects, nil
}
