package pip

import (
	"strings"
	"testing"
	"time"
)

func TestBuiltinLimits(t *testing.T) {
	const h = time.Hour
	for code, want := range map[Code]Limits{
		"3A2":  {24 * h, 24 * h, 24 * h, 3},
		"3a4":  {2 * h, 24 * h, 24 * h, 3},
		"3B12": {2 * h, 4 * h, 24 * h, 3},
		"3C3":  {2 * h, 0, 24 * h, 3},
	} {
		if p := lookup(t, code); p.Limits != want || p.TwoAction() != (want.TimeToPerform > 0) {
			t.Errorf("%s: limits %v, two-action %t; want %v", code, p.Limits, p.TwoAction(), want)
		}
	}
}

func TestParseCode(t *testing.T) {
	for text, want := range map[string]Code{
		"my_pip-1": "MY_PIP-1", "": "", "3A 4": "", "3.4": "", "ſ": "",
		strings.Repeat("a", maxCodeLength):   Code(strings.Repeat("A", maxCodeLength)),
		strings.Repeat("a", maxCodeLength+1): "",
	} {
		if got, err := ParseCode(text); got != want || (err != nil) != (want == "") {
			t.Errorf("ParseCode(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

const ownPIP = `
  - code: x1
    name: Notify of Stock
    initiator: a
    responder: b
    time-to-ack: 1h
    request: {json: {required: [sku, stock]}}
`

func TestMistakesInADefinition(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"time-to-ack", "time-to-akc", "line 6"},
		{"1h", "0s", "positive time-to-ack"},
		{"x1", "x 1", "not a PIP code"},
		{"name: Notify of Stock", "name:", "give it a name"},
		{"1h", "1h\n    retries: -1", "negative"},
		{"1h", "1h\n    time-to-perform: 1h", "both a response and"},
		{"1h", "1h\n    time-to-perform: 1h\n    response: {}", "response accepts no document"},
		{"{json: {required: [sku, stock]}}", "{}", "request accepts no document"},
		{ownPIP, ownPIP + ownPIP, "defined twice"},
	} {
		_, err := parseCatalogue("pips:" + strings.Replace(ownPIP, c.old, c.new, 1))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestRequiredJSONMembers(t *testing.T) {
	c, err := parseCatalogue("pips:" + ownPIP)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string][]string{
		`{"sku": {"a": 1}, "stock": []}`:    nil,
		`{"sku": "stock"}`:                  {ruleRequired},
		`{"sku": null, "in": {"stock": 1}}`: {ruleRequired, ruleRequired},
	} {
		_, err := c.All()[0].Check(t.Context(), Request, []byte(text))
		wantRules(t, err, want...)
	}
}
