package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/object"
	"github.com/synservice/synservice/process"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type caller struct {
	t      *testing.T
	hub    *hubtest.Hub
	engine *process.Engine
	mux    *http.ServeMux
}

func serve(t *testing.T) caller {
	t.Parallel()
	c := caller{t: t, hub: hubtest.Start(t), mux: http.NewServeMux()}
	d := must(process.Load(fstest.MapFS{"p.yaml": {Data: []byte("process: pay\ntasks:\n  paid: {wait: paid}\noutput: =paid.output.data\n")}}, "p.yaml"))
	c.engine = must(process.Open(hubtest.Context(t), c.hub.Connect(), process.Config{Party: "seller", Definitions: []*process.Definition{d}, Logger: hubtest.Logger(t)}))
	t.Cleanup(func() { c.engine.Close() })
	Register(c.mux, c.engine, nil, web.Access{Party: "seller", Token: "token"})
	return c
}

func request(ctx context.Context, line string, body io.Reader) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	r := httptest.NewRequestWithContext(ctx, method, "http://127.0.0.1:8081"+path, body)
	r.Header.Set("Authorization", "Bearer token")
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl -d has it
	return r
}

// call sends a line such as "GET /v1/object", and checks the status and parts of the answer.
func (c caller) call(line, body string, status int, texts ...string) string {
	c.t.Helper()
	return c.send(request(c.t.Context(), line, strings.NewReader(body)), status, texts...)
}

func (c caller) send(r *http.Request, status int, texts ...string) string {
	c.t.Helper()
	w := httptest.NewRecorder()
	c.mux.ServeHTTP(w, r)
	kind := w.Header().Get("Content-Type")
	if w.Code != status || (status >= 400) != (kind == web.ContentProblem) {
		c.t.Errorf("%s %.100s: %d as %s, want %d: %.300s", r.Method, r.URL, w.Code, kind, status, w.Body)
	}
	for _, text := range texts {
		if !strings.Contains(w.Body.String(), text) {
			c.t.Errorf("%s %.100s: no %.100s in %.500s", r.Method, r.URL, text, w.Body)
		}
	}
	return w.Body.String()
}

func TestAWriteIsPrivateAndLockedUntilItIsPublished(t *testing.T) {
	c := serve(t)
	const order, exact = "/v1/object?type=order&id=1", `{"total":4.10,"n":12345678901234567890123,"note":"<&>"}`
	c.call("PUT "+order+"&tx=T", exact, 204)
	c.call("GET "+order, "", 404, `"code":"unknown"`)
	c.call("GET "+order+"&tx=T", "", 200, exact, `"state":"created"`)
	c.call("GET /v1/objects?type=order", "", 200, `{"objects":[]}`)
	c.call("GET /v1/objects?type=order&tx=T", "", 200, exact)
	for _, line := range []string{"PUT " + order, "DELETE " + order + "&tx=U", "POST /v1/transaction/lock?tx=U&type=order&id=1"} {
		c.call(line, "1", 423, `"code":"locked"`, `"holder":"T"`, `"since":"20`)
	}
	for range 2 {
		c.call("POST /v1/transaction/publish?tx=T", "", 200, `"state":"published"`)
	}
	c.call("POST /v1/transaction/discard?tx=T", "", 409, `"code":"conflict"`)
	c.call("DELETE "+order+"&tx=U", "", 204)
	c.call("GET /v1/transaction?tx=U", "", 200, `"state":"open"`, `"state":"deleted"`)
	c.call("POST /v1/transaction/discard?tx=U", "", 200, `"state":"discarded"`)
	c.call("GET "+order, "", 200, exact, `"version":1`)
	c.call("DELETE "+order, "", 204)
	c.call("GET "+order, "", 404)
}

