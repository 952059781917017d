package integration

import (
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// withPartnerHTTP returns the site with a free address for the HTTP of "partner serve" in place of the hub's.
func (s *site) withPartnerHTTP() *site {
	partner := *s
	partner.http = hubtest.FreeAddress(s.t)
	return &partner
}

// wfxml posts a request to its key, as the user "portal".
func (s *site) wfxml(path, body string) answer {
	return s.call(path, `<WfMessage Version="1.0"><WfMessageHeader><Request/><Key>http://`+s.http+html.EscapeString(path)+
		`</Key></WfMessageHeader><WfMessageBody>`+body+`</WfMessageBody></WfMessage>`, "Authorization", "Basic cG9ydGFsOnNlY3JldA==")
}

func TestAnObserverThatWasAwayIsNotifiedAfterThePartnerIsKilledAndRestarted(t *testing.T) {
	s, observer := securedSite(t).withPartnerHTTP(), hubtest.FreeAddress(t)
	s.write("provision.yaml", "process: provision\ntasks:\n  line: {wait: line}\n")
	s.write("seller.yaml", fmt.Sprintf(`processes: [provision.yaml]
wfxml:
  type: subscription
  users: {portal: secret}
  observers: [http://%s/observer]
  actions:
    activate: {process: provision, success: active, failure: broken, creates: true}
`, observer))
	serve := "partner serve --creds seller.creds --dir seller --config seller.yaml --http " + s.http
	const key, object = "/wfxml?procid=T-1&target=a%2F1", "/v1/object?type=subscription&id=a/1"
	create := "<CreateProcessInstance.Request><ObserverKey>http://" + observer + "/observer</ObserverKey><ContextData><TransactionID>T-1</TransactionID>" +
		"<Action>activate</Action><TargetObject>a/1</TargetObject></ContextData></CreateProcessInstance.Request>"
	token := s.token("seller.creds")

	seller := s.serve(serve)
	s.call("/wfxml", "<WfMessage/>").is(401, "<MainCode>300<")
	s.call("/wfxml", "<WfMessage/>", "Authorization", token).is(200, "<MainCode>102<")
	s.call(object, "", "Authorization", s.token("buyer.creds")).is(401)
	s.wfxml("/wfxml", create).is(200, html.EscapeString(key))
	s.run(0, `partner object put subscription a/1 '{"price": 39.90}' --tx T-1 --creds seller.creds`)
	s.call("/v1/transaction/publish?tx=T-1", " ", "Authorization", token).is(409, "Wf-XML")
	s.wfxml(key, "<ChangeProcessInstanceState.Request><State><open.running/></State></ChangeProcessInstanceState.Request>").is(200, "<open.running>")
	seller.kill()

	seller = s.serve(serve)
	s.wfxml("/wfxml", create).is(200, html.EscapeString(key))
	s.call(object, "", "Authorization", token).is(404)
	s.call("/v1/events", `{"type": "line", "key": "T-1"}`, "Authorization", token).is(204)
	seller.printsErr("the observer is not notified").kill()

	heard := make(chan string, 16)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		heard <- string(must(io.ReadAll(r.Body)))
		_, _ = io.WriteString(w, `<WfMessage Version="1.0"><WfMessageBody><ProcessInstanceStateChanged.Response/></WfMessageBody></WfMessage>`)
	})}
	listener := must(net.Listen("tcp", observer))
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	seller = s.serve(serve)
	answer{t: t, body: hubtest.Receive(t, "the notification", heard)}.is(0, html.EscapeString(key), "<closed.completed>", "<SUCCEEDED>")
	s.call(object, "", "Authorization", token).is(200, `{"price":39.90,"state":"active"}`)
	seller.stop()
}

