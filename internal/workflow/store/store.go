// Package store gives the parts of the engine typed access to its entries, and has the stored values that they share.
// Like them, it has no clock and no I/O.
package store

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Reader reads the engine's entries, inside a step or outside.
type Reader interface {
	Get(machine.Key) (machine.Entry, bool)
	// GetOpen is Get for an entry that counts only while it is open. It is faster for one that is absent.
	GetOpen(machine.Key) (machine.Entry, bool)
	// Fail records that stored state is unreadable, unless err is nil. A step is then thrown away.
	Fail(err error)
}

// A Writer is one step of the engine. Its writes are committed together or not at all.
type Writer interface {
	Reader
	Now() codec.Time
	Put(key machine.Key, entry machine.Entry, feeds ...string)
	Delete(machine.Key)
}

// Has reports whether there is an entry, open or closed.
func Has(r Reader, key machine.Key) bool {
	_, ok := r.Get(key)
	return ok
}

// IsOpen reports whether there is an open entry.
func IsOpen(r Reader, key machine.Key) bool {
	_, ok := r.GetOpen(key)
	return ok
}

// Load returns an entry's value, or nil if it is absent or unreadable.
func Load[T any](r Reader, key machine.Key) *T { return load[T](r, r.Get, key) }

// LoadOpen is Load for an entry that counts only while it is open.
func LoadOpen[T any](r Reader, key machine.Key) *T { return load[T](r, r.GetOpen, key) }

func load[T any](r Reader, get func(machine.Key) (machine.Entry, bool), key machine.Key) *T {
	entry, ok := get(key)
	if !ok {
		return nil
	}
	value, err := codec.Decode[T](entry.Value)
	if err != nil {
		r.Fail(err)
		return nil
	}
	return value
}

// PutOpen stores a value as an open entry, which stays in memory unless it is a business object's.
func PutOpen[T any](w Writer, key machine.Key, value *T) {
	w.Put(key, machine.Entry{Value: codec.Encode(value)})
}

// PutClosed stores a value as a closed entry, which costs only a place in the index.
func PutClosed[T any](w Writer, key machine.Key, value *T, feeds ...string) {
	w.Put(key, machine.Entry{Value: codec.Encode(value), Closed: true}, feeds...)
}

// An Address is an entry's key, in the form that a stored value holds.
type Address struct {
	_           struct{} `cbor:",toarray"`
	Group, Name []byte
}

// AddressOf converts a key.
func AddressOf(key machine.Key) Address {
	return Address{Group: []byte(key.Group), Name: []byte(key.Name)}
}

// Key converts back.
func (a Address) Key() machine.Key { return machine.Key{Group: string(a.Group), Name: string(a.Name)} }

// Hash reduces a list of strings to 16 bytes, for use in keys.
func Hash(parts ...string) string {
	var b []byte
	for _, part := range parts {
		b = append(append(b, part...), 0)
	}
	sum := sha256.Sum256(b)
	return string(sum[:16])
}

// MaxReason bounds a stored reason, fault or question.
const MaxReason = 500

// Clip makes any text fit to be stored as a reason.
func Clip(reason string) string { return text.Clip(text.Sanitize(reason), MaxReason) }

// Faults counts the consecutive faults of one work item.
type Faults struct {
	Count int    `cbor:"1,keyasint,omitempty"`
	Last  string `cbor:"2,keyasint,omitempty"`
	// Until is when the work is tried again. Zero means that it is not paused.
	Until codec.Time `cbor:"3,keyasint,omitempty"`
}

// Add records a fault, and pauses the work with exponential backoff.
func (f *Faults) Add(fault string, now codec.Time) {
	*f = Faults{f.Count + 1, fault, now.Add(min(100*time.Millisecond<<min(f.Count, 10), 30*time.Second))}
}

// String is a suffix for a status line. It is empty if there has been no fault.
func (f Faults) String() string {
	if f.Count == 0 {
		return ""
	}
	return fmt.Sprintf(" (fault %d: %s)", f.Count, text.SingleLine(f.Last))
}

// The refusal codes that only an engine gives.
const (
	CodeUnknown agreement.Code = "unknown"
	CodeLocked  agreement.Code = "locked"
)

// Refused is the error for input that the engine does not carry out. It is stored, for the caller to read.
type Refused struct {
	Code    agreement.Code `cbor:"1,keyasint,omitempty"`
	Message string         `cbor:"2,keyasint,omitempty"`
	Lock    *Lock          `cbor:"3,keyasint,omitempty"` // that was in the way, if any
}

func (r *Refused) Error() string { return r.Message }

// A Lock reserves a business object for the writes of one transaction.
type Lock struct {
	Transaction string     `cbor:"1,keyasint"`
	Since       codec.Time `cbor:"2,keyasint"`
}

// Refuse returns a [*Refused].
func Refuse(code agreement.Code, format string, args ...any) error {
	return &Refused{Code: code, Message: fmt.Sprintf(format, args...)}
}

// AsRefused makes any error fit to be stored. One without a code of its own counts as invalid input.
func AsRefused(err error) *Refused {
	r, ok := errors.AsType[*Refused](err)
	if !ok {
		r = &Refused{Code: agreement.CodeInvalid, Message: err.Error()}
	}
	r.Message = text.Clip(text.Sanitize(r.Message), 4*agreement.MaxReasonBytes)
	return r
}
