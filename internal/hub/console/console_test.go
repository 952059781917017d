package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/underway"
	"github.com/synservice/synservice/internal/testkit/pagetest"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/web/pages"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
)

func search(query string) pages.Search[agreement.State] {
	return pages.ReadSearch(httptest.NewRequest(http.MethodGet, "/?"+query, nil), agreement.StateOpen, agreement.StateFailure)
}

func table[T any](rows ...T) pages.Table[T] { return pages.Table[T]{Rows: rows} }

func TestEveryBranchOfEveryPageRenders(t *testing.T) {
	mux := http.NewServeMux()
	site := Register(mux, func() (*service.Service, error) { return nil, errors.New("the broker is starting") })
	site.Templates, site.Functions = pagetest.Cover(t, site.Templates, site.Functions)
	pagetest.Get(t, mux, "/", http.StatusServiceUnavailable, "the broker is starting")
	site.Authenticate = func(context.Context, string) (_ web.User, none service.View, _ error) {
		return web.User{Role: keys.Owner}, none, nil
	}
	count := 0
	shows := func(name string, data any, texts ...string) {
		t.Helper()
		count++
		path := fmt.Sprint("/", name, count)
		pages.Handle(site, path, name, func(service.View, *http.Request) (string, any, error) { return name, data, nil })
		pagetest.Get(t, mux, path, http.StatusOK, texts...)
	}
	now := time.Now()
	terms := agreement.Terms{ID: "PO-1", Parties: []agreement.Party{"buyer", "seller"}, Rule: agreement.All}
	open := agreement.Status{Key: "9f2c", Terms: terms, State: agreement.StateOpen, Missing: terms.Parties[1:], Deadline: now}
	sync, held, failed := open, open, open
	sync.Scope = "pip/3A4/buyer/full/application"
	held.Held, held.Fixed.Digest, held.Listeners = true, "ab12", []agreement.Party{"shipper"}
	failed.State, failed.Reason, failed.DecidedAt = agreement.StateFailure, agreement.Timeout, now
	refusals := table(
		agreement.Refusal{Code: "invalid", Message: "no parties", ID: "PO-9", Party: "buyer", Position: "17.0"},
		agreement.Refusal{Code: "malformed", Message: "not JSON"},
	)

	restored := payload.Epoch{Held: true, Reinstates: true, Backup: now, Back: []string{"a", "b"}, Awaited: []string{"c", "d"}}
	shows("overview", overview{Epoch: restored}, "Handed back: a, b.", "Awaited: c, d.")
	busy := overview{Open: 1000, MoreOpen: true, Day: service.Tally{Results: 7, Failures: 2}, Refused: refusals}
	busy.Epoch.Held = true
	busy.Due, busy.Failures = table(open, sync, held), table(failed)
	busy.chart(now, func(time.Time) service.Tally { return busy.Day })
	shows("overview", busy, "synservice resume", "1,000+", "2 failed", "at most 7", "Waiting for seller", "suspended",
		"PIP 3A4, application sync", "at the latest: see <code>partner status", "No outcome from seller", "input 17.0")
	shows("overview", overview{}, "No agreement is waiting", "Nothing has failed", "No refused input")
	shows("overview", overview{MoreOpen: true}, "None of yours")
	order := underway.Conversation{Number: "4711", Kind: "order", Turn: "seller", Until: now}
	shows("overview", overview{UnderWay: underWay{Rows: []underway.Conversation{order}, Count: 9, Incomplete: true}},
		"the next 1 of 9", "Order <bdi>4711", "Waiting for seller", "Not every party")
	shows("refused", refusals, "no parties", "not JSON")

	found := agreementSearch{Search: search("id=po"), From: "2026-03-02", Differences: []string{"scope", "rule"}}
	found.ByPart, found.Open, found.Decided, found.Refused = true, table(open), table(failed), refusals
	shows("agreements", found, "<b>scope</b> and <b>rule</b>", "These ids contain it", "2026-03-02", "key=9f2c", "PO-9")
	shows("agreements", agreementSearch{Search: search("id=PO-7")}, "No agreement matches. It has no conversation")
	pagetest.Get(t, mux, "/agreements?before=soon", http.StatusOK, `"soon" is not a time`)

	signed := agreement.StoredOutcome{Outcome: agreement.Success, At: now, Signature: "s", Digest: "cd34", Reason: "fine"}
	signed.Inferred, signed.Hosted = "an MDN", true
	outcomes := []partyOutcome{{"buyer", signed, false}, {"bank", signed, true}, {Party: "seller"}}
	others := []otherAgreement{{open, []string{"scope"}}, {sync, nil}}
	shows("agreement", agreementPage{sync, outcomes, others},
		"can fail sooner", "counted, signed", "cd34", "after the result", "awaited", "Differs in its <b>scope", "other sync")
	shows("agreement", agreementPage{Status: held}, "suspended until", "ab12", "shipper")
	shows("agreement", agreementPage{failed, outcomes, nil}, ">missing<", "<code>timeout</code>")
}