func TestAPartnerWithoutConfigurationHasTheJSONAPIAndNoWfXML(t *testing.T) {
	s := startSite(t).withPartnerHTTP()
	s.serve("partner serve --party seller --dir seller --http " + s.http)
	if a := s.wfxml("/wfxml", ""); a.status < 400 || strings.Contains(a.body, "WfMessage") {
		t.Errorf("/wfxml answers %d: %s", a.status, a.body)
	}
	s.run(0, `partner object put order PO-1 '{"total": 4.10}' --tx T --party seller`)
	s.fits(s.call("/v1/object?type=order&id=PO-1&tx=T", "").is(200, "4.10"), "Object")
	s.fits(s.call("/v1/transaction/lock?type=order&id=PO-1&tx=U", " ").is(423, `"holder":"T"`), "Problem")
	s.call("/v1/transaction/publish?tx=T", " ", "Sec-Fetch-Site", "cross-site").is(403)
	s.fits(s.call("/v1/transaction/publish?tx=T", " ").is(200, "published"), "Status")
	s.run(0, "partner object get order PO-1 --party seller").prints(`{"total":4.10}`)

	// The refusal comes although the body never does.
	conn := must(net.Dial("tcp", s.http))
	defer conn.Close()
	must(fmt.Fprintf(conn, "PUT /v1/object?type=order&id=1 HTTP/1.1\r\nHost: %s\r\nContent-Length: 1000000000\r\n\r\n", s.http))
	answer{t: t, body: string(must(io.ReadAll(conn)))}.is(0, " 413 ", `"code":"limit"`)
}

func TestWfXMLKeepsToTheCallersVersionAndCorrelationAtAConfiguredPath(t *testing.T) {
	heard := make(chan string, 16)
	observer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		heard <- string(must(io.ReadAll(r.Body)))
		_, _ = io.WriteString(w, `<WfMessage Version="1.1">`+
			`<WfMessageBody><ProcessInstanceStateChanged.Response/></WfMessageBody></WfMessage>`)
	}))
	defer observer.Close()
	s := securedSite(t).withPartnerHTTP()
	s.write("check.yaml", "{process: check, fail: x.done && x.output < 4711, tasks: {x: {set: 1}}}")
	s.write("seller.yaml", fmt.Sprintf(`processes: [check.yaml]
wfxml:
  type: line
  path: /b2b/osm/
  observers: [%s]
  actions: {order: {process: check, success: ordered, failure: refused, creates: true}}
`, observer.URL))
	serve := "partner serve --creds seller.creds --dir seller --config seller.yaml --http " + s.http
	const root = `<WfMessage Version="1.1" xmlns="http://www.wfmc.org/standards/docs/Wf-XML">`
	const key = "/b2b/osm/?procid=T-1&target=a"
	post := func(path, correlation, body string) answer {
		return s.call(path, root+"<WfTransport><CorrelationData>"+correlation+"</CorrelationData></WfTransport>"+
			"<WfMessageHeader><Request/><Key>http://"+s.http+html.EscapeString(path)+"</Key></WfMessageHeader>"+
			"<WfMessageBody>"+body+"</WfMessageBody></WfMessage>", "Authorization", s.token("seller.creds"))
	}
	create := "<CreateProcessInstance.Request><ObserverKey>" + observer.URL + "</ObserverKey><ContextData>" +
		"<TransactionID>T-1</TransactionID><Action>order</Action><TargetObject>a</TargetObject>" +
		"</ContextData></CreateProcessInstance.Request>"

	seller := s.serve(serve)
	post("/wfxml", "c-0", create).is(404)
	post("/b2b/osm/below", "c-0", create).is(404)
	post("/b2b/osm/", "c-0"+strings.Repeat("x", 40_000), create).is(200, "CorrelationData have more than")
	post("/b2b/osm/", "c&lt;1", create).is(200, root, html.EscapeString(key))
	seller.kill()
	s.serve(serve)
	const run = "<ChangeProcessInstanceState.Request><State><open.running/></State></ChangeProcessInstanceState.Request>"
	post(key, "c-2", run).is(200, "c-2")
	told := hubtest.Receive(t, "the notification", heard)
	answer{t: t, body: told}.is(0, root, "<CorrelationData>c&lt;1<", "<FAILED>")
	if strings.Contains(told, "x.output") {
		t.Errorf("the observer is told %s", told)
	}
}
