package wfxml

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/workflow/dispatch"
	"github.com/synservice/synservice/internal/workflow/host"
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

const (
	endpointURL = "http://127.0.0.1:8081/wfxml"
	emptyAnswer = `<WfMessage Version="1.0"><WfMessageHeader><Response/></WfMessageHeader><WfMessageBody><ProcessInstanceStateChanged.Response/></WfMessageBody></WfMessage>`
	shopConfig  = `
processes: [provision.yaml]
wfxml:
  type: subscription
  users: {portal: secret}
  observers: [%s]
  url: https://shop.example/b2b/wf
  actions:
    activate: {process: provision, success: active, failure: broken}
    order: {success: ordered, creates: true}
    lost: {process: absent, success: active, failure: broken}
`
)

// A shop is an endpoint on a real engine, with an observer.
type shop struct {
	t        *testing.T
	hub      *hubtest.Hub
	endpoint *Endpoint
	engine   *process.Engine

	observer string
	// notifications has each request to the observer, which then waits for its answer in answers.
	notifications chan string
	answers       chan http.HandlerFunc
}

func openShop(t *testing.T) *shop {
	t.Parallel()
	s := &shop{t: t, hub: hubtest.Start(t), notifications: make(chan string, 100), answers: make(chan http.HandlerFunc, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.notifications <- r.URL.Path + " " + outline(body)
		select {
		case answer := <-s.answers:
			answer(w, r)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	s.observer = server.URL + "/observer"
	s.start(s.observer)
	return s
}

// start runs an engine that allows one observer.
func (s *shop) start(allowed string) {
	dir := s.t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "provision.yaml"), []byte("process: provision\ntasks:\n  line: {wait: line}\n"), 0o600))
	must(0, os.WriteFile(filepath.Join(dir, "shop.yaml"), fmt.Appendf(nil, shopConfig, allowed), 0o600))
	p := must(policy.Load(filepath.Join(dir, "shop.yaml")))
	s.endpoint = New(p.WfXML, "token")
	h := must(dispatch.Open(hubtest.Context(s.t), s.hub.Connect(), dispatch.Config{Definitions: p.Engine.Definitions, Host: host.Config{
		Manager: conversation.Config{Party: "shop",
			Logger: slog.New(slog.DiscardHandler)}, Role: host.Permanent, Services: []host.Service{s.endpoint.Notifier()},
	}}))
	s.t.Cleanup(func() { h.Close() })
	s.endpoint.Attach(h)
	s.engine = (*process.Engine)(h)
}

func subscription(id string) object.Ref { return object.Ref{Type: "subscription", ID: id} }

func (s *shop) put(id, value string) {
	must(0, s.engine.Objects().Put(s.t.Context(), subscription(id), []byte(value)))
}

func (s *shop) edit(transaction, id, value string) {
	must(0, s.engine.Objects().Transaction(transaction).Put(s.t.Context(), subscription(id), []byte(value)))
}

func (s *shop) public(id, want string) {
	s.t.Helper()
	if got := must(s.engine.Objects().Get(s.t.Context(), subscription(id))).Value; string(got) != want {
		s.t.Errorf("%s is %s, want %s", id, got, want)
	}
}

func escaped(text string) string {
	var b strings.Builder
	must(0, xml.EscapeText(&b, []byte(text)))
	return b.String()
}

func envelope(key, body string) string {
	return `<WfMessage Version="1.0"><WfTransport><CorrelationData>c-17</CorrelationData></WfTransport>` +
		`<WfMessageHeader><Request ResponseRequired="Yes"/><Key>` + escaped(key) + `</Key></WfMessageHeader><WfMessageBody>` + body + `</WfMessageBody></WfMessage>`
}

func creation(observer, transaction, action, target string) string {
	return envelope(endpointURL, `<CreateProcessInstance.Request StartImmediately="true"><ObserverKey>`+observer+`</ObserverKey><ContextData><TransactionID>`+
		transaction+`</TransactionID><Action>`+action+`</Action><TargetObject>`+target+`</TargetObject></ContextData></CreateProcessInstance.Request>`)
}

func instanceKey(transaction, target string) string {
	return endpointURL + "?procid=" + transaction + "&target=" + target
}

func (s *shop) post(address, body string) result {
	r := httptest.NewRequestWithContext(s.t.Context(), http.MethodPost, address, strings.NewReader(body))
	r.SetBasicAuth("portal", "secret")
	return s.serve(r)
}

func (s *shop) serve(r *http.Request) result {
	w := httptest.NewRecorder()
	s.endpoint.ServeHTTP(w, r)
	return result{s.t, w, outline(w.Body.Bytes())}
}

func (s *shop) create(transaction, action, target string) result {
	return s.post(endpointURL, creation(s.observer, transaction, action, target))
}

func (s *shop) change(key, state string) result {
	return s.post(key, envelope(key, "<ChangeProcessInstanceState.Request><State><"+state+"/></State></ChangeProcessInstanceState.Request>"))
}

func (s *shop) get(key, properties string) result {
	return s.post(key, envelope(key, "<GetProcessInstanceData.Request><ResultDataSet>"+properties+"</ResultDataSet></GetProcessInstanceData.Request>"))
}

// awaitNotification waits for a notification, and leaves it unanswered.
func (s *shop) awaitNotification(texts ...string) {
	s.t.Helper()
	result{t: s.t, outline: hubtest.Receive(s.t, "a notification", s.notifications)}.has(texts...)
}

func (s *shop) answer(status int, body string) {
	s.answers <- func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", s.observer+"/moved")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// outline writes XML as Parent(Child=text Empty), by a parser other than the endpoint's.
func outline(document []byte) string {
	var root element
	if err := xml.Unmarshal(document, &root); err != nil {
		return "not XML: " + err.Error()
	}
	var write func(*element) string
	write = func(e *element) string {
		var parts []string
		for _, c := range e.Children {
			parts = append(parts, write(c))
		}
		if len(parts) > 0 {
			return e.name() + "(" + strings.Join(parts, " ") + ")"
		} else if e.Text != "" {
			return e.name() + "=" + e.Text
		}
		return e.name()
	}
	return write(&root)
}

type result struct {
	t *testing.T
	*httptest.ResponseRecorder
	outline string
}

func (r result) has(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.outline, text) {
			r.t.Errorf("no %q in\n%s", text, r.outline)
		}
	}
	return r
}

// raises takes a code such as "104 F" or "201.005 T".
func (r result) raises(code string) result {
	r.t.Helper()
	number, kind, _ := strings.Cut(code, " ")
	main, sub, _ := strings.Cut(number, ".")
	return r.has("Exception(MainCode="+main+" "+strings.TrimSuffix("SubCode="+sub, "=")+" Type="+cmp.Or(kind, "F")+" Subject=", " Description=")
}
