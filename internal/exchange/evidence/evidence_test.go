package evidence_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/pip"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var (
	hub, buyer, seller = keys.New(), keys.New(), keys.New()
	order              = &evidence.Preimage{
		Terms:   protocol.NewTerms(protocol.Full, pip.Limits{TimeToAck: time.Hour, TimeToValidate: time.Hour, Retries: 3}),
		Request: protocol.Sum([]byte("order")),
	}
)

func pinned() agreement.Keys {
	pinned := agreement.Keys{Parties: map[agreement.Party][]agreement.PublicKey{}}
	must(0, evidence.ReadKeys(fmt.Appendf(nil, "\ufeff# ours\r\n@hub %s\r\nBuyer %s\r\n\r\nseller\t%s # by post\r\n", hub, buyer, seller), &pinned))
	return pinned
}

// signed returns the evidence of a success that a hub has tampered with, and then signed.
func signed(tamper func(*agreement.Result)) []byte {
	now := time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	r := agreement.Result{
		Terms:  agreement.Terms{ID: "PO-ü", Scope: "pip/3C3/buyer/full/application", Parties: []agreement.Party{"buyer", "seller"}, Rule: agreement.All},
		Result: agreement.Success, Reason: agreement.Agreed, Outcomes: map[agreement.Party]agreement.StoredOutcome{}, Deadline: now.Add(time.Hour), DecidedAt: now,
	}
	r.Key = r.Terms.Key()
	digest := order.Terms.OutcomeDigest(order.Request, "")
	for party, key := range map[agreement.Party]*keys.Secret{"buyer": buyer, "seller": seller} {
		r.Outcomes[party] = agreement.StoredOutcome{Outcome: agreement.Success, At: now, Digest: digest, Signature: must(key.Sign(agreement.Statement(r.Key, party, agreement.Success, digest)))}
	}
	tamper(&r)
	r.Signature = must(hub.Sign(must(json.Marshal(&r, json.Deterministic(true)))))
	return must(evidence.Write(must(agreement.ParseResult(must(json.Marshal(&r, json.Deterministic(true))))), order))
}

func TestAnyChangedByteFails(t *testing.T) {
	if testing.Short() {
		t.Skip("it verifies thousands of signatures")
	}
	file, keys := signed(func(*agreement.Result) {}), pinned()
	proof, err := evidence.Verify(file, keys)
	if role, _ := proof.Identify([]byte("order")); err != nil || len(proof.Proven) != 2 || role != "request" {
		t.Fatalf("the evidence gives %+v, %v", proof, err)
	}
	for i, b := range file {
		for _, changed := range [][]byte{{b ^ 1}, {b ^ 0x20}, {' ', b}, nil} {
			if _, err := evidence.Verify(slices.Concat(file[:i], changed, file[i+1:]), keys); err == nil {
				t.Errorf("%q in place of byte %d, after %q, passes", changed, i, file[max(i-20, 0):i])
			}
		}
	}
}

func TestAHubCannotInventASuccess(t *testing.T) {
	edit := func(change func(*agreement.Result, *agreement.StoredOutcome)) func(*agreement.Result) {
		return func(r *agreement.Result) {
			o := r.Outcomes["seller"]
			change(r, &o)
			r.Outcomes["seller"] = o
		}
	}
	for _, c := range []struct {
		want   string
		tamper func(*agreement.Result)
	}{
		{"is not signed", edit(func(_ *agreement.Result, o *agreement.StoredOutcome) { o.Signature = "" })},
		{"not a pinned key of seller", edit(func(r *agreement.Result, o *agreement.StoredOutcome) {
			o.Signature = must(hub.Sign(agreement.Statement(r.Key, "seller", o.Outcome, o.Digest)))
		})},
		{"does not match", edit(func(r *agreement.Result, o *agreement.StoredOutcome) {
			o.Signature = must(seller.Sign(agreement.Statement(r.Key, "seller", agreement.Failure, o.Digest)))
		})},
		{"do not meet its rule", edit(func(_ *agreement.Result, o *agreement.StoredOutcome) { o.Digest = "aa" })},
		{"do not meet its rule", edit(func(r *agreement.Result, o *agreement.StoredOutcome) { o.At = r.Deadline })},
		{"do not meet its rule", func(r *agreement.Result) { delete(r.Outcomes, "seller") }},
		{"not that of its terms", func(r *agreement.Result) { r.Rule = agreement.Any }},
		{"does not match", func(r *agreement.Result) { r.ID = "PO-2"; r.Key = r.Terms.Key() }},
	} {
		if _, err := evidence.Verify(signed(c.tamper), pinned()); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzOnlyTheOriginalVerifies(f *testing.F) {
	file, keys := signed(func(*agreement.Result) {}), pinned()
	f.Add(file)
	f.Add([]byte(`{"evidence":1,"result":{"result":"success"}}` + "\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if proof, err := evidence.Verify(data, keys); err == nil && !strings.Contains(string(file), string(proof.Result.Bytes())) {
			t.Errorf("%s verifies", data)
		}
	})
}

func TestResultsAreReadFromEvidenceAndFromPrintedLines(t *testing.T) {
	file := string(signed(func(*agreement.Result) {}))
	result := string(must(evidence.Verify([]byte(file), pinned())).Result.Bytes())
	lines := file + "\r\n" + strings.TrimSuffix(result, "}") + `,"position":7}` + "\n"
	got := must(evidence.Results([]byte(lines)))
	if len(got) != 2 || string(got[0].Bytes()) != result || string(got[1].Bytes()) != result {
		t.Errorf("got %v", got)
	}
	got, err := evidence.Results([]byte(lines + "{}"))
	if got != nil || err == nil || !strings.HasPrefix(err.Error(), "line 4: ") {
		t.Errorf("a bad line gave %v, %v", got, err)
	}
}
