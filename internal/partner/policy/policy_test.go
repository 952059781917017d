package policy

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/partner/bridge"
	"github.com/synservice/synservice/internal/partner/rnif"
	"github.com/synservice/synservice/pip"
)

const example = `
pips:
  - code: 3A4
    time-to-ack: 30m
counterparts:
  Acme:
    receive:
      3a4:
        sync: [full, communication]
        time-to-perform: {min: 4h, max: P3D}
        rules: [peppol]
        url: https://erp.example/orders
    send:
      3C3: {notify: [bank], time-to-ack: 1h}
      "*": {sync: communication, rules: [answers]}
  globex:
    receive:
      "*":
`

func mustParse(t *testing.T, source string) *Policy {
	t.Helper()
	p, err := parse([]byte(source), ".")
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func request(from agreement.Party, code pip.Code, mode conversation.Mode, perform time.Duration) *conversation.Received {
	return &conversation.Received{Ref: conversation.Ref{PIP: code, Responder: "seller"}, From: from, Sync: mode, Limits: pip.Limits{TimeToAck: time.Hour, TimeToPerform: perform}}
}

func TestOnlyWhatIsListedIsAdmitted(t *testing.T) {
	p := mustParse(t, example)
	for _, c := range []struct {
		doc  *conversation.Received
		want string
	}{
		{request("acme", "3A4", conversation.Full, 4*time.Hour), ""},
		{request("acme", "3A4", conversation.Full, 72*time.Hour), ""},
		{request("acme", "0A1", conversation.Communication, 0), ""},
		{request("globex", "3C3", conversation.None, 0), ""},
		{request("acme", "3A4", conversation.Full, 4*time.Hour-1), "at least 4h"},
		{request("acme", "3A4", conversation.Full, 72*time.Hour+1), "at most 72h"},
		{request("acme", "3A4", conversation.None, 4*time.Hour), "use full or communication"},
		{request("acme", "3C3", conversation.Full, 0), "PIP 3C3 is not accepted"},
		{request("initech", "0A1", conversation.Full, 0), "not among the counterparts"},
	} {
		if err := p.Admit(c.doc); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.doc, err, c.want)
		}
	}
	stranger := request("initech", "3A4", conversation.Full, time.Hour)
	if mustParse(t, "").Admit(stranger) != nil || mustParse(t, "counterparts:\n#  acme:").Admit(stranger) == nil {
		t.Error("no list must admit anyone, and an empty list nobody")
	}
}

func TestSettingsReachRequestsAndHandlers(t *testing.T) {
	p := mustParse(t, example)
	if r, err := p.Request("acme", "3C3"); err != nil || r.TimeToAck != time.Hour || r.Notify[0] != "bank" || r.Sync != "" {
		t.Errorf("3C3: %+v, %v", r, err)
	}
	if r, err := p.Request("acme", "3A1"); err != nil || r.Sync != conversation.Communication || r.Rules[0] != pip.Answers {
		t.Errorf("3A1: %+v, %v", r, err)
	}
	if _, err := p.Request("acne", "3C3"); err == nil || !strings.Contains(err.Error(), "acme, globex") {
		t.Errorf("a misspelt party: %v", err)
	}
	if h := p.Handling(request("acme", "3A4", conversation.Full, 0)); h.URL != "https://erp.example/orders" || h.Rules[0] != pip.Peppol {
		t.Errorf("the handling is %+v", h)
	}
	if order, err := p.Catalogue.Lookup("3A4"); err != nil || order.Limits.TimeToAck != 30*time.Minute {
		t.Errorf("the catalogue has %+v, %v", order, err)
	}
}

func TestAnErrorIsReportedWithItsLine(t *testing.T) {
	for want, edit := range map[string][2]string{
		`line 5: unknown key "conterparts"`:                         {"counterparts", "conterparts"},
		`line 6: "Ac me" is not a name`:                             {"Acme", "Ac me"},
		`line 8: unknown PIP "3a44"`:                                {"3a4:", "3a44:"},
		`line 9: unknown sync mode "ful"`:                           {"[full,", "[ful,"},
		`line 9: a list`:                                            {"[full, communication]", "full"},
		`line 10: "4" is not a duration`:                            {"4h", "4"},
		`line 10: min is above max`:                                 {"P3D", "1h"},
		`line 11: unknown rule set "pepol"`:                         {"peppol", "pepol"},
		`line 11: unknown key "rule": use sync`:                     {"rules: [peppol]", "rule: [peppol]"},
		`line 12: this is not an HTTP URL`:                          {"https://", ""},
		`line 12: url is empty`:                                     {"https://erp.example/orders", ""},
		`line 8: more than one handler`:                             {"rules: [peppol]", "command: cat"},
		`line 14: "the bank" is not a name`:                         {"bank", "the bank"},
		`line 14: 9000h is not between`:                             {"1h}", "9000h}"},
		`line 16: acme is listed twice`:                             {"globex", "acme"},
		`line 16: acme is listed twice: `:                           {"globex", "ACME"},
		`line 11: did not find expected key: check the indentation`: {"        rules", "       rules"},
		`line 4: `: {"30m", "soon"},
		`line 18: did not find expected alphabetic `: {"      \"*\":\n", "      *:\n"},
	} {
		if _, err := parse([]byte(strings.Replace(example, edit[0], edit[1], 1)), "."); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", edit[1], err, want)
		}
	}
}

