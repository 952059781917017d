package documents_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/exchange/documents"
)

func TestReferencesAreFoundAmongAnyBytes(t *testing.T) {
	a, b := strings.Repeat("a1", 32), strings.Repeat("b2", 32)
	for data, want := range map[string][]string{
		"\x01\xff" + `{"$ref":"` + a + `@buyer"}` + "\xc3" + `"$ref":"` + b + `@`: {a, b},
		`{"$ref":"` + a + `"}`:           nil,
		`{"$ref":"` + a[1:] + `@buyer"}`: nil,
		`{"$ref":"` + a + `0@buyer"}`:    nil,
	} {
		if got := slices.Collect(documents.Referenced([]byte(data))); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", data, got, want)
		}
	}
}
