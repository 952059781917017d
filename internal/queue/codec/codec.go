// Package codec encodes the values that state machines keep in their entries: a version byte, then CBOR.
package codec

import (
	"bytes"
	"fmt"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/synservice/synservice/internal/queue/machine"
)

const version = 1

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Encode returns v's stored form. v's fields carry numbered tags, so that later releases can add more.
func Encode[T any](v *T) []byte {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	buffer.WriteByte(version)
	if err := cbor.MarshalToBuffer(v, buffer); err != nil {
		panic(err) // only for a type that CBOR cannot express, which any test would show
	}
	return bytes.Clone(buffer.Bytes())
}

// Decode is the reverse of Encode.
func Decode[T any](data []byte) (*T, error) {
	v := new(T)
	if len(data) == 0 {
		return v, fmt.Errorf("%w: an empty entry", machine.ErrDamaged)
	}
	if data[0] > version {
		return v, fmt.Errorf("%w: an entry has format %d, and this release knows %d", machine.ErrNewer, data[0], version)
	}
	if err := cbor.Unmarshal(data[1:], v); err != nil {
		return v, fmt.Errorf("%w: %w", machine.ErrDamaged, err)
	}
	return v, nil
}

// A Time is an instant in nanoseconds since 1970. Zero means none.
type Time int64

// At converts a time.
func At(t time.Time) Time { return Time(machine.ToNanos(t)) }

// Time converts back, to UTC.
func (t Time) Time() time.Time { return machine.FromNanos(int64(t)) }

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }
