package filestore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"

	"github.com/minio/highwayhash"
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
