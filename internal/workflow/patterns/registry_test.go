package patterns

import (
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestAnInvalidPatternIsRefusedWithItsLine(t *testing.T) {
	for source, want := range map[string]string{
		"":                           "line 1: the file is empty",
		"about: x":                   "line 1: pattern is missing",
		"pattern: pipeline":          "line 1: pipeline is built in",
		"- pattern: a\n- pattern: A": "line 2: pattern a is given twice",
		"-\n- pattern: a":            "line 1: a pattern is missing here",
		"pattern: a\nis: [a]":        "line 1: cycle: a is a a",
		"pattern: a\ninput: text":    `line 2: unknown type "text"`,
		"- {pattern: a, input: &t int}\n- {pattern: b, input: *t}":               "line 2: a pattern is stored alone",
		"pattern: a\nimplementations:\n- {command: ls}":                          "line 3: an implementation has no command",
		"pattern: a\nimplementations:\n- {if: size, set: 1}":                     "line 3: type error: if must be bool",
		"pattern: a\nimplementations:\n- {name: x, set: 1}\n- {name: x, set: 2}": "line 4: implementation x is given twice",
	} {
		if _, err := Parse([]byte(source)); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%q gives %v, want %s", source, err, want)
		}
	}
}

func TestTheRegistryHoldsOnlyPatternsThatGoTogether(t *testing.T) {
	ctx, nc := hubtest.Context(t), hubtest.Start(t).Connect()
	client, err := NewClient(nc, "", "firm")
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct{ source, want string }{
		{"[{pattern: a, returns: int}, {pattern: b, is: [a], returns: int}]", "<nil>"},
		{"[{pattern: c}, {pattern: a, is: [b], returns: int}]", "cycle: a is a b is a a"},
		{"{pattern: a, returns: string}", "type mismatch: b cannot stand for a"},
		{"{pattern: a, about: newer}", "<nil>"},
	} {
		if err := client.Add(ctx, authored(t, "firm", step.source)); !strings.HasPrefix(fmt.Sprint(err), step.want) {
			t.Errorf("%s gives %v, want %s", step.source, err, step.want)
		}
	}
	for name, source := range map[string]string{"broken": "{", "misnamed": "pattern: other"} {
		if err := client.Put(ctx, name, source); err != nil {
			t.Fatal(err)
		}
	}
	r, err := client.Read(ctx)
	own := r.where(func(p *Pattern) bool { return p.Author == "firm" })
	if got := Export(own); err != nil || got != "- {pattern: a, about: newer}\n- {pattern: b, is: [a], returns: int}\n" {
		t.Errorf("the registry has\n%s%v", got, err)
	}
	if r, err := client.Read(ctx, "other"); err != nil || r.Named("a")[0].About != "" {
		t.Errorf("a stranger's pattern was compiled: %v", err)
	}
}
