package filestore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server/avl"
)

// A block file is a series of records, in little-endian order:
//
//	length(4) sequence(8) time(8) subject length(2) subject [header length(4) header] data checksum(8)
//
// The checksum covers none of the three lengths.
const (
	prefixSize   = 22
	checksumSize = 8
	headerFlag   = 1 << 31 // in the length
	erasedFlag   = 1 << 63 // in the sequence: the server has skipped the sequences up to this one
	removalFlag  = 1 << 62 // in the sequence: a tombstone, which says that this message was removed
	// maxSequence is beyond any real stream. It spares the search for a record most of its hashing.
	maxSequence = 1 << 48
	sectorSize  = 512
)

var little = binary.LittleEndian

type record struct {
	sequence, time    uint64
	erased, tombstone bool
	subject, data     []byte
	size              int
	headerSize        int // data begins with the header
}

// newHash returns the server's keyed hash for a stream or a block.
func newHash(name string) hash.Hash64 {
	key := sha256.Sum256([]byte(name))
	h, _ := highwayhash.New64(key[:]) // fails only for a key of another size
	return h
}

func checksum(h hash.Hash64, parts ...[]byte) []byte {
	h.Reset()
	for _, part := range parts {
		_, _ = h.Write(part)
	}
	return h.Sum(nil)
}

// statedSize is the length that the record at the start of data claims to have.
func statedSize(data []byte) int {
	if len(data) < prefixSize {
		return prefixSize
	}
	return int(little.Uint32(data) &^ headerFlag)
}

// decode reads the first size bytes of data as a record, and reports whether they are an intact one.
func decode(h hash.Hash64, data []byte, size int) (r record, ok bool) {
	if size < prefixSize+checksumSize || size > len(data) {
		return r, false
	}
	flagged, subjectSize := little.Uint64(data[4:]), int(little.Uint16(data[20:]))
	r = record{sequence: flagged &^ (erasedFlag | removalFlag), time: little.Uint64(data[12:]), size: size}
	r.erased, r.tombstone = flagged&erasedFlag != 0, flagged&removalFlag != 0
	body := data[prefixSize : size-checksumSize]
	if r.sequence >= maxSequence || subjectSize > len(body) {
		return r, false
	}
	r.subject, r.data = body[:subjectSize], body[subjectSize:]
	if little.Uint32(data)&headerFlag != 0 {
		if len(r.data) < 4 || int64(little.Uint32(r.data)) > int64(len(r.data)-4) {
			return r, false
		}
		r.headerSize, r.data = int(little.Uint32(r.data)), r.data[4:]
	}
	return r, bytes.Equal(checksum(h, data[4:20], r.subject, r.data), data[size-checksumSize:size])
}

func (r record) appendTo(out []byte, h hash.Hash64) []byte {
	if r.tombstone {
		r.sequence |= removalFlag
	}
	start := len(out)
	out = little.AppendUint32(out, uint32(prefixSize+len(r.subject)+len(r.data)+checksumSize))
	out = little.AppendUint64(little.AppendUint64(out, r.sequence), r.time)
	out = little.AppendUint16(out, uint16(len(r.subject)))
	return append(out, slices.Concat(r.subject, r.data, checksum(h, out[start+4:start+20], r.subject, r.data))...)
}

// nextIntact returns the offset of the first intact record after the start of data, or else its length.
func nextIntact(h hash.Hash64, data []byte) int {
	for at := 1; at < len(data); at++ {
		if _, ok := decode(h, data[at:], statedSize(data[at:])); ok {
			return at
		}
	}
	return len(data)
}

// unwritten reports whether data has the zeros that a power cut leaves where a file grew and its bytes did not follow.
func unwritten(data []byte) bool {
	var zeros [sectorSize]byte
	return bytes.HasSuffix(data, zeros[:checksumSize]) || bytes.Contains(data, zeros[:])
}

// torn reports whether the end of a file is one interrupted write, which was therefore never acknowledged.
func torn(h hash.Hash64, end []byte) bool {
	_, onlyLengthWrong := decode(h, end, len(end))
	return !onlyLengthWrong && (statedSize(end) > len(end) || unwritten(end)) && nextIntact(h, end) == len(end)
}

// An index is what a stream held when the server last wrote index.db: at a clean stop, and every two minutes.
type index struct {
	first, last  uint64
	subjects     map[string]bool // nil unless they account for every message
	liveBytes    map[int]int64   // by block
	lastBlock    int
	lastChecksum []byte
}

// A fields reads an index's numbers. After one that is cut short, it gives zeros.
type fields struct {
	rest   []byte
	failed bool
}

func (f *fields) take(n uint64) []byte {
	if n > uint64(len(f.rest)) {
		f.rest, f.failed = nil, true
		return nil
	}
	taken := f.rest[:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) number() uint64 {
	value, n := binary.Uvarint(f.rest)
	f.take(uint64(max(n, 1)))
	return value
}

func (f *fields) skip(numbers int) {
	for range numbers {
		f.number()
	}
}

// decodeIndex returns the zero index for an unreadable file. That is no damage: the server rebuilds it from the blocks.
func decodeIndex(stream string, data []byte) index {
	const magic, version = 11, 4
	end := len(data) - checksumSize
	if end < 2 || data[0] != magic || data[1] != version || !bytes.Equal(checksum(newHash(stream), data[:end]), data[end:]) {
		return index{}
	}
	f, x := &fields{rest: data[2:end]}, index{subjects: map[string]bool{}, liveBytes: map[int]int64{}}
	messages := f.number()
	f.skip(1) // bytes
	x.first = f.number()
	f.skip(1) // its time
	x.last = f.number()
	f.skip(1) // its time
	for n := f.number(); n > 0 && !f.failed; n-- {
		x.subjects[string(f.take(f.number()))] = true
		messages -= f.number()
		f.skip(2) // its first and last block
	}
	if messages != 0 {
		x.subjects = nil
	}
	for n := f.number(); n > 0 && !f.failed; n-- {
		block := int(f.number())
		x.liveBytes[block] = int64(f.number())
		f.skip(4) // its first and last sequence and time
		removed := f.number()
		f.skip(2) // counts of expiring and of scheduled messages
		if removed > 0 {
			_, size, err := avl.Decode(f.rest)
			if err != nil {
				return index{}
			}
			f.take(uint64(size))
		}
	}
	x.lastBlock = int(f.number())
	x.lastChecksum = f.take(checksumSize)
	if f.failed {
		return index{}
	}
	return x
}
