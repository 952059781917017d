package text_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/base/text"
)

func TestTextIsMadeSafeAndShort(t *testing.T) {
	for _, c := range [][2]string{
		{text.Clip("abcdef", 6), "abcdef"},
		{text.Clip("abcdefg", 6), "abc…"},
		{text.Clip("üüüü", 6), "ü…"},
		{text.Sanitize(" a\x1b[0m\r\n\tb\xffc\n"), "a [0m\n\tb c"},
		{text.SingleLine(" a\r\n\tb\x00c "), "a b c"},
		{text.Join([]string{"a", "b"}, ", "), "a, b"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestDecodeReadsUTF8AndMarkedUTF16(t *testing.T) {
	for _, data := range []string{"ü\ufffd", "\ufeffü\ufffd", "\xff\xfe\xfc\x00\xfd\xff", "\xfe\xff\x00\xfc\xff\xfd"} {
		if got, err := text.Decode([]byte(data)); err != nil || got != "ü\ufffd" {
			t.Errorf("%q gave %q, %v", data, got, err)
		}
	}
}

func TestDecodeNamesTheLineAndTheCause(t *testing.T) {
	for data, want := range map[string]string{
		"a\nM\xfcller":                   "line 2: the file is neither UTF-8",
		"a\x00b\x00c\x00":                "line 1: the file is neither UTF-8",
		"one\ntwo\x00":                   "line 2: there is an invisible NUL",
		"\xff\xfe\xfd\xff\n\x00\x00\xd8": "line 2: the file starts as UTF-16",
	} {
		if _, err := text.Decode([]byte(data)); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %s", data, err, want)
		}
	}
}
