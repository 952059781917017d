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
