package integration

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/firm"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/shaper"
	"github.com/synservice/synservice/internal/testkit/testenv"
	"github.com/synservice/synservice/pip"
)

func TestTwoBuyersOrderWithOneIDOverHTTPAndEveryRequestIsRepeated(t *testing.T) {
	bothWays(t, func(s *site, seller, acme, globex *trader) {
		const send = "conversations?to=seller&pip=3A4&id=PO/1%20%C3%BC"
		const id = "id=PO/1%20%C3%BC"
		for _, buyer := range []*trader{acme, globex, acme} {
			buyer.post(send, `{"for": "`+buyer.name+`"}`).is(http.StatusAccepted, `"state":"open"`, `"agreed":false`)
		}
		acme.post(send, `{"for": "nobody"}`).is(http.StatusConflict, `"conflict"`)
		seller.awaits("with=acme")
		seller.awaits("with=globex")
		seller.get("conversations?awaiting=me&limit=1").is(http.StatusOK, `"needs_response":true`, `"more":true`)
		seller.get("conversations?state=open&offset=1").is(http.StatusOK, `"globex"`, `"more":false`).lacks("acme")
		seller.get("documents?"+id).is(http.StatusConflict, `"ambiguous"`, "acme to seller", "globex to seller")
		seller.post("answers?"+id, confirmation).is(http.StatusConflict, `"ambiguous"`)
		if got := seller.get("documents?with=acme&" + id); got.body != `{"for": "acme"}` ||
			got.header.Get("SynService-Agreed") != "false" {
			s.t.Errorf("before the result the order is %s, with %v", got.body, got.header)
		}
		seller.get("documents?action=response&with=acme&" + id).is(http.StatusNotFound)
		seller.post("answers?with=acme&"+id, "").is(http.StatusUnprocessableEntity, "an empty document", `"findings"`)
		for range 2 {
			seller.post("answers?with=acme&"+id, confirmation).is(http.StatusAccepted)
		}
		seller.post("answers?with=acme&"+id, `{"other": 1}`).is(http.StatusConflict)

		// The wait ends when the buyer's own word is due.
		acme.post(send+"&wait=1m", `{"for": "acme"}`).is(http.StatusAccepted, `"awaits_answer":true`, `"needs_response":false`)
		acme.post("answers?"+id, "{}").is(http.StatusUnprocessableEntity, "takes no response")
		for range 2 {
			acme.post("answers?wait=1m&"+id, "").is(http.StatusOK, `"state":"success"`, `"agreed":true`)
		}
		acme.post("rejections?"+id, "on second thoughts").is(http.StatusConflict, "which stands")
		acme.post(send, `{"for": "acme"}`).is(http.StatusOK, `"result":"success"`)
		if got := acme.get("documents?action=response&" + id); got.body != confirmation ||
			got.header.Get("SynService-Agreed") != "true" {
			s.t.Errorf("after the result the response is %s, with %v", got.body, got.header)
		}
		seller.ends("with=acme").is(http.StatusOK, `"position":1`, `"after":1`)

		seller.post("rejections?with=globex&"+id, " ").is(http.StatusUnprocessableEntity, "reason")
		for range 2 {
			seller.post("rejections?wait=1m&with=globex&"+id, "\ufeffno stock\r\n").is(http.StatusOK, `"failure"`, "no stock")
		}
		globex.ends("").is(http.StatusOK, "no stock", `"agreed":false`)
		seller.get("conversations?after=1").is(http.StatusOK, `"globex"`, `"after":2`).lacks("acme")
		seller.get("conversations?after=2&wait=50ms").is(http.StatusOK, `{"conversations":[],"after":2`)
		seller.get("conversations?after=3").is(http.StatusUnprocessableEntity, "beyond the list")
		for range 2 {
			globex.post("retries?"+id, "").is(http.StatusAccepted, `"attempt":2`)
		}
		const second = id + "_attempt-2"
		seller.awaits(second)
		for range 2 {
			globex.post("withdrawals?wait=1m&"+second, "bought elsewhere").is(http.StatusOK, `"failure"`)
		}
		seller.ends("after=2").is(http.StatusOK, "bought elsewhere")
		acme.post("retries?"+id, "").is(http.StatusConflict, "succeeded")
		s.run(0, "synservice audit"+asOperator)
	})
}

