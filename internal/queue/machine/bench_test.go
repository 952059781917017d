package machine

import (
	"strconv"
	"testing"
)

type putting struct{ scripted }

func (putting) Step(tx *Tx, in Input) {
	key := Key{Group: string(in.Data)}
	_, open := tx.GetOpen(key)
	tx.Put(key, Entry{Value: in.Data, Due: second(3600), Closed: open}, "f")
}

// BenchmarkCommit opens 500 entries in one commit, and closes them in the next.
func BenchmarkCommit(b *testing.B) {
	var elements [][]byte
	for i := range 500 {
		elements = append(elements, []byte(strconv.Itoa(i)))
	}
	b.ReportAllocs()
	for b.Loop() {
		m := NewMemory(putting{})
		for range 2 {
			must(m.read(Message{Time: start, Elements: elements}))
		}
	}
}
