package rule_test

import (
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/wire/rule"
)

var parties = []string{"a", "b", "c", "d", "2"}

// These texts are part of keys. Changing one would split every open agreement under it in two.
func TestCanonicalTexts(t *testing.T) {
	for source, want := range map[string]string{
		" Majority ":                    "majority",
		"B AND(a)":                      "a and b",
		"c or b and a":                  "(a and b) or c",
		"a and (c and b) and a":         "a and b and c",
		"2 of (c,b , a) and d":          "2 of (a, b, c) and d",
		"1 of (b, a)":                   "a or b",
		"2 of (b, a)":                   "a and b",
		"2 of (2, b or a, 1 of (c))":    "2 of (2, a or b, c)",
		"(a or a) and (b or c) and (a)": "a and (b or c)",
	} {
		if _, got, err := rule.Parse(source, parties); err != nil || got != want {
			t.Errorf("%q is %q (%v), want %q", source, got, err, want)
		}
	}
}

func TestErrorsAreExplained(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("(", depth) + "a" + strings.Repeat(")", depth) }
	padded := func(size int) string { return "a" + strings.Repeat(" ", size-1) }
	for source, want := range map[string]string{
		"not a": "not is not among the parties", "a and": "it ends where a party", "a b": `"b" stands where`, "(a": `")"`, "a && b": `"&" stands`,
		"4 of (a, b, c)": "can never decide", "0 of (a)": "can never decide", "2 of (a, a, b)": "twice", "all of (a, b)": "a number", "a and any": `"any" stands`,
		nested(rule.MaxDepth): "", nested(rule.MaxDepth + 1): "nested", padded(rule.MaxBytes): "", padded(rule.MaxBytes + 1): "limit",
	} {
		if _, _, err := rule.Parse(source, parties); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", source, err, want)
		}
	}
}

func FuzzTheCanonicalTextIsAFixedPointWithTheSameMeaning(f *testing.F) {
	for _, seed := range []string{"any", "a and 2 of (b, c, d)", "(a or b) and (b or a)", "2 of (a and b, b and c, 2 of (a, b, d))", "a or (b and (c or d))"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		first, text, err := rule.Parse(source, parties)
		if err != nil {
			return
		}
		second, again, err := rule.Parse(text, parties)
		if err != nil || again != text {
			t.Fatalf("%q is %q, which is %q (%v)", source, text, again, err)
		}
		for set := range 1 << len(parties) {
			in := func(party string) bool { return set>>strings.Index("abcd2", party)&1 == 1 }
			if first.Holds(in) != second.Holds(in) {
				t.Errorf("%q and %q differ for %b", source, text, set)
			}
		}
	})
}
