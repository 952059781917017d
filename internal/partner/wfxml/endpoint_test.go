package wfxml

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/workflow/wfstate"
	"github.com/synservice/synservice/object"
	"github.com/synservice/synservice/process"
)

const (
	run       = "open.running"
	terminate = "closed.abnormalCompleted.terminated"
)

func TestAnEditIsPublicOnceItsProcessHasEndedAndEveryRequestCanBeRepeated(t *testing.T) {
	s := openShop(t)
	s.put("uid=a1,o=shop", `{"state":"new"}`)
	key := instanceKey("T-17", "uid%3Da1%2Co%3Dshop")
	created := "WfMessage(WfTransport(CorrelationData=c-17) WfMessageHeader(Response Key=" + endpointURL +
		") WfMessageBody(CreateProcessInstance.Response(ProcessInstanceKey=" + key + ")))"
	for range 2 {
		s.create("T-17", "Activate", "uid=a1,o=shop").has(created)
	}
	s.get(key, "<State/>").has("GetProcessInstanceData.Response(State(open.notrunning))")
	s.edit("T-17", "uid=a1,o=shop", `{"price":4.10}`)
	for range 2 {
		s.change(key, run).has("ChangeProcessInstanceState.Response(State(open.running))")
	}
	s.get(key, "<State/>").has("State(open.running)")
	s.public("uid=a1,o=shop", `{"state":"new"}`)

	must(0, s.engine.Post(t.Context(), process.Event{Type: "line", Key: "T-17"}))
	s.awaitNotification("WfTransport(CorrelationData=c-17) WfMessageHeader(Request Key="+s.observer+")",
		"ProcessInstanceStateChanged.Request(ProcessInstanceKey="+key+" State(closed.completed) ResultData(SUCCEEDED) LastModified=20")
	s.public("uid=a1,o=shop", `{"price":4.10,"state":"active"}`)
	s.create("T-17", "activate", "uid=a1,o=shop").has(created)
	s.change(key, run).has("Response(State(open.running))")
	s.change(key, terminate).raises("600")
	s.get(key, "<State/>").has("State(closed.completed)")
}

func TestEachEndIsNotifiedAndLeavesTheObjectAsItSays(t *testing.T) {
	s := openShop(t)
	for _, c := range []struct {
		id, action string
		states     []string
		told, left string
	}{
		{"at-once", "order", []string{run}, "State(closed.completed) ResultData(SUCCEEDED)", `{"n":2,"state":"ordered"}`},
		{"fails", "activate", []string{run}, "State(closed.completed) ResultData(FAILED)", `{"n":2,"state":"broken"}`},
		{"no-process", "lost", []string{run}, "State(closed.abnormalCompleted) LastModified", `{"n":1}`},
		{"unrun", "activate", []string{terminate, terminate}, "State(" + terminate + ") LastModified", `{"n":1}`},
		{"running", "activate", []string{run, terminate}, "State(" + terminate + ") LastModified", `{"n":1}`},
	} {
		must(0, s.engine.Post(t.Context(), process.Event{Type: "line", Key: "fails", Error: "no line"}))
		s.put(c.id, `{"n":1}`)
		s.create(c.id, c.action, c.id).has("ProcessInstanceKey")
		s.edit(c.id, c.id, `{"n":2}`)
		for _, state := range c.states {
			s.change(instanceKey(c.id, c.id), state).has("Response(State(" + state + "))")
		}
		s.awaitNotification("procid="+c.id, c.told)
		s.answer(http.StatusOK, emptyAnswer)
		s.public(c.id, c.left)
		s.put(c.id, `"the lock is free"`)
	}
	s.change(instanceKey("unrun", "unrun"), run).raises("600")
	if i := must(s.engine.Wait(hubtest.Context(t), process.Ref{Process: "provision", ID: "running"})); i.State != process.Failed {
		t.Errorf("the process of a terminated transaction is %s", i.State)
	}
}

func TestPropertiesAreThoseNamed(t *testing.T) {
	s := openShop(t)
	s.create("T", "order", "a")
	key := instanceKey("T", "a")
	began := must(s.engine.Objects().Transaction("T").Status(t.Context())).Began.UTC().Format(time.RFC3339)
	s.get(key, "<Priority/><Name/><Colour/><ResultData/><LastModified/><ValidStates/><Priority/>").has("Response(Priority=3 Name Colour ResultData LastModified=" + began +
		" ValidStates(open.notrunning open.running closed.completed closed.abnormalCompleted " + terminate + "))")
	s.get(key, "").has("Response(Key="+key+" State(open.notrunning) ", "ObserverKey="+s.observer, "ProcessDefinitionKey="+endpointURL+" ")
}

