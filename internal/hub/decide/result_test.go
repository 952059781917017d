package decide

import (
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
)

// FuzzResultBytes holds that a result's bytes are those that the library makes of the public type.
func FuzzResultBytes(f *testing.F) {
	f.Add("PO-1", "", int64(0), true)
	f.Add(`"\<é>`, "a\n\u2028\x00&", int64(1772442000500000000), false)
	f.Add("\xff", "", int64(0), false)
	f.Fuzz(func(t *testing.T, id, text string, fixed int64, agreed bool) {
		const now = codec.Time(1772442000123456780)
		r := record{
			Scope: text, Parties: []agreement.Party{"a", "b", "c"}, Rule: agreement.Any, Deadline: now + 20,
			FixedDeadline: codec.Time(fixed), FixedDigest: text, Epoch: uint64(fixed),
			Outcomes: []outcome{
				{"c", agreement.Success, now, text, text, text, text, text, fixed != 0},
				{Party: "a", Outcome: agreement.Failure, At: now + 1},
			},
		}
		result := agreement.Result{
			Key: "k", Terms: r.terms(id), Result: agreement.Failure, Reason: agreement.Timeout, Outcomes: byParty(r.Outcomes),
			Missing: []agreement.Party{"b"}, Deadline: r.Deadline.Time(), DecidedAt: now.Time(), Epoch: r.Epoch,
		}
		if agreed {
			result.Result, result.Reason = agreement.Success, agreement.Agreed
		}
		got, err := r.encodeResult(EntryKey(id, "k"), result.Reason, now)
		if want, wantErr := json.Marshal(&result, json.Deterministic(true)); (err == nil) != (wantErr == nil) || err == nil && string(got) != string(want) {
			t.Errorf("got %s, %v\nwant %s, %v", got, err, want, wantErr)
		}
	})
}
