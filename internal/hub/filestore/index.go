package filestore

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/nats-io/nats-server/v2/server/avl"
)

const indexMagic, indexVersion = 11, 4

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
	end := len(data) - checksumSize
	if end < 2 || data[0] != indexMagic || data[1] != indexVersion ||
		!bytes.Equal(checksum(newHash(stream), data[:end]), data[end:]) {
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

// encodeIndex returns the index of a stream whose messages are those of the live blocks, in order and without a gap.
func encodeIndex(stream string, live []*summary, lastBlock int, lastChecksum []byte) []byte {
	type use struct{ messages, firstBlock, lastBlock uint64 }
	subjects, size := map[string]use{}, uint64(0)
	for _, b := range live {
		size += b.Bytes
		for subject, n := range b.Subjects {
			u := subjects[subject]
			subjects[subject] = use{u.messages + n, cmp.Or(u.firstBlock, uint64(b.Block)), uint64(b.Block)}
		}
	}
	out := []byte{indexMagic, indexVersion}
	numbers := func(values ...uint64) {
		for _, value := range values {
			out = binary.AppendUvarint(out, value)
		}
	}
	position := func(sequence uint64, time int64) {
		out = binary.AppendVarint(binary.AppendUvarint(out, sequence), time)
	}

	oldest, newest := live[0], live[len(live)-1]
	first, last := oldest.Messages.First, newest.Messages.Last
	numbers(last-first+1, size)
	position(first, oldest.FirstTime)
	position(last, newest.LastTime)
	numbers(uint64(len(subjects)))
	for subject, u := range subjects {
		numbers(uint64(len(subject)))
		out = append(out, subject...)
		numbers(u.messages, u.firstBlock, u.lastBlock)
	}
	if newest.Block != lastBlock { // the block that the server writes to is listed even without messages
		live = append(slices.Clip(live), &summary{Block: lastBlock, Messages: span{last + 1, last}, LastTime: newest.LastTime})
	}
	numbers(uint64(len(live)))
	for _, b := range live {
		numbers(uint64(b.Block), b.Bytes)
		position(b.Messages.First, b.FirstTime-oldest.FirstTime)
		position(b.Messages.Last, b.LastTime-oldest.FirstTime)
		numbers(0, 0, 0) // removed, expiring and scheduled messages
	}
	numbers(uint64(lastBlock))
	out = append(out, lastChecksum...)
	return append(out, checksum(newHash(stream), out)...)
}
