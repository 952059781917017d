package queues

import (
	"time"

	"github.com/synservice/synservice/internal/queue/machine"
)

// MaxStepBytes is the most that one step may write. More stops the machine.
const MaxStepBytes = machine.MaxStepBytes

// A Machine is a deterministic state machine. It keeps nothing itself: all state goes through the [Tx]. A step may be run
// and discarded any number of times before one run of it is committed.
type Machine interface {
	// Step processes one element of input. It must cope with any input, however bad, and with input that comes twice.
	Step(tx *Tx, subject string, data []byte)
	// Expire is called when log time reaches an entry's Due. It must close or delete the entry, or move or clear Due.
	Expire(tx *Tx, key Key)
}

// A Key names an entry. The entries of one Group can be listed together.
type Key struct{ Group, Name string }

// An Entry is one piece of a machine's state. Open entries live in memory.
// A closed one costs 16 bytes of index, is read from the journal on demand, and has no Due and no Work.
type Entry struct {
	Value  []byte    // never modified once stored
	Due    time.Time // when Expire is called; zero for never
	Work   Work      // zero for none
	Closed bool
}

// Work asks for [Config.Work] to run outside the step. It is repeated until a step changes the entry's Work, as the step
// that reads its answer should. Changing or clearing it cancels a run that has begun.
type Work struct {
	Kind string // selects the processes that can take it
	ID   string // tells consecutive work items of one kind apart
}

func entry(e machine.Entry) Entry { return Entry{e.Value, e.Due, Work(e.Work), e.Closed} }

// A Tx is what one step may read and write. Its writes are committed together or not at all.
type Tx struct{ tx *machine.Tx }

// Now is log time: the running maximum of the broker's timestamps in the input.
func (t *Tx) Now() time.Time { return t.tx.Now() }

// Get returns an entry, open or closed.
func (t *Tx) Get(key Key) (Entry, bool) {
	e, ok := t.tx.Get(machine.Key(key))
	return entry(e), ok
}

// Put stores an entry.
func (t *Tx) Put(key Key, e Entry) {
	t.tx.Put(machine.Key(key), machine.Entry{Value: e.Value, Due: e.Due, Work: machine.Work(e.Work), Closed: e.Closed})
}

// Delete removes an open entry. Do not use it on a key that was ever closed.
func (t *Tx) Delete(key Key) { t.tx.Delete(machine.Key(key)) }

// Send stores a JSON object in another queue's input after the commit, at least once.
func (t *Tx) Send(subject string, data []byte) {
	t.tx.Send(machine.Output{Subject: subject, Data: data})
}

// Announce is a plain publish after the commit. It can be missed.
func (t *Tx) Announce(subject string, data []byte) { t.tx.Announce(subject, data) }

type adapted struct{ Machine }

func (a adapted) Step(tx *machine.Tx, in machine.Input)  { a.Machine.Step(&Tx{tx}, in.Subject, in.Data) }
func (a adapted) Expire(tx *machine.Tx, key machine.Key) { a.Machine.Expire(&Tx{tx}, Key(key)) }

// Memory runs a Machine without a broker, for tests.
type Memory struct{ memory *machine.Memory }

// A Message is what a step has sent or announced.
type Message struct {
	Subject string
	Data    []byte
}

// NewMemory returns m with an empty state.
func NewMemory(m Machine) *Memory { return &Memory{machine.NewMemory(adapted{m})} }

// Append gives the machine input at a log time. Whatever is due by then expires first.
func (m *Memory) Append(at time.Time, subject string, data []byte) ([]Message, error) {
	return messages(m.memory.Append(at, subject, data))
}

// Tick only moves log time on, so that deadlines expire.
func (m *Memory) Tick(at time.Time) ([]Message, error) {
	return messages(m.memory.Control(at, machine.Tick))
}

// Get returns an entry, open or closed.
func (m *Memory) Get(key Key) (Entry, bool) {
	e, ok, _ := m.memory.State.Get(machine.Key(key)) // cannot fail, since the journal is in memory
	return entry(e), ok
}

func messages(effects machine.Effects, err error) (all []Message, _ error) {
	for _, o := range effects.Outputs {
		all = append(all, Message{o.Subject, o.Data})
	}
	for _, a := range effects.Announcements {
		all = append(all, Message{a.Subject, a.Data})
	}
	return all, err
}
