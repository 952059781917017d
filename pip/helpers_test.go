package pip

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
)

const header = `<cbc:ID>PO-1</cbc:ID><cbc:IssueDate>2026-01-31</cbc:IssueDate>`

func ublDocument(root string, children ...string) string {
	return fmt.Sprintf("<%s xmlns=%q xmlns:cac=%q xmlns:cbc=%q>\n%s\n</%[1]s>\n",
		root, ublNamespace(root), ublAggregate, ublBasic, strings.Join(children, "\n"))
}

func cac(name string, children ...string) string {
	return "<cac:" + name + ">" + strings.Join(children, "") + "</cac:" + name + ">"
}

func cbc(name, value string) string { return "<cbc:" + name + ">" + value + "</cbc:" + name + ">" }

func encoded(t testing.TB, enc encoding.Encoding, text string) string {
	t.Helper()
	body, err := enc.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func lookup(t testing.TB, code Code) *PIP {
	t.Helper()
	p, err := Builtin().Lookup(code)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func mustCheck(t testing.TB, code Code, d Direction, text string) *Document {
	t.Helper()
	doc, err := lookup(t, code).Check(t.Context(), d, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func checkErr(t testing.TB, code Code, d Direction, text string) error {
	t.Helper()
	_, err := lookup(t, code).Check(t.Context(), d, []byte(text))
	return err
}

func findings(t testing.TB, err error) []Finding {
	t.Helper()
	if err == nil {
		return nil
	}
	invalid, ok := errors.AsType[*InvalidError](err)
	if !ok {
		t.Fatalf("got %v, want an *InvalidError", err)
	}
	return invalid.Findings
}

func brokenRules(t testing.TB, err error) []string {
	t.Helper()
	var names []string
	for _, f := range findings(t, err) {
		names = append(names, f.Rule)
	}
	return names
}

func wantRules(t testing.TB, err error, want ...string) {
	t.Helper()
	if got := brokenRules(t, err); !slices.Equal(got, want) {
		t.Errorf("broken rules = %q, want %q: %v", got, want, err)
	}
}
