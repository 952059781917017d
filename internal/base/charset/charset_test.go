package charset_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/base/charset"
)

func declaring(name, content string) string {
	return `<?xml version="1.0" encoding="` + name + `"?><a>` + content
}

func TestISO8859AllowsItsControlBytes(t *testing.T) {
	names := []string{"latin1", "L1", "cp819", "csISOLatin2", "greek"}
	for _, part := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 14, 15, 16} {
		names = append(names, fmt.Sprint("ISO-8859-", part))
	}
	for _, name := range names {
		got, err := charset.Decode([]byte(declaring(name, "\x81\x90")))
		if err != nil || got != declaring(name, "\u0081\u0090") {
			t.Errorf("%s gave %q, %v", name, got, err)
		}
	}
}

func TestTheFirstBytesOrElseTheDeclarationDecide(t *testing.T) {
	for body, want := range map[string]string{
		"<a>ü": "<a>ü", "\ufeff{}": "{}", "\xff\xfe<\x00": "<", "<\x00a\x00": "<a", "\x00{\x00}": "{}",
		"\ufeff" + declaring("ISO-8859-1", "ü"): declaring("ISO-8859-1", "ü"),
		declaring("ISO-8859-1", "\xfc\x80"):     declaring("ISO-8859-1", "ü€"),
		declaring("ISO-8859-2", "\xb3"):         declaring("ISO-8859-2", "ł"),
	} {
		if got, err := charset.Decode([]byte(body)); err != nil || got != want {
			t.Errorf("%q gave %q, %v; want %q", body, got, err, want)
		}
	}
}

func TestWhatCannotBeDecodedIsRefused(t *testing.T) {
	for body, want := range map[string]string{
		"\xff\xfe\x00\x00":                "found UTF-32",
		declaring("latin99", ""):          "expected a known encoding",
		declaring("UTF-16", ""):           "UTF-16 declared in a file of 8-bit text",
		declaring("windows-1252", "\x81"): "line 1 that are not windows-1252",
		declaring("ISO-8859-3", "\n\xa5"): "line 2 that are not ISO-8859-3",
		declaring("US-ASCII", "ü"):        "looks like UTF-8",
	} {
		if _, err := charset.Decode([]byte(body)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %s", body, err, want)
		}
	}
}
