package agreement_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
)

// The keys were computed apart from this code, in Python. Changing one would split every open agreement in two.
func TestKeyVectors(t *testing.T) {
	for want, o := range map[agreement.Key]agreement.Outcome{
		"02bb5dea545daa5097d9c7a50b688152d068ae9d164a62b32c0779bf1067c9d1": {ID: "PO-1", Parties: []agreement.Party{"buyer", "seller"}},
		"a3d6d831a381d5df9612984e397c4728af1b2e47230b81d1d0af6e35ad84b392": {ID: "PO/2026.17", Scope: "pip/3A4/buyer/full/application", Parties: []agreement.Party{"buyer", "seller"}},
		"ac83fcac629c3257329127399fce322909ead8d00a114697f987d0b1928d002c": {ID: "Café", Parties: []agreement.Party{"a-1", "a_1", "b"}},
		"ced20bc752cf7cdb2cedcbfc5a861913056d38744d8968cc1d934b98adbbcd84": {ID: "ab", Scope: "c", Parties: []agreement.Party{"a", "bc"}},
		"e8fd5bb275f9ffca8f5c1faacca3c4fe6d99b4ee5a4b4581171fe03f4b6ae5e3": {ID: "a", Scope: "bc", Parties: []agreement.Party{"a", "bc"}},
		"c497c7ebb40cb16631c6133fb614982d349a1fc56206725826cf3a1eb38b95dc": {ID: "a", Scope: "bc", Parties: []agreement.Party{"ab", "c"}},
	} {
		o.Outcome = agreement.Success
		if got := must(o.Canonical(o.Parties[0])).Terms().Key(); got != want {
			t.Errorf("%+v has key %s, want %s", o.Terms(), got, want)
		}
	}
}

func read(data string) (agreement.Outcome, error) {
	var o agreement.Outcome
	if err := o.UnmarshalJSON([]byte(data)); err != nil {
		return o, err
	}
	return o.Canonical("buyer")
}

