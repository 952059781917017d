package pages

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/testkit/pagetest"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/pip"
)

func search(query string) Search[agreement.State] {
	return ReadSearch(httptest.NewRequest(http.MethodGet, "/?"+query, nil), agreement.StateOpen, agreement.StateFailure)
}

func logIn(t *testing.T, mux *http.ServeMux, token, next string, status int, texts ...string) http.Header {
	t.Helper()
	r := httptest.NewRequest(http.MethodPost, "/login", strings.NewReader(url.Values{"token": {token}, "next": {next}}.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return pagetest.Send(t, mux, r, status, texts...)
}

func withSession(path string, loggedIn http.Header) *http.Request {
	r := httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("Cookie", strings.Split(loggedIn.Get("Set-Cookie"), ";")[0])
	return r
}

func TestEveryBranchOfEveryPageRenders(t *testing.T) {
	mux := http.NewServeMux()
	site := Party[string]{Name: "buyer"}.Register(mux, web.Access{})
	site.Templates, site.Functions = pagetest.Cover(t, files, nil)
	count := 0
	shows := func(name string, data any, texts ...string) {
		t.Helper()
		count++
		path := fmt.Sprint("/", name, count)
		Handle(site, path, name, func(Party[string], *http.Request) (string, any, error) { return name, data, nil })
		pagetest.Get(t, mux, path, http.StatusOK, texts...)
	}
	now := time.Now()
	ref := conversation.Ref{ID: "PO-1", PIP: "3A4", Initiator: "buyer", Responder: "seller"}
	open := &conversation.Conversation{
		Ref: ref, With: "seller", State: agreement.StateOpen, Awaiting: "the response", Began: now, InDoubt: true,
		Until: now.Add(time.Hour), Deadline: now.Add(time.Minute), Rejection: "no total", RetryOf: "PO-0",
		Notify: []agreement.Party{"shipper"}, Request: conversation.DocumentInfo{Digest: "ab12", Size: 1234},
		Timeline: []conversation.Event{
			{Type: conversation.EventRequest, By: "buyer", Attempt: 2},
			{Type: conversation.EventNAck, By: "seller", Reason: "not a number"},
			{Type: conversation.EventDecision, By: "buyer", Value: "parked"},
			{Type: conversation.EventDecision, By: "buyer", Value: "accepted", Actor: "anna"},
		},
	}
	failed := &conversation.Conversation{
		Ref: ref, State: agreement.StateFailure, Reason: "no stock", Overruled: true, RetriedAs: "PO-2",
		Response: conversation.DocumentInfo{Digest: "cd34", Size: 1},
	}
	instances := Table[string]{Rows: []string{"an instance"}}
	open.Header, open.Attempt, open.DuplicateOf = pip.Header{Kind: pip.Order, Number: "4711"}, 2, "PO-9"
	open.Fault, open.Outdated = "exit status 1", true
	open.Inferred, open.Unanswered, failed.Inferred = agreement.NoReceipt, true, "an MDN"
	overview := pip.Overview{
		Header: pip.Header{Date: "2026-03-02", RefersTo: "PO-7", Total: "119.00", Payable: "19.00", Currency: "EUR"},
		Seller: "Example Tools", Buyer: "Sample Works", Note: "by rail", Net: "100.00", Tax: "19.00",
		Lines: []pip.Line{{Item: "Washer"}}, MoreLines: 1200,
	}
	shows("conversation", conversationPage[string]{
		Conversation: open, Documents: []shownDocument{{Overview: overview}, {Source: "{}", Problem: "too large"}},
		Choices: choices{true, true, true, true, true, true}, CanInvoice: true,
		Related: Table[*conversation.Conversation]{Rows: []*conversation.Conversation{open}},
	}, "Order <bdi>4711", "attempt 2", "a duplicate of", "exit status 1", "release 0.1.0", "Example Tools", "Washer",
		"1,200 more lines", "119.00 EUR", "too large", "Accept", "Send the response", "Retry", "Reject", "Withdraw", "Related")
	shows("send", sendPage{PIP: "3C3", PIPs: pip.Builtin().All(), Known: []agreement.Party{"seller"}},
		`value="3C3" selected>Invoice`, `<option value="seller">`, "checked")
	shows("attention", attentionPage{}, "Nothing needs attention")
	shows("attention", attentionPage{CanDismiss: true, Groups: []noticeGroup{{Count: 9, Rows: []conversation.Notice{
		{File: "outbox/x"}, {Cause: conversation.CauseBridge}, {Cause: conversation.CauseKeyChanged},
		{Ref: ref, Until: now, NearlyDue: true},
		{Ref: conversation.Ref{ID: "P-1"}, Until: now},
	}}}}, "the first 5 of 9", "A sealing key", "outbox/x", "/conversation?id=PO-1&pip=3A4", "/processes?id=P-1", "Dismiss")
	shows("conversation", conversationPage[string]{Conversation: open, Steps: diagram(open, "buyer"), Instances: instances},
		"awaiting the result", "<span>needs an answer<", "<span>accepted, by anna<",
		"Our side has said yes. Waiting for the response", "can fail sooner", "no total", "shipper", "PO-0", "1,234 bytes",
		"request again, attempt 2", `signal failure responder-initiator`, "not a number", "Processes with this id")
	shows("conversation", conversationPage[string]{Conversation: failed}, "no stock", "overrules", "PO-2", "cd34")

	found := conversationSearch[string]{Search: search("id=po&state=open"), Instances: instances}
	found.ByPart, found.Ended.Next = true, "/?page=9"
	found.Kind, found.Kinds, found.Period.OfDocument = pip.Order, []pip.Kind{pip.Order}, true
	found.Timeline.Rows = []*conversation.Conversation{failed}
	found.Open.Rows = []*conversation.Conversation{open, failed}
	shows("conversations", found, "These ids contain it", "<option selected>open<", "buyer to seller", "more to search", "/?page=9")
	shows("conversations", conversationSearch[string]{Search: search("")}, "No conversation matches")
	shows("conversations", conversationSearch[string]{Search: search("state=x")}, `unknown state "x": use open or failure`)

	pagetest.Get(t, mux, "/?state=x", http.StatusOK, `aria-current="page"`, "use open, success or failure")
	pagetest.Get(t, mux, "/conversation?id=", http.StatusNotFound, "no such conversation")
	pagetest.Get(t, mux, "/?typo=1", http.StatusUnprocessableEntity, "unknown parameter")

	page := pageOf(site, "error", func(Party[string], *http.Request) (string, string, error) { return "", "", nil })
	mux.Handle("POST /act", site.guard("", site.post(page, nil)))
	pagetest.Send(t, mux, httptest.NewRequest(http.MethodPost, "/act", nil), http.StatusForbidden, "only a browser on the server")

	invalid := &pip.InvalidError{Findings: []pip.Finding{{Rule: "required", Expected: "a date"}}, Omitted: 2}
	mux.Handle("GET /invalid", site.guard("", func(v visit[Party[string]]) {
		v.refusal = invalid
		page(v)
	}))
	pagetest.Get(t, mux, "/invalid", http.StatusUnprocessableEntity, "<li>required: a date</li>", "and 2 more")
	pagetest.Get(t, mux, "/send", http.StatusNotFound, "only shows")
	access := web.Access{Party: "buyer", Token: "secret"}
	site.Authenticate = Party[string]{Name: "buyer"}.Register(http.NewServeMux(), access).Authenticate
	logIn(t, mux, "wrong", "/", http.StatusUnauthorized, "That token is unknown")
	session := logIn(t, mux, "secret", "/", http.StatusSeeOther)
	pagetest.Send(t, mux, withSession("/?state=x", session), http.StatusOK, "Log out buyer")
}

func TestASessionEndsWithItsTokenItsLifetimeOrTooManyLogIns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const page = "/?state=x"
		mux := http.NewServeMux()
		site := Party[string]{Name: "buyer"}.Register(mux, web.Access{Party: "buyer", Token: "secret"})
		pagetest.Get(t, mux, page, http.StatusUnauthorized, "Log in")
		first := logIn(t, mux, " token: secret ", "/", http.StatusSeeOther)
		for range maxSessions - 1 {
			logIn(t, mux, "secret", "/", http.StatusSeeOther)
		}
		pagetest.Send(t, mux, withSession(page, first), http.StatusOK)
		last := logIn(t, mux, "secret", "/", http.StatusSeeOther)
		pagetest.Send(t, mux, withSession(page, first), http.StatusUnauthorized)

		authenticate := site.Authenticate
		for err, status := range map[error]int{web.ErrUnknownToken: 401, errors.New("no broker"): 503} {
			site.Authenticate = func(context.Context, string) (u web.User, none Party[string], _ error) { return u, none, err }
			pagetest.Send(t, mux, withSession(page, last), status)
		}
		site.Authenticate = authenticate
		time.Sleep(sessionLife - time.Second)
		pagetest.Send(t, mux, withSession(page, last), http.StatusOK)
		time.Sleep(time.Second)
		pagetest.Send(t, mux, withSession(page, last), http.StatusUnauthorized)
	})
}

func TestALogInLeadsOnlyToALocalPage(t *testing.T) {
	for next, want := range map[string]string{
		"/conversation?id=1": "/conversation?id=1", "//elsewhere.invalid/": "/", `/\elsewhere.invalid`: "/", "/a/b": "/",
	} {
		if got := localAddress(next); got != want {
			t.Errorf("%s leads to %s, want %s", next, got, want)
		}
	}
}
