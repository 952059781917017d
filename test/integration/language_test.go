package integration

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestABuyerIsToldOnlyTheRefusalThatTheSellerWrote(t *testing.T) {
	s := securedSite(t)
	s.write("sell.yaml", `process: sell
start: {answer: order}
tasks:
  order:
    answer:
      pip: 3A4
      accept: document.total < 4711.00
      refusal: '="we cannot take an order of %.2f".format([document.total])'
      response: '=document.total == 1 ? "<margin>" : "{}"'
`)
	s.write("buy.yaml", "{process: buy, tasks: {order: {send: {pip: 3A4, to: seller, document: =input}}}}")
	s.write("seller.yaml", "processes: [sell.yaml]")
	seller := s.serve("partner serve --creds seller.creds --dir seller --config seller.yaml")
	for id, c := range map[string]struct{ input, told string }{
		"over":    {`{"total": 5000.5}`, "we cannot take an order of 5000.50"},
		"broken":  {`{}`, "its process does not accept the request"},
		"invalid": {`{"total": 1}`, "seller has no valid response"},
	} {
		s.run(3, fmt.Sprintf("partner process run buy.yaml --creds buyer.creds --id %s --input '%s'", id, c.input))
		text := s.run(0, "partner process status "+id+" --creds buyer.creds").prints(c.told).stdout.String()
		text += s.run(0, "partner list --creds buyer.creds --json").prints(c.told).stdout.String()
		if strings.Contains(text, "document.total") || strings.Contains(text, "margin") {
			t.Errorf("the buyer sees %s", text)
		}
	}
	s.start("partner process status over --creds seller.creds").prints("it is accepted only if document.total < 4711.00")
	seller.says("a process's response is invalid", "margin")
}

func TestCheckWarnsOfARaceAndStillSucceeds(t *testing.T) {
	s := newSite(t)
	const race = `process: race
tasks:
  cancellation: {cancel: ship.done, answer: {pip: 3A9, from: buyer, response: {cancelled: true}}}
  ship: {cancel: cancellation.done, wait: shipped}
  invoice: {when: ship.done, call: invoice}
  refund: {when: cancellation.done, call: refund}
`
	s.write("race.yaml", race)
	s.run(0, "partner process check race.yaml").says("warning: race.yaml:3: ", "add && cancellation.failed to the gate of invoice")
	s.run(0, "partner process check race.yaml --json").prints(`"warnings":[{"file":"race.yaml","line":3,`)
	half := strings.Replace(race, "when: ship.done", "when: ship.done && cancellation.failed", 1)
	s.write("half.yaml", half)
	s.run(0, "partner process check half.yaml").says("add a task for cancellation.done && ship.done")
	s.write("safe.yaml", half+"  recall: {when: ship.done && cancellation.done, call: recall, with: =ship.output}\n")
	if said := s.run(0, "partner process check safe.yaml").stderr.String(); said != "" {
		t.Errorf("the safe form gives %s", said)
	}
}

func TestWfXMLKeepsToTheCallersVersionAndCorrelationAtAConfiguredPath(t *testing.T) {
	heard := make(chan string, 16)
	observer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		heard <- string(must(io.ReadAll(r.Body)))
		_, _ = io.WriteString(w, `<WfMessage Version="1.1">`+
			`<WfMessageBody><ProcessInstanceStateChanged.Response/></WfMessageBody></WfMessage>`)
	}))
	defer observer.Close()
	s := securedSite(t).stationAt()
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

	station := s.serve(serve)
	post("/wfxml", "c-0", create).is(404)
	post("/b2b/osm/below", "c-0", create).is(404)
	post("/b2b/osm/", "c-0"+strings.Repeat("x", 40_000), create).is(200, "CorrelationData have more than")
	post("/b2b/osm/", "c&lt;1", create).is(200, root, html.EscapeString(key))
	station.kill()
	s.serve(serve)
	const run = "<ChangeProcessInstanceState.Request><State><open.running/></State></ChangeProcessInstanceState.Request>"
	post(key, "c-2", run).is(200, "c-2")
	told := hubtest.Receive(t, "the notification", heard)
	answer{t: t, body: told}.is(0, root, "<CorrelationData>c&lt;1<", "<FAILED>")
	if strings.Contains(told, "x.output") {
		t.Errorf("the observer is told %s", told)
	}
}
