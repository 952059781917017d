package main

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	"github.com/synservice/synservice/examples/internal/sandbox"
)

// A portal is the outside system: a client of the shop, and the observer of its own transactions.
type portal struct {
	*sandbox.Sandbox
	address, shop string
	notifications chan content
}

// content has the fields that the portal reads from any Wf-XML message.
type content struct {
	ProcessInstanceKey string
	State, ResultData  choice
	Exception          *struct{ MainCode, SubCode, Type, Subject string }
}

// A choice is a Wf-XML value that is written as the name of an empty element, such as <open.running/>.
type choice struct {
	Element struct{ XMLName xml.Name } `xml:",any"`
}

func (c content) String() string {
	if e := c.Exception; e != nil {
		return fmt.Sprintf("exception %s.%s (%s): %s", e.MainCode, e.SubCode, e.Type, e.Subject)
	}
	return strings.TrimSpace(c.State.Element.XMLName.Local + " " + c.ResultData.Element.XMLName.Local)
}

func decode(body []byte) (content, error) {
	var message struct {
		WfMessageBody struct {
			Content content `xml:",any"`
		}
	}
	err := xml.Unmarshal(body, &message)
	return message.WfMessageBody.Content, err
}

func envelope(kind, key, body string) string {
	return `<WfMessage Version="1.0"><WfMessageHeader>` + kind + element("Key", key) + `</WfMessageHeader>` +
		`<WfMessageBody>` + body + `</WfMessageBody></WfMessage>`
}

func element(name, text string) string {
	return "<" + name + ">" + html.EscapeString(text) + "</" + name + ">"
}

func newPortal(s *sandbox.Sandbox) *portal {
	p := &portal{Sandbox: s, notifications: make(chan content, 16)}
	server := httptest.NewServer(http.HandlerFunc(p.observe))
	s.Cleanup(server.Close)
	p.address = server.URL
	return p
}

// observe takes a notification. The shop repeats each one until it gets the empty response.
func (p *portal) observe(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // half a message does not decode
	c, err := decode(body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p.notifications <- c
	_, _ = io.WriteString(w, envelope("<Response/>", p.address+"/observer", "<ProcessInstanceStateChanged.Response/>"))
}

func (p *portal) notification() string {
	select {
	case c := <-p.notifications:
		return c.String()
	case <-p.Context.Done():
		sandbox.Check(p.Context.Err())
		return ""
	}
}

func (p *portal) send(method, address, body string) (int, []byte) {
	request := sandbox.Must(http.NewRequestWithContext(p.Context, method, address, strings.NewReader(body)))
	request.SetBasicAuth("portal", "open sesame")
	response, err := http.DefaultClient.Do(request)
	sandbox.Check(err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, sandbox.Must(io.ReadAll(response.Body))
}

// ask posts a Wf-XML request. The key is both the request's URL and part of its header.
func (p *portal) ask(key, body string) content {
	_, response := p.send(http.MethodPost, key, envelope(`<Request ResponseRequired="Yes"/>`, key, body))
	return sandbox.Must(decode(response))
}

func (p *portal) create(transaction, action, target string) (key, reply string) {
	data := element("TransactionID", transaction) + element("Action", action) + element("TargetObject", target)
	c := p.ask(p.shop+"/wfxml", "<CreateProcessInstance.Request>"+element("ObserverKey", p.address+"/observer")+
		"<ContextData>"+data+"</ContextData></CreateProcessInstance.Request>")
	if c.Exception != nil {
		return "", c.String()
	}
	key = c.ProcessInstanceKey
	const getState = "<GetProcessInstanceData.Request><ResultDataSet><State/></ResultDataSet></GetProcessInstanceData.Request>"
	return key, p.ask(key, getState).String() + " at " + strings.TrimPrefix(key, p.shop)
}

func (p *portal) change(key, state string) string {
	const format = "<ChangeProcessInstanceState.Request><State><%s/></State></ChangeProcessInstanceState.Request>"
	return p.ask(key, fmt.Sprintf(format, state)).String()
}

// edit goes through the JSON API, where the TransactionID is the transaction's name.
func (p *portal) edit(transaction, id, value string) string {
	query := url.Values{"type": {"subscription"}, "id": {id}, "tx": {transaction}}
	if status, problem := p.send(http.MethodPut, p.shop+"/v1/object?"+query.Encode(), value); status != http.StatusNoContent {
		return string(problem)
	}
	return value
}

// read returns an object's public image.
func (p *portal) read(objectType, id string) string {
	status, body := p.send(http.MethodGet, p.shop+"/v1/object?"+url.Values{"type": {objectType}, "id": {id}}.Encode(), "")
	if status != http.StatusOK {
		return http.StatusText(status)
	}
	var object struct{ Value json.RawMessage }
	sandbox.Check(json.Unmarshal(body, &object))
	return string(object.Value)
}