func TestAnyTextIsAnIdAndListingsComeInPages(t *testing.T) {
	c := serve(t)
	ids := []string{"%2F", "..", "/", "a b+c", "a&tx=b;#?", "a,b", "a//b/", "订单"}
	for i, id := range ids {
		c.call("PUT /v1/object?type=order&id="+url.QueryEscape(id), fmt.Sprint(i), 204)
		c.call("POST /v1/transaction/lock?type=order&id="+url.QueryEscape(id)+"&tx="+url.QueryEscape(id), "", 200, `"transaction":"`+id+`"`)
	}
	c.call("PUT /v1/object?type=other&id=1", "1", 204)
	after := ""
	for i, id := range ids {
		page := c.call("GET /v1/objects?type=order&limit=1&after="+after, "", 200, fmt.Sprintf(`"id":"%s","state":"public","value":%d`, id, i)) +
			c.call("GET /v1/transactions?limit=1&after="+after, "", 200, `[{"transaction":"`+id+`"`)
		if nexts := strings.Count(page, `"next":"`+id+`"`); nexts != 2*min(1, len(ids)-1-i) {
			t.Errorf("page %d: %s", i, page)
		}
		after = url.QueryEscape(id)
	}
}

func TestNoMalformedQueryMakesAPrivateWritePublic(t *testing.T) {
	c := serve(t)
	for _, query := range []string{"tx=", "tx", "tx=%20", "tx=a;b", "tx=100%", "transaction=T", "tx=&tx=T", "%74x=T"} {
		c.call("PUT /v1/object?type=order&id=1&"+query, "1", 422)
	}
	c.call("GET /v1/object?type=order&id=1", "", 404)
}

func TestErrorsAreAnsweredAsProblems(t *testing.T) {
	c := serve(t)
	const order = "/v1/object?type=order&id=1"
	c.call("PUT "+order, "{", 400, `"malformed"`)
	c.call("PUT "+order, "", 400)
	c.call("PUT "+order, "null", 422)
	c.call("PUT /v1/object?type=order", "1", 422, "id")
	c.call("GET /v1/object?type=a+b&id=1", "", 422, "not a name")
	c.call("GET /v1/objects?type=order&limit=1001", "", 422, "limit")
	c.call("GET /v1/objects/order/1", "", 404, "unknown-path")
	c.call("POST "+order, "1", 405, "GET, PUT, DELETE")
	c.call("GET /v1/transaction?tx=none", "", 404)
	c.call("POST /v1/transaction/publish?tx=none", "", 404)
	c.call("POST /v1/transaction/tie?tx=T", "{}", 422, "either")
	c.call("POST /v1/transaction/tie?tx=T", `{"agreement":{"id":"A","parties":["a","b"]}}`, 422)
	c.call("POST /v1/events", `{"type":"paid","key":"1","date":1}`, 422, "unknown-field", "date")
	c.call("POST /v1/events", `{"type":"paid","key":1}`, 422, "/key")
	c.call("POST /v1/events", `{"type":"paid"}`, 422)
	c.call("POST /v1/events", `{"type":"paid","key":"1","keep":"soon"}`, 422, "keep")
	c.call("POST /v1/instances", `{"process":"none","id":"1"}`, 404)
	c.call("POST /v1/instances", `{"process":"pay"}`, 422)
	c.call("GET /v1/instance?process=pay&id=1&wait=-1s", "", 422)
	c.call("GET /v1/instance?process=pay&id=1", "", 404)
	c.call("POST /v1/instance/cancel?process=pay&id=1", "", 404)

	c.hub.StopNode(0)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	c.send(request(ctx, "GET "+order, nil), 503, "unavailable")
}

func TestLimitsHoldToTheByte(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes megabytes")
	}
	c := serve(t)
	const put = "PUT /v1/object?type=order&id=1"
	text := func(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }
	c.call(put, text(object.MaxBytes), 204)
	c.call(put, text(object.MaxBytes+1), 413, `"limit"`)
	c.call(put, "1"+strings.Repeat(" ", maxBody-1), 204)
	c.send(request(t.Context(), put, io.MultiReader(strings.NewReader("1"+strings.Repeat(" ", maxBody)))), 413, `"limit"`) // of unknown length
	unread := request(t.Context(), put, iotest.ErrReader(io.ErrUnexpectedEOF))
	unread.ContentLength = maxBody + 1
	c.send(unread, 413, `"limit"`)

	for i := range pageBytes/object.MaxBytes + 1 {
		c.call(fmt.Sprintf("PUT /v1/object?type=large&id=%02d", i), text(object.MaxBytes), 204)
	}
	c.call("GET /v1/objects?type=large", "", 200, `"next":"15"`)
}