func TestTheManualsExampleIsValid(t *testing.T) {
	t.Setenv("ERP_AUTHORIZATION", "Bearer secret")
	manual, err := os.ReadFile("../../../docs/partner.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(manual), "```yaml\n")
	source, _, _ := strings.Cut(rest, "```")
	if h := mustParse(t, source).Handling(request("anyone", "3A2", conversation.Full, 0)); h.Command != "./prices" {
		t.Errorf("the handling is %+v", h)
	}
}

func TestANotificationOfFailureGoesOnlyToItsOwnHandler(t *testing.T) {
	p := mustParse(t, `counterparts: {acme: {receive: {"*": {command: book}}}, globex: {receive: {0a1: {command: alert}}}}`)
	for _, p := range []*Policy{p, mustParse(t, "")} {
		if h := p.Handling(request("acme", "0A1", conversation.Communication, 0)); !h.Folders || h.Command != "" {
			t.Errorf("without a handler of its own it has %+v", h)
		}
	}
	if h := p.Handling(request("globex", "0A1", conversation.Communication, 0)); h.Folders || h.Command != "alert" {
		t.Errorf("with a handler of its own it has %+v", h)
	}
}

func TestALookalikeInsideAValueIsReportedWhereItChangesTheMeaning(t *testing.T) {
	const handler, space = "handlers:\n  pack:\n    ", "replace the no-break or invisible space"
	const url = handler + "url: http://erp.example/\n    "
	for source, want := range map[string]string{
		handler + "command: ./x\u00a0--flag":                                "line 3: " + space,
		handler + "command: \"./x\u00a0--flag\"":                            "line 3: " + space,
		handler + "command: |\n      cd x\n      ./x\u00a0--flag":           "line 3: " + space,
		handler + "command: ./x –flag":                                      "line 3: replace the typographic dash",
		handler + "command: ./x “a b” c":                                    "line 3: replace the curly quotes",
		handler + "url: http://erp.example/a\u200bb":                        "line 3: remove the invisible character",
		url + "headers:\n      Authorization: Bearer\u00a0secret":           "line 5: " + space,
		url + "headers: {Authorization: 'Bearer\u00a0secret'}":              "line 4: " + space,
		"wfxml:\n  users: {erp: open\u00a0sesame}":                          "line 2: " + space,
		"pips:\n- {code: 3A4, request: {json: {required: [a\u00a0b]}}}":     "line 2: " + space,
		"counterparts: {a: {receive: {3A4: {command: ./x\u00a0--flag y}}}}": "line 1: " + space,
	} {
		if _, err := parse([]byte(source), "."); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", source, err, want)
		}
	}
	mustParse(t, handler+"command: echo '10\u00a0kg' \"“net” – \\\" –\" x")
	mustParse(t, handler+"command: |\n      # Müller’s script\n      ./x")
	mustParse(t, "pips:\n- {code: 3A4, name: Order\u00a0A}")
}

func TestOnlyAPIPThatCanReachACounterpartGetsAnOutboxFolder(t *testing.T) {
	sends := counterpart{send: map[pip.Code]sendSettings{"3A4": {}, "3C3": {}, wildcard: {}}}
	p := Policy{
		Catalogue:    pip.Builtin(),
		counterparts: map[agreement.Party]counterpart{"member": sends, "as2": sends, "files": sends, "rnif": sends},
		Bridge: &bridge.Config{Counterparts: map[agreement.Party]bridge.Counterpart{
			"as2": {AS2: new(as2.Partner)}, "files": {Out: "out"}, "rnif": {RNIF: new(rnif.Partner)},
		}},
	}
	for party, want := range map[agreement.Party][]pip.Code{
		"member": {"3A4", "3C3"}, "as2": {"3C3"}, "files": {"3C3"}, "rnif": {"3A4", "3C3"},
	} {
		if got := slices.Sorted(slices.Values(p.OutboxFolders()[party])); !slices.Equal(got, want) {
			t.Errorf("%s gets %v, want %v", party, got, want)
		}
	}
}
