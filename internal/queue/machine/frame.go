package machine

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"
)

// Records and checkpoints are frames: a version byte, varints and length-prefixed bytes, then a CRC-32C.
// Decoding copies no value, which keeps recovery and look-ups cheap.

const formatVersion = 1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type encoder []byte

func newFrame(size int) encoder { return append(make(encoder, 0, size), formatVersion) }

func (e encoder) seal() []byte {
	return binary.BigEndian.AppendUint32(e, crc32.Checksum(e, castagnoli))
}

func (e *encoder) uint(v uint64)   { *e = binary.AppendUvarint(*e, v) }
func (e *encoder) count(n int)     { e.uint(uint64(n)) }
func (e *encoder) bytes(b []byte)  { e.count(len(b)); *e = append(*e, b...) }
func (e *encoder) string(s string) { e.count(len(s)); *e = append(*e, s...) }

func (e *encoder) bool(b bool) {
	if b {
		e.uint(1)
	} else {
		e.uint(0)
	}
}

func (e *encoder) time(t time.Time) { e.uint(uint64(ToNanos(t))) }

// ToNanos returns the stored form of a time: nanoseconds since 1970, or 0 for the zero time.
func ToNanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

// FromNanos is the reverse of ToNanos, in UTC.
func FromNanos(ns int64) time.Time {
	if ns == 0 {
		return time.Time{}
	}
	return time.Unix(0, ns).UTC()
}

// A decoder returns zeros after its first error, so callers need to check only once, with finish.
type decoder struct {
	rest   []byte
	failed bool
}

func openFrame(frame []byte) (*decoder, error) {
	end := len(frame) - crc32.Size
	if end < 1 || crc32.Checksum(frame[:end], castagnoli) != binary.BigEndian.Uint32(frame[end:]) {
		return nil, fmt.Errorf("%w: wrong checksum", ErrDamaged)
	}
	if frame[0] > formatVersion {
		return nil, fmt.Errorf("%w: its format is %d, and this release knows %d", ErrNewer, frame[0], formatVersion)
	}
	return &decoder{rest: frame[1:end]}, nil
}

func (d *decoder) finish() error {
	if d.failed || len(d.rest) > 0 {
		return fmt.Errorf("%w: malformed record", ErrDamaged)
	}
	return nil
}

func (d *decoder) fail() { d.rest, d.failed = nil, true }

func (d *decoder) uint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// count reads a number of items. Each takes a byte at least, which bounds what a bad count can allocate.
func (d *decoder) count() int {
	n := d.uint()
	if n > uint64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) bytes() []byte {
	n := d.count()
	if n == 0 {
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) string() string  { return string(d.bytes()) }
func (d *decoder) bool() bool      { return d.uint() != 0 }
func (d *decoder) time() time.Time { return FromNanos(int64(d.uint())) }
