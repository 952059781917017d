package machine

import "encoding/binary"

// RowFormat changes with the encoding of rows, and with any machine's choice of archivable entries.
// An archive of another format is not used.
const RowFormat = 1

// A Row is one item of an [Archive]. Rows sort by their keys' bytes.
type Row struct{ Key, Value []byte }

// The first byte of a row's key says what follows.
const (
	rowClosed = 'c' // the hash and the record
	rowMark   = 'm' // the feed, and the last position that the record added; the value has the first, and the record
	rowEntry  = 'o' // the group and the name; the value has the entry
)

// The lengths of the prefixes that select a group, and a hash, in the index.
const groupPrefix, hashPrefix = 1 + 4, 1 + 8

// Deleted reports whether the row only hides an older one with its key.
func (r Row) Deleted() bool { return r.Key[0] == rowEntry && len(r.Value) == 0 }

// LookupKey returns the start of a key that the look-up of one entry gives as its prefix, or nil if there is none.
// So an archive can keep a filter of these, and need not search for a prefix whose LookupKey it lacks.
func LookupKey(key []byte) []byte {
	switch {
	case key[0] == rowClosed && len(key) >= hashPrefix:
		return key[:hashPrefix]
	case key[0] == rowEntry && len(key) > 1:
		return key
	}
	return nil
}

// Append adds the row to a list of encoded rows.
func (r Row) Append(rows []byte) []byte {
	e := encoder(rows)
	e.bytes(r.Key)
	e.bytes(r.Value)
	return e
}

// CutRow returns the first of a list of encoded rows, and the others. It reports false if there is none.
func CutRow(rows []byte) (r Row, rest []byte, ok bool) {
	d := decoder{rest: rows}
	r = Row{d.bytes(), d.bytes()}
	return r, d.rest, !d.failed && len(r.Key) > 0
}

func closedKey(p closedRef) []byte {
	key := append(make([]byte, 0, hashPrefix+8), rowClosed)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key, p.hash), p.record)
}

func (p closedRef) row() Row { return Row{Key: closedKey(p)} }

func (r Row) closedRef() closedRef {
	hash, rest := cutNumber(r.Key[1:])
	record, _ := cutNumber(rest)
	return closedRef{hash, record}
}

// A feedSpan is a mark, with the position of the last item that its record added.
type feedSpan struct {
	feedMark
	last uint64
}

func feedPrefix(name string) []byte { return appendText([]byte{rowMark}, name) }

func markKey(name string, last uint64) []byte {
	return binary.BigEndian.AppendUint64(feedPrefix(name), last)
}

func (m feedSpan) row(name string) Row {
	var e encoder
	e.uint(m.position)
	e.uint(m.record)
	return Row{markKey(name, m.last), e}
}

func (r Row) feedSpan() feedSpan {
	_, rest := cutText(r.Key[1:])
	last, _ := cutNumber(rest)
	d := decoder{rest: r.Value}
	return feedSpan{feedMark{d.uint(), d.uint()}, last}
}

func entryKey(k Key) []byte {
	key := append(make([]byte, 0, len(k.Group)+len(k.Name)+8), rowEntry)
	return appendText(appendText(key, k.Group), k.Name)
}

func (c Change) row() Row {
	if c.Entry.Closed {
		return Row{Key: entryKey(c.Key)}
	}
	e := make(encoder, 0, len(c.Entry.Value)+itemOverhead)
	e.bytes(c.Entry.Value)
	e.time(c.Entry.Due)
	e.string(c.Entry.Work.Kind)
	e.string(c.Entry.Work.ID)
	return Row{entryKey(c.Key), e}
}

func (r Row) change() Change {
	group, rest := cutText(r.Key[1:])
	name, _ := cutText(rest)
	d := decoder{rest: r.Value}
	return Change{Key{group, name}, Entry{Value: d.bytes(), Due: d.time(), Work: Work{d.string(), d.string()}}}
}

// appendText keeps the order of strings, and makes none a prefix of another. A zero byte becomes 0 1, and 0 0 ends the text.
func appendText(key []byte, s string) []byte {
	for i := range len(s) {
		key = append(key, s[i])
		if s[i] == 0 {
			key = append(key, 1)
		}
	}
	return append(key, 0, 0)
}

// cutText reads what appendText wrote, or as much of it as there is.
func cutText(key []byte) (string, []byte) {
	text := make([]byte, 0, 64)
	for i := 0; i < len(key); i++ {
		if key[i] == 0 && (i+1 == len(key) || key[i+1] == 0) {
			return string(text), key[min(i+2, len(key)):]
		}
		text = append(text, key[i])
		if key[i] == 0 {
			i++
		}
	}
	return string(text), nil
}

// cutNumber reads eight bytes, and takes missing ones for zeros.
func cutNumber(key []byte) (uint64, []byte) {
	var number [8]byte
	n := copy(number[:], key)
	return binary.BigEndian.Uint64(number[:]), key[n:]
}