func TestATiedTransactionIsEndedOnlyByItsResult(t *testing.T) {
	c := serve(t)
	c.call("POST /v1/transaction/tie?tx=C", `{"conversation":{"id":"PO-1","pip":"3A4","initiator":"buyer","responder":"seller"}}`, 200, `"awaits":"conversation PO-1`)
	c.call("POST /v1/transaction/discard?tx=C", "", 409)
	c.call("PUT /v1/object?type=order&id=1&tx=A", "1", 204)
	c.call("POST /v1/transaction/tie?tx=A", `{"agreement":{"id":"A","parties":["buyer","seller"]}}`, 200, `"awaits":"agreement A`)
	for _, party := range []agreement.Party{"buyer", "seller"} {
		client := must(agreement.NewClient(c.hub.Connect(), party))
		must(client.Submit(t.Context(), agreement.Outcome{ID: "A", Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Success}))
		client.Close()
	}
	must(c.engine.Objects().Transaction("A").Wait(hubtest.Context(t)))
	c.call("GET /v1/object?type=order&id=1", "", 200)
}

func TestAnInstanceIsStartedWokenAndCancelled(t *testing.T) {
	c := serve(t)
	for range 2 {
		c.call("POST /v1/instances", `{"process":"pay","id":"a/1","input":{"total":4.10}}`, 200, `"state":"executing"`, `{"total":4.10}`)
	}
	c.call("POST /v1/instances", `{"process":"pay","id":"a/1","input":2}`, 409)
	c.call("GET /v1/instance?process=pay&id=a/1&wait=1ms", "", 200, `"state":"executing"`)
	large := `{"sum":0.10,"note":"` + strings.Repeat("x", 100_000) + `"}`
	c.call("POST /v1/events", `{"type":"paid","key":"a/1","keep":"1h","data":`+large+`}`, 204)
	c.call("GET /v1/instance?process=pay&id=a/1&wait=1m", "", 200, `"state":"done"`, `"output":`+large)

	c.call("POST /v1/instances", `{"process":"pay","id":"2"}`, 200)
	c.call("POST /v1/instance/cancel?process=pay&id=2&reason=too+dear", "", 200)
	c.call("GET /v1/instance?process=pay&id=2&wait=1m", "", 200, `"state":"failed"`, "too dear")
}

func TestCallersNeedTheTokenOrElseThisMachine(t *testing.T) {
	c := serve(t)
	open := caller{t: t, mux: http.NewServeMux()}
	Register(open.mux, c.engine, nil, web.Access{})
	for _, try := range []struct {
		caller
		peer, host, header string
		status             int
	}{
		{c, "192.0.2.1:1", "shop.example", "Bearer token", 200},
		{c, "127.0.0.1:1", "localhost", "Bearer other", 401},
		{c, "127.0.0.1:1", "localhost", "", 401},
		{open, "[::1]:1", "localhost:8081", "", 200},
		{open, "127.0.0.1:1", "shop.example", "", 403},
		{open, "192.0.2.1:1", "localhost", "", 403},
	} {
		r := request(t.Context(), "GET /v1/transactions", nil)
		r.RemoteAddr, r.Host, r.Header["Authorization"] = try.peer, try.host, []string{try.header}
		try.send(r, try.status)
	}
	c.send(httptest.NewRequest(http.MethodGet, "/openapi.json", nil), 200, `"/v1/transaction/tie"`, `"holder"`, `"initiator"`, `"name":"tx"`)
}