func TestOutcomeIsReadInAnySpellingAndSurvivesJSON(t *testing.T) {
	got := must(read(`{"version": 1, "id": " Cafe\u0301 ", "scope": "eu", "parties": ["Seller", " buyer", "BUYER"], "rule": "All",
		"outcome": "FAILURE", "timeout": "pt1h30m", "deadline": null, "digest": "AB12", "reason": "no\u001b[2J stock", "notify": ["Shipper"]}`))
	want := agreement.Outcome{
		ID: "Caf\u00e9", Scope: "eu", Parties: both, Rule: agreement.All, Outcome: agreement.Failure,
		Timeout: 90 * time.Minute, Digest: "ab12", Reason: "no [2J stock", Notify: []agreement.Party{"shipper"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	absolute := want
	absolute.Timeout, absolute.Deadline = 0, time.Date(2026, 3, 2, 11, 0, 0, 1, time.UTC)
	for _, o := range []agreement.Outcome{want, absolute} {
		if again := must(read(string(must(o.MarshalJSON())))); !reflect.DeepEqual(again, o) {
			t.Errorf("%+v came back as %+v", o, again)
		}
	}
}

func TestRefusalNamesTheCauseAndTheRemedy(t *testing.T) {
	const valid = `{"id": "PO-1", "parties": ["buyer", "seller"], "outcome": "success", `
	for _, c := range []struct{ data, code, id, cause, remedy string }{
		{``, "malformed", "", "not valid JSON", "send one object"},
		{`{"id": "PO-1", "parties": [`, "malformed", "PO-1", "not valid JSON at byte 27", "send one object"},
		{`{'id': 'PO-1'}`, "malformed", "", "at byte 1", "send one object"},
		{valid + `"outcome": "failure"}`, "malformed", "PO-1", "duplicate", "send one object"},
		{`"success"`, "malformed", "", "must be a JSON object", "send one"},
		{`null`, "malformed", "", "must be a JSON object", "send one"},
		{`[]`, "malformed", "", "must be a JSON object", "an array of one or more"},
		{valid + `"timeuot": "2h"}`, "unknown-field", "PO-1", `"timeuot"`, "timeout, deadline"},
		{`{"Outcome": "success", "id": "PO-1"}`, "unknown-field", "PO-1", `"Outcome"`, "outcome"},
		{valid + `"version": 2, "quorum": 1}`, "version", "PO-1", "version 2", "upgrade"},
		{`{"version": "1", "id": "PO-1"}`, "invalid", "PO-1", "version", "the number 1"},
		{`{"id": 17}`, "invalid", "", "id must be a string", "quotes"},
		{`{"id": "PO-1", "parties": "buyer,seller"}`, "invalid", "PO-1", "parties must be an array", `["buyer", "seller"]`},
		{`{"parties": ["buyer", "seller"], "outcome": "success"}`, "invalid", "", "id", "required"},
		{`{"id": "a\nb", "parties": ["buyer", "seller"], "outcome": "success"}`, "invalid", "", "control character", "remove it"},
		{`{"id": "PO-1", "parties": ["buyer", "Buyer"], "outcome": "success"}`, "invalid", "PO-1", "names 1", "2 to 256 different"},
		{`{"id": "PO-1", "parties": ["buyer", "acme.com"], "outcome": "success"}`, "invalid", "PO-1", `"acme.com" is not a name`, "letters, digits"},
		{`{"id": "PO-1", "parties": ["buyer", "seller"], "outcome": "ok"}`, "invalid", "PO-1", `"ok"`, `"success" or "failure"`},
		{`{"id": "PO-1", "parties": ["bank", "seller"], "outcome": "success"}`, "not-a-party", "PO-1", "buyer is not among the parties (bank, seller)", "list the sender"},
		{valid + `"rule": "most"}`, "invalid", "PO-1", `"most"`, "write all, any"},
		{valid + `"timeout": 7200}`, "invalid", "PO-1", "timeout must be a string with a unit", `"90s"`},
		{valid + `"timeout": "7200"}`, "invalid", "PO-1", "not a duration", "90s"},
		{valid + `"timeout": "0s"}`, "invalid", "PO-1", "not 0s", "above zero"},
		{valid + `"timeout": "-1h"}`, "invalid", "PO-1", "not -1h", "above zero"},
		{valid + `"timeout": "87600h"}`, "invalid", "PO-1", "not 87600h", "at most 366 days"},
		{valid + `"timeout": "P5M"}`, "invalid", "PO-1", "months", "PT5M"},
		{valid + `"deadline": "2026-03-02 11:00"}`, "invalid", "PO-1", "not a time with a zone", "2026-03-02T11:00:00Z"},
		{valid + `"deadline": "1970-01-01T00:00:00Z"}`, "invalid", "PO-1", "1970", "future"},
		{valid + `"timeout": "1h", "deadline": "2026-03-02T11:00:00Z"}`, "invalid", "PO-1", "both", "keep one"},
	} {
		_, err := read(c.data)
		r, ok := errors.AsType[*agreement.Refusal](err)
		if !ok || string(r.Code) != c.code || r.ID != c.id || !strings.Contains(r.Message, c.cause) || !strings.Contains(r.Message, c.remedy) {
			t.Errorf("%s\n got %#v\nwant %q", c.data, err, []string{c.code, c.id, c.cause, c.remedy})
		}
	}
}

func TestEachLimitIsReachedAndNotPassed(t *testing.T) {
	names := func(n int) []agreement.Party {
		list := []agreement.Party{"buyer"}
		for i := 1; i < n; i++ {
			list = append(list, agreement.Party(fmt.Sprint("p", i)))
		}
		return list
	}
	for field, c := range map[string]struct {
		limit int
		set   func(o *agreement.Outcome, n int)
	}{
		"id":      {agreement.MaxIDLength, func(o *agreement.Outcome, n int) { o.ID = strings.Repeat("e\u0301", n) }},
		"scope":   {agreement.MaxIDLength, func(o *agreement.Outcome, n int) { o.Scope = strings.Repeat("😀", n) }},
		"parties": {agreement.MaxParties, func(o *agreement.Outcome, n int) { o.Parties = names(n) }},
		"notify":  {agreement.MaxNotify, func(o *agreement.Outcome, n int) { o.Notify = names(n) }},
		"digest":  {agreement.MaxDigestBytes, func(o *agreement.Outcome, n int) { o.Digest = strings.Repeat("a", n) }},
		"reason":  {agreement.MaxReasonBytes, func(o *agreement.Outcome, n int) { o.Reason = strings.Repeat("a", n) }},
		"timeout": {366, func(o *agreement.Outcome, n int) { o.Timeout = time.Duration(n) * 24 * time.Hour }},
		"name": {agreement.MaxNameLength, func(o *agreement.Outcome, n int) {
			o.Notify = []agreement.Party{agreement.Party(strings.Repeat("a", n))}
		}},
	} {
		o := success("PO-1")
		c.set(&o, c.limit)
		if _, err := o.Canonical("buyer"); err != nil {
			t.Errorf("%s at its limit: %v", field, err)
		}
		c.set(&o, c.limit+1)
		if _, err := o.Canonical("buyer"); err == nil || !strings.Contains(err.Error(), field) || !strings.Contains(err.Error(), fmt.Sprint(c.limit)) {
			t.Errorf("%s past its limit: got %v, want the field and the limit", field, err)
		}
	}
}
