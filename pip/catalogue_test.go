package pip

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestBuiltinLimits(t *testing.T) {
	const h = time.Hour
	want := map[Code][2]time.Duration{
		"0A1": {2 * h}, "3A1": {2 * h, 24 * h}, "3A2": {24 * h, 24 * h}, "3a4": {2 * h, 24 * h}, "3A7": {2 * h},
		"3A8": {2 * h, 24 * h}, "3A9": {2 * h, 24 * h}, "3B2": {h / 2}, "3B12": {2 * h, 4 * h}, "3B13": {2 * h},
		"3C3": {2 * h}, "3C4": {2 * h}, "3C6": {2 * h}, "4B2": {2 * h},
		"3A19": {2 * h}, "3A20": {2 * h}, "3A21": {2 * h}, "3A22": {2 * h}, "APPRESPONSE": {2 * h},
	}
	if got := len(Builtin().All()); got != len(want) {
		t.Errorf("%d PIPs, want %d", got, len(want))
	}
	for code, times := range want {
		p := lookup(t, code)
		if p.Limits != (Limits{times[0], times[1], 24 * h, 3}) || p.TwoAction() != (times[1] > 0) {
			t.Errorf("%s: limits %v, two-action %t; want %v", code, p.Limits, p.TwoAction(), times)
		}
		wantRules(t, checkErr(t, code, Request, `{}`))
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

// extended returns one PIP of the built-in catalogue, extended by a file in dir.
func extended(t testing.TB, code Code, file, dir string) *PIP {
	t.Helper()
	c, err := Builtin().Extend([]byte(file), dir)
	if err != nil {
		t.Fatal(err)
	}
	p, err := c.Lookup(code)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// ownAction returns a new single-action PIP with the given request.
func ownAction(t testing.TB, request, dir string) *PIP {
	t.Helper()
	return extended(t, "X1", "pips:"+strings.Replace(ownPIP, "{json: {}}", request, 1), dir)
}

func requestErr(t testing.TB, p *PIP, text string) error {
	t.Helper()
	_, err := p.Check(t.Context(), Request, []byte(text))
	return err
}

const ownPIP = `
  - code: x1
    name: Notify of Stock
    initiator: a
    responder: b
    time-to-ack: 1h
    request: {json: {}}
`

func TestAnEntryChangesOnlyTheKeysThatItHas(t *testing.T) {
	before := *lookup(t, "3A4")
	accepted := before.Accepts(Request)
	p := extended(t, "3A4", `
party: {anything: [1, 2]}
pips:
  - code: 3a4
    time-to-ack: PT5M
    retries: 0
    request:
      ubl: {Order: [ID, Note]}
      json: {required: [sku]}
    response: {only: [ubl]}
`, "")
	if want := (Limits{5 * time.Minute, 24 * time.Hour, 24 * time.Hour, 0}); p.Limits != want || p.Name != before.Name {
		t.Errorf("got %+v, want the limits %v", p, want)
	}
	if !slices.Equal(p.Accepts(Request), accepted) || !slices.Equal(p.Accepts(Response), []string{"a UBL OrderResponse"}) {
		t.Errorf("accepts %q and %q", p.Accepts(Request), p.Accepts(Response))
	}
	for _, text := range []string{`{}`, ublDocument("Order", header)} {
		wantRules(t, requestErr(t, p, text), ruleRequired)
		wantRules(t, checkErr(t, "3A4", Request, text))
	}
	if after := lookup(t, "3A4"); *after != before || len(after.Accepts(Response)) != 5 {
		t.Errorf("the built-in PIP became %+v", after)
	}
}

func TestAFileWithoutPIPsChangesNothing(t *testing.T) {
	for _, file := range []string{"", "# nothing\n", "pips:\n", "pips: []", "\ufeffparty: a\r\n"} {
		if c, err := Builtin().Extend([]byte(file), ""); err != nil || !slices.Equal(c.All(), Builtin().All()) {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func TestErrorsInADefinitionNameTheirLine(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"time-to-ack", "time-to-akc", `line 6: unknown key "time-to-akc": use code, name,`},
		{"1h", "0s", "line 6: time-to-ack is 0s: use 1ms"},
		{"1h", "60", `line 6: "60" is not a duration: write`},
		{"x1", "x 1", `line 2: "x 1" is not a PIP code`},
		{"code: x1", "code:", "line 2: this PIP has no code"},
		{ownPIP, "\n  -\n", "line 2: this PIP has no code"},
		{ownPIP, "\n  3A4: {retries: 1}\n", "line 2: a list"},
		{"name: Notify of Stock", "name:", "line 2: PIP X1 is new, and has no name:"},
		{"1h", "1h\n    retries: -1", `line 7: retries is "-1"`},
		{"1h", "1h\n    retries: 1.5", `line 7: retries is "1.5"`},
		{"1h", "P100D", "line 6: 4 sends that wait 2400h each"},
		{"1h", "1h\n    time-to-perform: 1h", "line 7: PIP X1 has a time-to-perform and no response"},
		{"1h", "1h\n    response: {json: {}}", "line 7: PIP X1 has a response and no time-to-perform"},
		{"{json: {}}", "{}", "line 7: this action accepts no document"},
		{"{json: {}}", "{json: {}, only: [ubl]}", "line 7: this action accepts no document"},
		{"{json: {}}", "{json: {}, only: [edi]}", `line 7: unknown family "edi"`},
		{"{json: {}}", "{ubl: {Order: ['cbc:ID']}}", `line 7: "cbc:ID" is not an element's name`},
		{"{json: {}}", "{rosettanet: {A: [/B]}}", `line 7: "" is not an element's name`},
		{"{json: {}}", "\n      xml:\n        - namespace: u", "line 9: this XML document has no root"},
		{"x1", "0A1", "line 2: the documents of PIP 0A1 are fixed"},
		{ownPIP, ownPIP + ownPIP, "line 9: PIP X1 has a second entry"},
	} {
		_, err := Builtin().Extend([]byte("pips:"+strings.Replace(ownPIP, c.old, c.new, 1)), "")
		if err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("with %q: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestRequiredJSONMembers(t *testing.T) {
	p := ownAction(t, "{json: {required: [sku, stock]}}", "")
	for text, want := range map[string][]string{
		`{"sku": {"a": 1}, "stock": []}`:    nil,
		`{"sku": "stock"}`:                  {ruleRequired},
		`{"sku": null, "in": {"stock": 1}}`: {ruleRequired, ruleRequired},
	} {
		wantRules(t, requestErr(t, p, text), want...)
	}
}