func TestEveryFormInTheManualsIsOneRequest(t *testing.T) {
	s := openShop(t)
	var fetched atomic.Bool
	dtd := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetched.Store(true) }))
	defer dtd.Close()
	plain, target := creation(s.observer+"?a=1&amp;b=2", "T", "order", "Müller"), "<TargetObject>Müller</TargetObject>"
	edited := func(pairs ...string) string {
		changed := strings.NewReplacer(pairs...).Replace(plain)
		if changed == plain {
			t.Fatalf("%q changes nothing", pairs)
		}
		return changed
	}
	declared := func(name string) string { return `<?xml version="1.0" encoding="` + name + `"?>` + plain }
	for name, form := range map[string]string{
		"plain":          plain,
		"namespace":      edited("<WfMessage ", `<WfMessage xmlns="`+namespace+`" `),
		"prefix":         edited("<WfMessage ", `<wf:WfMessage xmlns:wf="`+namespace+`" `, "</", "</wf:", "<", "<wf:", "&amp;", "&"),
		"DOCTYPE":        `<?xml version="1.0"?>` + "\n" + `<!DOCTYPE WfMessage SYSTEM "` + dtd.URL + `/Wf-XML-1.0.dtd">` + plain,
		"target outside": edited(target, "", "</WfMessage>", target+"</WfMessage>"),
		"target in both": edited("<WfTransport>", target+"<WfTransport>"),
		"white space":    edited("><", ">\r\n\t<", ">T<", ">\n T <", ">order<", "> order\n<", ">Müller<", ">\tMüller <"),
		"wrapped keys":   edited("/wfxml", "\r\n    /wf\nxml ", "/observer", "/\n observer"),
		"bare &":         edited("&amp;", "&"),
		"reference":      edited("&amp;", "&#38;"),
		"CDATA":          edited("&amp;", "<![CDATA[&]]>"),
		"ignored":        edited(`"Yes"`, `"No" ResponseLang="de"`, `"true"`, `"false"`, "<ContextData>", "<Name>n</Name><Subject>s</Subject><Description>d</Description><ContextData>"),
		"extension":      edited("<WfMessageBody>", `<WfMessageBody><Trace xmlns="urn:vendor"/>`),
		"UTF-8, marked":  "\uFEFF" + plain,
		"UTF-16, marked": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(declared("UTF-16"))),
		"UTF-16BE":       must(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().String(declared("UTF-16BE"))),
		"Latin-1":        must(charmap.ISO8859_1.NewEncoder().String(declared("ISO-8859-1"))),
		"at the limit":   plain + strings.Repeat(" ", maxMessage-len(plain)),
	} {
		r := s.post(endpointURL, form)
		if !strings.Contains(r.outline, "ProcessInstanceKey="+instanceKey("T", "M%C3%BCller")+")") {
			t.Errorf("%s: %s", name, r.outline)
		}
		if strings.Contains(r.Body.String(), namespace) != strings.Contains(form, namespace) {
			t.Errorf("%s: the response has another namespace: %s", name, r.Body)
		}
	}
	key := instanceKey("T", "M%C3%BCller")
	s.post(key, strings.Replace(envelope(key, "<GetProcessInstanceData.Request/>"), "&amp;", "\n   &", 1)).
		has("State(open.notrunning)", "ObserverKey="+s.observer+"?a=1&b=2 ")
	if fetched.Load() {
		t.Error("the DTD was fetched")
	}
}

