// Package engine is the state machine of a party's processes, events and business objects. It has no clock and no I/O.
//
// An instance is a tree of scopes, each one entry: the process, and each compound task, list and item that has begun.
// A task that waits for time or for work has a job entry besides. One step changes one scope, which bounds its size.
// Whatever that means for another scope travels as a note: an entry that is due at once.
package engine

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/subject"
)

// Version is that of commands, events and links.
const Version = 1

const (
	// MaxValue bounds one input, output or event. Larger ones go by reference.
	MaxValue = 64 << 10
	// maxScopeData bounds all that one scope holds, so that it fits a commit beside its jobs.
	maxScopeData = 256 << 10
	// stepBudget is what a step may write beside its scope, before it leaves the rest to a note.
	stepBudget = 64 << 10
	maxReason  = 500
)

// Machine is one party's engine.
type Machine struct {
	Namespace subject.Namespace
	Party     agreement.Party
}

// A Reader sees a machine's entries, inside a step or outside. Once something was unreadable, Err is set for good.
type Reader struct {
	Machine
	Err error
	// Absent, if set, reports whether nothing has all these handlers for an instance now.
	// Only views ask, since a step must not depend on it.
	Absent func(instance Ref, handlers ...string) bool

	get, getOpen func(machine.Key) (machine.Entry, bool)
}

// Read returns a reader of committed state.
func (m Machine) Read(state *machine.State) *Reader {
	r := &Reader{Machine: m}
	r.get = func(key machine.Key) (machine.Entry, bool) {
		entry, ok, err := state.Get(key)
		r.fail(err)
		return entry, ok
	}
	r.getOpen = r.get
	return r
}

func (r *Reader) fail(err error) { r.Err = cmp.Or(r.Err, err) }

// load returns nil for an entry that is absent or unreadable.
func load[T any](r *Reader, key machine.Key) *T {
	entry, ok := r.get(key)
	return decode[T](r, entry, ok)
}

// loadOpen is load for an entry that is never closed.
func loadOpen[T any](r *Reader, key machine.Key) *T {
	entry, ok := r.getOpen(key)
	return decode[T](r, entry, ok)
}

func decode[T any](r *Reader, entry machine.Entry, ok bool) *T {
	if !ok {
		return nil
	}
	value, err := codec.Decode[T](entry.Value)
	r.fail(err)
	if err != nil {
		return nil
	}
	return value
}

// A step is one transaction's work.
type step struct {
	*Reader
	tx    *machine.Tx
	now   codec.Time
	spent int
	notes *noteClock // once a note has been sent

	position machine.Position // of the input
	receipt  Receipt
}

func (m Machine) begin(tx *machine.Tx) *step {
	return &step{Reader: &Reader{Machine: m, get: tx.Get, getOpen: tx.GetOpen}, tx: tx, now: codec.At(tx.Now())}
}

func (s *step) finish() {
	if s.notes != nil {
		s.put(clockKey, machine.Entry{Value: codec.Encode(s.notes)})
	}
	s.tx.Fail(s.Err)
}

func (s *step) put(key machine.Key, entry machine.Entry, feeds ...string) {
	s.spent += len(key.Group) + len(key.Name) + len(entry.Value) + 64
	s.tx.Put(key, entry, feeds...)
}

func (s *step) delete(key machine.Key) {
	s.spent += len(key.Group) + len(key.Name) + 64
	s.tx.Delete(key)
}

// Step implements [machine.Machine].
func (m Machine) Step(tx *machine.Tx, in machine.Input) {
	s := m.begin(tx)
	defer s.finish()
	s.position = in.Position
	sender := m.Party
	var id string
	var err error
	if _, from, isLink := m.Namespace.ParseLink(in.Subject); isLink {
		sender = agreement.Party(from)
		id, err = s.link(sender, in.Data)
	} else if in.Subject == m.Namespace.Event(string(m.Party)) {
		id, err = s.posted(in.Data)
	} else {
		err = s.command(in.Data)
	}
	if err != nil {
		r := asRefused(err)
		id, _ = agreement.ParseID(id)
		deadletter.Keep(tx, in.Position, agreement.Refusal{Code: r.Code, Message: r.Message, ID: id, Party: sender})
	}
}

// Expire implements [machine.Machine].
func (m Machine) Expire(tx *machine.Tx, key machine.Key) {
	s := m.begin(tx)
	defer s.finish()
	switch key.Group {
	case noteGroup:
		s.readNote(key)
	case errandGroup:
		s.remind(key)
	case wfGroup:
		s.wfExpire(key)
	default:
		scope, task := splitJob(key)
		if r := s.open(scope); r != nil {
			r.expire(task)
			r.settle()
		}
	}
}

// The codes that only an engine gives.
const (
	CodeUnknown agreement.Code = "unknown"
	CodeLocked  agreement.Code = "locked"
)

// Refused is why a command was not obeyed.
type Refused struct {
	Code    agreement.Code `cbor:"1,keyasint,omitempty"`
	Message string         `cbor:"2,keyasint,omitempty"`
	Lock    *Lock          `cbor:"3,keyasint,omitempty"`
}

func (r *Refused) Error() string { return r.Message }

func refuse(code agreement.Code, format string, args ...any) error {
	return &Refused{Code: code, Message: fmt.Sprintf(format, args...)}
}

func asRefused(err error) *Refused {
	r, ok := errors.AsType[*Refused](err)
	if !ok {
		r = &Refused{Code: agreement.CodeInvalid, Message: err.Error()}
	}
	r.Message = text.Clip(text.Plain(r.Message), 4*agreement.MaxReasonBytes)
	return r
}

func clip(reason string) string { return text.Clip(text.Plain(reason), maxReason) }

// hash names a list of texts in 16 bytes.
func hash(parts ...string) string {
	var b []byte
	for _, part := range parts {
		b = append(append(b, part...), 0)
	}
	sum := sha256.Sum256(b)
	return string(sum[:16])
}

func marshal[T any](v T) Data {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // our own types, around data that was checked when it came in
	}
	return data
}

// earliest takes zero for never.
func earliest(times ...codec.Time) (first codec.Time) {
	for _, t := range times {
		if t != 0 && (first == 0 || t < first) {
			first = t
		}
	}
	return first
}

// backoff is the pause after so many passing faults in a row.
func backoff(faults int) time.Duration {
	return min(100*time.Millisecond<<min(faults-1, 10), 30*time.Second)
}
