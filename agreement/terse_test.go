package agreement

import (
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
)

const (
	fullOutcome = `{"id":"PO/é","scope":"s","parties":["a","b"],"rule":"any","outcome":"success","timeout":"1h","digest":"d","reason":"r",` +
		`"notify":["c"],"signature":"x..y","traceparent":"t"}`
	fullResult = `{"key":"k","id":"PO/é","scope":"s","parties":["a","b","c"],"rule":"any","fixed":{"deadline":"2026-03-02T11:00:00Z","digest":"d"},` +
		`"result":"success","reason":"agreed","outcomes":{"a":{"outcome":"success","at":"2026-03-02T09:00:00.5Z","digest":"d","reason":"r",` +
		`"signature":"x..y","traceparent":"t"},"b":{"outcome":"failure","at":"2026-03-02T09:00:00Z"}},"missing":["c"],` +
		`"deadline":"2026-03-02T11:00:00Z","decided_at":"2026-03-02T09:00:00.5Z","signature":"x..z"}`
)

func TestOurOwnMessagesNeedNoReflection(t *testing.T) {
	var o Outcome
	if _, ok := readTerseOutcome([]byte(fullOutcome)); !ok || o.UnmarshalJSON([]byte(fullOutcome)) != nil {
		t.Error("the outcome is left to the library")
	}
	if again, err := o.MarshalJSON(); err != nil || string(again) != fullOutcome {
		t.Errorf("written again it is %s, %v", again, err)
	}
	if !new(Result).readTerse([]byte(fullResult)) {
		t.Error("the result is left to the library")
	}
}

// FuzzTerse holds that whatever is read without the library is what the library would have read.
func FuzzTerse(f *testing.F) {
	for _, seed := range []string{
		fullOutcome, fullResult, `{}`, `{,"id":"a"}`, `{"id":"a",}`, `{"id":"a""scope":"b"}`, `{"id":"a\"}`, "{\"id\":\"\n\"}", "{\"id\":\"\xff\"}", `{"id":"a"}}`,
		`{"parties":[]}`, `{"parties":["a",]}`, `{"parties":[,"a"]}`, `{"parties":["a"`, `{"outcomes":{}}`, `{"outcomes":{"a":{},"a":{}}}`, `{"outcomes":{"a":{},}}`,
		`{"deadline":"2026-03-02T9:00:00Z"}`, `{"deadline":"2026-03-02T09:00:00,5Z"}`, `{"deadline":"2026-03-02T09:00:00+24:00"}`, `{"deadline":""}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var outcome outcomeJSON
		if got, ok := readTerseOutcome(data); ok {
			if err := json.Unmarshal(data, &outcome, json.RejectUnknownMembers(true)); err != nil || !reflect.DeepEqual(got, outcome) {
				t.Errorf("read %#v, and the library %#v, %v", got, outcome, err)
			}
		}
		var got, result Result
		if got.readTerse(data) {
			if err := json.Unmarshal(data, &result); err != nil || !reflect.DeepEqual(got, result) {
				t.Errorf("read %#v, and the library %#v, %v", got, result, err)
			}
		}
	})
}