func TestEachErrorGetsItsException(t *testing.T) {
	s := openShop(t)
	s.put("a", `{}`)
	s.create("holder", "order", "held")
	must(0, s.engine.Objects().Transaction("other").Lock(t.Context(), subscription("b")))
	good := creation(s.observer, "T", "activate", "a")
	without := func(name string) []string { return []string{"<" + name, "<X" + name, "</" + name, "</X" + name} }
	for _, c := range []struct {
		code  string
		edits []string
	}{
		{"100", []string{good, ""}},
		{"100", []string{good, `{"json": true}`}},
		{"100", []string{"</WfMessage>", ""}},
		{"100", []string{good, good + good}},
		{"100", []string{good, "<Order/>"}},
		{"100", []string{good, `<?xml version="1.0" encoding="klingon"?>` + good}},
		{"100", []string{"<WfMessage ", `<!DOCTYPE WfMessage [<!ENTITY e SYSTEM "e.txt">]><WfMessage `, "c-17", "&e;"}},
		{"100", []string{"<WfMessage ", `<!DOCTYPE WfMessage [<!ENTITY e "` + strings.Repeat("e", 1000) + `">]><WfMessage `, "c-17", strings.Repeat("&e;", 100)}},
		{"100", []string{"<WfMessage ", `<WfMessage xmlns="urn:other" `}},
		{"100", []string{">a<", ">a&b<"}},
		{"100", []string{">a<", ">\xff<"}},
		{"100", []string{"<Action>", "<Action>order</Action><Action>"}},
		{"100", []string{"</WfMessageBody>", "<GetProcessInstanceData.Request/></WfMessageBody>"}},
		{"101", without("WfMessageHeader")},
		{"101", without("Request")},
		{"101", without("Key")},
		{"101", without("WfMessageBody")},
		{"101", without("ObserverKey")},
		{"101", without("ContextData")},
		{"101", without("TransactionID")},
		{"101", without("Action")},
		{"101", without("TargetObject")},
		{"101", []string{">T<", "> <"}},
		{"101", []string{good, envelope(endpointURL, "")}},
		{"102", []string{`"1.0"`, `"2.0"`}},
		{"102", []string{` Version="1.0"`, ""}},
		{"104", []string{"8081", "8082"}},
		{"104", []string{"/wfxml", "/other"}},
		{"104", []string{endpointURL, "wfxml"}},
		{"104", []string{"/wfxml", "/wfxml?procid=T&target=a"}},
		{"104", []string{s.observer, "mailto:a@shop.example"}},
		{"104", []string{"/observer", "/observer/../admin"}},
		{"104", []string{"/observer", "/observer/" + strings.Repeat("x", maxObserver)}},
		{"105", []string{"CreateProcessInstance", "ListInstances"}},
		{"105", []string{"CreateProcessInstance", "ProcessInstanceStateChanged"}},
		{"105", []string{"Instance.Request", "Instance.Response"}},
		{"105", []string{"<Request ", "<Response "}},
		{"201.004", []string{"/observer", "/observer2"}},
		{"201.005 T", []string{">a<", ">held<"}},
		{"201.005 T", []string{">a<", ">b<"}},
		{"201.006", []string{">a<", ">" + strings.Repeat("a", 256) + "<"}},
		{"201.007", []string{">T<", ">" + strings.Repeat("T", 256) + "<"}},
		{"201.007", []string{">T<", "><T/><"}},
		{"201.007", []string{">T<", ">holder<"}},
		{"201.007", []string{">T<", ">other<"}},
		{"201.007", []string{"</WfMessage>", "<TargetObject>z</TargetObject></WfMessage>"}},
		{"201.008", []string{"activate", "explode"}},
		{"201.009", []string{">a<", ">absent<"}},
	} {
		t.Run(c.code, func(t *testing.T) {
			r := s.post(endpointURL, strings.NewReplacer(c.edits...).Replace(good))
			r.t = t
			if r.raises(c.code).Code != http.StatusOK || t.Failed() {
				t.Errorf("status %d after %.200q", r.Code, c.edits)
			}
		})
	}
	s.create("T", "activate", "held").has("CorrelationData=c-17", "CreateProcessInstance.Response(Exception(", "locked by transaction holder", "since 20")
	if _, err := s.engine.Objects().Transaction("T").Status(t.Context()); !errors.Is(err, object.ErrUnknown) {
		t.Errorf("a refused request has left a transaction: %v", err)
	}

	held := instanceKey("holder", "held")
	for _, key := range []string{endpointURL, instanceKey("other", "b"), instanceKey("holder", "a"), endpointURL + "?procid=holder", held + "&x=y"} {
		s.change(key, run).raises("104")
		s.get(key, "").raises("104")
	}
	s.post(endpointURL, envelope(held, "<GetProcessInstanceData.Request/>")).raises("104")
	s.post(held, strings.Replace(good, endpointURL, held, 1)).raises("104")
	s.post(held, envelope(held, "<ChangeProcessInstanceState.Request/>")).raises("101")
	for _, state := range []string{"open.notrunning", "closed.completed", "closed.abnormalCompleted", "open.suspended"} {
		s.change(held, state).raises("600")
	}
	if r := s.post(endpointURL, good+strings.Repeat(" ", maxMessage+1-len(good))).raises("100"); r.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("a byte too many: status %d", r.Code)
	}
}

func TestAnOutageIsATemporaryException(t *testing.T) {
	if testing.Short() {
		t.Skip("it restarts the broker")
	}
	s := openShop(t)
	s.hub.StopNode(0)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, endpointURL, strings.NewReader(creation(s.observer, "T", "order", "a")))
	r.SetBasicAuth("portal", "secret")
	s.serve(r).raises("400 T")
	s.hub.StartNode(0)
	s.create("T", "order", "a").has("ProcessInstanceKey")
}

