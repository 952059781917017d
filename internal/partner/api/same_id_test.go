package api

import (
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/process"
)

func TestTwoBuyersWithOneIDAreKeptApart(t *testing.T) {
	c := serve(t)
	const source = "{process: sell, start: {event: ordered}, tasks: {x: {wait: paid}}}"
	d := must(process.Load(fstest.MapFS{"p.yaml": {Data: []byte(source)}}, "p.yaml"))
	config := process.Config{Party: "seller", Definitions: []*process.Definition{d}, Logger: hubtest.Logger(t)}
	other := must(process.Open(hubtest.Context(t), c.hub.Connect(), config))
	t.Cleanup(func() { other.Close() })

	for _, post := range []struct{ from, repeat string }{{"acme", ""}, {"globex", ""}, {"globex", "true"}} {
		w := httptest.NewRecorder()
		body := strings.NewReader(`{"type":"ordered","key":"1","id":"e","from":"` + post.from + `"}`)
		c.mux.ServeHTTP(w, request(t.Context(), "POST /v1/events", body))
		if got := w.Header().Get("Syn-Repeat"); w.Code != 204 || got != post.repeat {
			t.Errorf("%v: status %d, and Syn-Repeat is %q", post, w.Code, got)
		}
	}
	c.call("POST /v1/events", `{"type":"paid","key":"1"}`, 409, "acme, globex")
	c.call("POST /v1/events", `{"type":"paid","key":"1","from":"no one"}`, 422, "from")
	c.call("POST /v1/instance/cancel?process=sell&id=1", "", 404, "from=acme", "from=globex")
	c.call("POST /v1/events", `{"type":"paid","key":"1","from":"globex"}`, 204)
	c.call("GET /v1/instance?process=sell&id=1&from=globex&wait=1m", "", 200, `"state":"done"`)
	c.call("GET /v1/instance?process=sell&id=1&from=acme", "", 200, `"state":"executing"`)
	c.call("POST /v1/instances", `{"process":"sell","id":"1"}`, 200)
	c.call("POST /v1/instance/cancel?process=sell&id=1&from=seller", "", 200, `"state":"failed"`)
}