func TestARepeatedRejectionDoesNotReachTheCorrectionAndAnOrderIsConfirmedInItsOwnFormat(t *testing.T) {
	bothWays(t, func(s *site, seller, acme, _ *trader) {
		const send = "conversations?to=seller&pip=3A4&id=PO-1&await_correction=true&wait=1m"
		acme.post(strings.TrimSuffix(send, "&wait=1m"), `{"quantity": 0}`).is(http.StatusAccepted)
		seller.awaits("")
		seller.post("rejections?id=PO-1", "no quantity").is(http.StatusAccepted)
		seller.post("rejections?id=PO-1", "no quantity").is(http.StatusAccepted)
		acme.post(send, `{"quantity": 0}`).is(http.StatusAccepted, `"rejection":"no quantity"`)
		acme.awaits("")
		acme.post(strings.TrimSuffix(send, "&wait=1m"), `{"quantity": 1}`).is(http.StatusAccepted)
		seller.awaits("")
		seller.post("rejections?id=PO-1", "no quantity").is(http.StatusConflict, "corrected since")
		seller.post(fmt.Sprintf("answers?id=PO-1&sha256=%x", sha256.Sum256([]byte(`{"quantity": 0}`))),
			"{}").is(http.StatusConflict)

		for number, c := range map[string][2]string{
			"J-1": {`{"id": "J-1"}`, `"status":"accepted"`},
			"U&1": {ubl("Order", "U&amp;1", "2026-03-01", ""), "<cac:OrderReference><cbc:ID>U&amp;1<"},
			"X-1": {firm.X12("ACME", "SELLER", 7, orderSet("X-1")), "*ZZ*SELLER         *ZZ*ACME"},
			"E+1": {"UNB+UNOC:3+A+S+260302:0900+7'UNH+1+ORDERS:D:96A:UN:EAN008'" +
				"BGM+220+E?+1+9'DTM+137:20260302:102'UNT+4+1'UNZ+1+7'",
				"UNH+1+ORDRSP:D:96A:UN'BGM+231+E?+1+29'"},
		} {
			id := "id=" + url.QueryEscape(number)
			acme.post("conversations?to=seller&pip=3A4&rules=answers", c[0]).is(http.StatusAccepted)
			seller.awaits(id)
			for range 2 {
				seller.post("answers?confirm=true&"+id, "").is(http.StatusAccepted)
			}
			acme.awaits(id)
			acme.get("documents?action=response&"+id).is(http.StatusOK, c[1])
			acme.post("answers?wait=1m&"+id, "").is(http.StatusOK, `"agreed":true`)
		}
	})
}

func TestBadRequestsAboutConversationsSayWhatIsWrongAndLargeBodiesAreStreamed(t *testing.T) {
	bothWays(t, func(s *site, seller, acme, _ *trader) {
		const to = "conversations?to=acme&pip=3C3"
		for path, want := range map[string]string{
			"conversations?pip=3C3": "to", to + "&sync=half": "half", "conversations?to=acme&pip=9Z9": "unknown PIP",
			"conversations?to=seller&pip=3C3": "seller", to + "&time_to_ack=soon": "time_to_ack", to + "&rules=/etc/x": "rule",
			to + "&wait=-1s": "negative", to + "&idd=1": "unknown parameter", to + "&id=%00": "id", to: "needs an id",
			"conversations?to=nobody&pip=3C3&id=1": "does not know nobody", to + "&id=1&duplicates=x": "duplicates",
		} {
			seller.post(path, "{}").is(http.StatusUnprocessableEntity, want)
		}
		seller.post(to, "<Invoice").is(http.StatusUnprocessableEntity, `"invalid-document"`, `"findings":[{"rule":`)
		seller.do(http.MethodPost, to, strings.NewReader("--x"), "Content-Type", "multipart/form-data; boundary=x").
			is(http.StatusUnprocessableEntity, "--data-binary")
		seller.post("answers?id=none", "").is(http.StatusNotFound, `"unknown"`)
		seller.get("conversations").is(http.StatusOK, `"conversations":[]`)

		stranger := *acme
		stranger.token = seller.token
		if got := stranger.get("conversations").status; got != http.StatusUnauthorized && got != http.StatusForbidden {
			s.t.Errorf("another party's token gets %d", got)
		}
		stranger.token, stranger.name = acme.token, "seller"
		stranger.get("conversations").is(http.StatusForbidden)

		large := `{"id": "BIG", "scan": "` + strings.Repeat("x", 6<<20) + `"}`
		seller.do(http.MethodPost, to, io.MultiReader(strings.NewReader(large))).is(http.StatusAccepted, `"id":"BIG"`)
		acme.awaits("")
		if got := acme.get("documents?id=BIG"); got.body != large {
			s.t.Errorf("%d bytes arrive of %d", len(got.body), len(large))
		}
		acme.get("documents?id=BIG", "Range", "bytes=-3").is(http.StatusPartialContent, `x"}`)
		conn := must(net.Dial("tcp", strings.TrimPrefix(seller.server, "http://")))
		defer conn.Close()
		must(fmt.Fprintf(conn, "POST /v1/parties/seller/%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n"+
			"Content-Length: %d\r\n\r\n", to, seller.token, pip.MaxDocumentBytes+1))
		if got := string(must(io.ReadAll(conn))); !strings.Contains(got, " 413 ") || !strings.Contains(got, "at most 64 MiB") {
			s.t.Errorf("one byte too many gets %s", got)
		}
	})
}

func TestThePythonExampleTakesAnOrderToAnAgreedInvoiceAndCanBeRunAgain(t *testing.T) {
	python := testenv.Tool(t, "python3")
	s := hostedSite(t, "seller")
	buyers := hubtest.FreeAddress(t)
	s.serve("partner serve --creds buyer.creds --dir buyer --http " + buyers)
	link := must(shaper.Start(s.http, distant))
	defer link.Close()
	slow := strings.TrimPrefix(link.URL(), "nats://")
	for range 2 {
		s.run(0, fmt.Sprintf("%s %s http://%s buyer.creds http://%s seller.creds", python,
			must(filepath.Abs("../../examples/http/trade.py")), buyers, slow)).
			prints("buyer books order PO-1\nseller books order PO-1\nbuyer books invoice INV-1\nseller books invoice INV-1\n")
	}
	s.holdsOnly("buyer/agreed", "seller/3A4/PO-1.json", "seller/3C3/INV-1.json")
}