func TestCallersNeedAPasswordOrTheTokenOrElseThisMachine(t *testing.T) {
	basic := func(user, password string) string {
		r := httptest.NewRequest(http.MethodGet, endpointURL, nil)
		r.SetBasicAuth(user, password)
		return r.Header.Get("Authorization")
	}
	users := &policy.WfXML{Users: map[string]string{"portal": "secret"}}
	const here, there = "127.0.0.1:5000", "192.0.2.1:5000"
	for i, c := range []struct {
		endpoint     *Endpoint
		peer, header string
		admitted     bool
	}{
		{New(users, "token"), there, basic("portal", "secret"), true},
		{New(users, "token"), there, "Bearer token", true},
		{New(users, "token"), here, "", false},
		{New(users, "token"), here, "Bearer secret", false},
		{New(users, "token"), here, basic("portal", "wrong"), false},
		{New(users, "token"), here, basic("nobody", ""), false},
		{New(users, ""), here, "Bearer ", false},
		{New(&policy.WfXML{}, "token"), here, "", false},
		{New(&policy.WfXML{}, ""), here, "", true},
		{New(&policy.WfXML{}, ""), there, "", false},
	} {
		r := httptest.NewRequest(http.MethodGet, endpointURL, nil)
		r.RemoteAddr, r.Header["Authorization"] = c.peer, []string{c.header}
		got := (&shop{t: t, endpoint: c.endpoint}).serve(r)
		if c.admitted && got.raises("105").Code != http.StatusMethodNotAllowed ||
			!c.admitted && (got.raises("300").Code != http.StatusUnauthorized || got.Header().Get("WWW-Authenticate") == "") {
			t.Errorf("case %d: status %d", i, got.Code)
		}
	}
}

func TestBehindAProxyKeysAreThePublicOnes(t *testing.T) {
	s := openShop(t)
	const public, query = "https://shop.example/b2b/wf", "?procid=T&target=a"
	s.post(endpointURL, strings.Replace(creation(s.observer, "T", "order", "a"), endpointURL, "https://SHOP.example:443/b2b/wf", 1)).has("ProcessInstanceKey=" + public + query)
	s.post(endpointURL+query, envelope(public+query, "<GetProcessInstanceData.Request/>")).has("ProcessDefinitionKey=" + public)
}

func TestUsersTextStaysText(t *testing.T) {
	s := openShop(t)
	const text, inURL = `</a>&"]]> +/é`, "%3C%2Fa%3E%26%22%5D%5D%3E%20%2B%2F%C3%A9"
	key := instanceKey(inURL, inURL)
	s.post(endpointURL, strings.Replace(creation(s.observer, escaped(text), "order", escaped(text)), "c-17", escaped(text), 1)).
		has("CorrelationData="+text+")", "ProcessInstanceKey="+key+")")
	s.create("T-2", "order", escaped(text)).raises("201.005 T").has("subscription/" + text + " is locked")
	s.change(key, run)
	s.public(text, `{"state":"ordered"}`)
	s.awaitNotification("ProcessInstanceKey=" + key + " ")
}

func (s *shop) stored(transaction string) *wfstate.Transaction {
	return wfstate.Get(s.endpoint.host.Peek(), transaction)
}

func TestAnObserverIsNotifiedUntilItAnswersWithAnEmptyResponse(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for five retries")
	}
	s := openShop(t)
	s.create("T", "order", "a")
	s.change(instanceKey("T", "a"), run)
	for _, a := range []struct {
		status int
		body   string
	}{
		{http.StatusTemporaryRedirect, emptyAnswer},
		{http.StatusInternalServerError, emptyAnswer},
		{http.StatusOK, ""},
		{http.StatusOK, strings.Replace(emptyAnswer, "Changed.Response/>", "Changed.Response><Exception/></ProcessInstanceStateChanged.Response>", 1)},
		{http.StatusOK, strings.Replace(emptyAnswer, "Changed.Response", "Changed.Request", 1)},
		{http.StatusOK, emptyAnswer},
	} {
		s.awaitNotification("/observer WfMessage(")
		s.answer(a.status, a.body)
	}
	hubtest.Eventually(t, "the answer is stored", func() bool { return s.stored("T").Notified })
}

func TestAnObserverThatIsNoLongerAllowedIsNotCalled(t *testing.T) {
	s := openShop(t)
	s.create("T", "order", "a")
	s.engine.Close()
	s.start(s.observer + "/elsewhere")
	s.create("T", "order", "a").has("ProcessInstanceKey")
	s.change(instanceKey("T", "a"), run)
	hubtest.Eventually(t, "the notification is held back", func() bool { return strings.Contains(s.stored("T").Faults.Last, "allows no observer") })
	if len(s.notifications) > 0 {
		t.Errorf("the observer got %s", <-s.notifications)
	}
	s.engine.Close()
	s.start(s.observer)
	s.awaitNotification("closed.completed")
}
