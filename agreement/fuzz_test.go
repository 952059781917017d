package agreement_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/synservice/synservice/agreement"
)

// FuzzOutcome holds that an outcome is refused with a reason, or means the same to encoding/json and when sent again.
func FuzzOutcome(f *testing.F) {
	for _, seed := range []string{
		`{"id":"PO-1","parties":["buyer","seller"],"outcome":"success"}`,
		`{"version":1,"id":" e\u0301 ","scope":"s","parties":["Seller","buyer","buyer"],"rule":"ALL","outcome":"Failure","timeout":"PT1.5S","digest":" AB ","reason":"a\r\nb","notify":["bank"]}`,
		`{"id":"1","parties":["buyer","b"],"outcome":"success","deadline":"2026-03-02T11:00:00.5+01:00"}`,
		`{"id":1}`, `{"id":"a","id":"b"}`, `{"timeuot":""}`, `{"version":2}`, `null`, `[`, "\xff",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(data []byte) (o agreement.Outcome, err error) {
			if err = o.UnmarshalJSON(data); err != nil {
				return o, err
			}
			var plain struct{ ID, Scope, Outcome, Digest string }
			if err := json.Unmarshal(data, &plain); err != nil || plain.ID != o.ID || plain.Scope != o.Scope || plain.Outcome != string(o.Outcome) || plain.Digest != o.Digest {
				t.Fatalf("read %+v, and encoding/json %+v, %v", o, plain, err)
			}
			o.Deadline = o.Deadline.UTC()
			return o.Canonical("buyer")
		}
		o, err := read(data)
		if err != nil {
			if r := as[*agreement.Refusal](t, err); r.Code == "" || r.Message == "" {
				t.Fatalf("refused without a reason: %+v", r)
			}
			return
		}
		// The client and the service each make it canonical, and must come to the same key.
		if again, err := read(must(o.MarshalJSON())); err != nil || !reflect.DeepEqual(o, again) {
			t.Fatalf("%#v became %#v, %v", o, again, err)
		}
	})
}

// FuzzResult holds that only JSON which says success, to encoding/json too, passes for a success.
func FuzzResult(f *testing.F) {
	f.Add([]byte(`{"key":"02bb","id":"PO-1","parties":["buyer","seller"],"rule":"all","result":"failure","reason":"timeout",` +
		`"outcomes":{"buyer":{"outcome":"success","at":"2026-03-02T09:00:00Z"}},"missing":["seller"],"decided_at":"2026-03-02T11:00:00Z"}`))
	f.Add([]byte(`{"result":"failure","result":"success"}`))
	f.Add([]byte(`{"result":"success","Result":"failure"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := agreement.ParseResult(data)
		if err != nil {
			if r.Succeeded() {
				t.Fatalf("a success, with %v", err)
			}
			return
		}
		var fields map[string]json.RawMessage
		var verdict agreement.Verdict
		if json.Unmarshal(data, &fields) != nil || json.Unmarshal(fields["result"], &verdict) != nil || verdict != r.Result {
			t.Fatalf("read %q, and encoding/json %q", r.Result, verdict)
		}
		if string(r.Bytes()) != string(data) || r.Succeeded() != (r.Status().State == agreement.StateSuccess) {
			t.Fatalf("%+v differs from itself", r)
		}
	})
}
