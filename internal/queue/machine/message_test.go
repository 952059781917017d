package machine

import (
	"fmt"
	"testing"
)

func TestArrayIsSplitAndOneBadElementSpoilsNoOther(t *testing.T) {
	for data, want := range map[string]string{
		` [ {"a": [1, 2]} ,` + "\n" + `{"b":"],"} ] `: `[{"a": [1, 2]} {"b":"],"}]`,
		`[{"a":1,"a":2},7,"` + "\xff" + `",{}]`:       `[{"a":1,"a":2} 7 "` + "\xff" + `" {}]`,
		"\ufeff[{},{}]":                               `[{} {}]`,
	} {
		same(t, fmt.Sprintf("%s", Split([]byte(data))), want)
	}
}

func TestAnythingButAnArrayWithElementsIsOneElement(t *testing.T) {
	for _, data := range []string{``, `{}`, `text`, `[]`, `[`, `[{}`, `[{},]`, `[{} {}]`, `[{}] {}`, `[{}]]`} {
		if got := Split([]byte(data)); len(got) != 1 || string(got[0]) != data {
			t.Errorf("%q became %q", data, got)
		}
	}
}

func TestSplitUndoesPack(t *testing.T) {
	elements := [][]byte{[]byte(`{"a":[1]}`), []byte(`{}`), []byte(`{"b":","}`)}
	for n := 1; n <= len(elements); n++ {
		same(t, Split(Pack(elements[:n])), fmt.Sprint(elements[:n]))
	}
}

func TestPositionsAreOrderedByMessageAndThenByElement(t *testing.T) {
	at := Position{2, 5}
	for other, want := range map[Position]string{{1, 9}: "1", {2, 4}: "1", {2, 5}: "0", {2, 6}: "-1", {3, 0}: "-1"} {
		same(t, at.Compare(other), want)
	}
}

// Stored streams have these names and subjects.
func TestAQueueKeepsItsNames(t *testing.T) {
	q := Queue{Name: "q"}
	same(t, []string{q.InputStream(), q.JournalStream(), q.CheckpointStream(), q.ControlSubject(), q.Self()},
		"[q_input q_journal q_checkpoints _queues.q.control _queues.q.self]")
}
