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

	"github.com/synservice/synservice/examples/internal/stage"
)

// A portal is the outside system: a client of the shop, and the observer of its own transactions.
type portal struct {
	*stage.Stage
	address, shop string
	heard         chan content
}

// content is what the portal reads of any operation.
type content struct {
	ProcessInstanceKey string
	State, ResultData  choice
	Exception          *struct{ MainCode, SubCode, Type, Subject string }
}

// A choice is said by the name of an empty element.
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
	return `<WfMessage Version="1.0"><WfMessageHeader>` + kind + element("Key", key) + `</WfMessageHeader><WfMessageBody>` + body + `</WfMessageBody></WfMessage>`
}

func element(name, text string) string {
	return "<" + name + ">" + html.EscapeString(text) + "</" + name + ">"
}

func newPortal(s *stage.Stage) *portal {
	p := &portal{Stage: s, heard: make(chan content, 16)}
	server := httptest.NewServer(http.HandlerFunc(p.observe))
	s.Cleanup(server.Close)
	p.address = server.URL
	return p
}

// observe is called again and again, until the shop has got its empty response.
func (p *portal) observe(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // half a message does not decode
	c, err := decode(body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p.heard <- c
	_, _ = io.WriteString(w, envelope("<Response/>", p.address+"/observer", "<ProcessInstanceStateChanged.Response/>"))
}

func (p *portal) notification() string {
	select {
	case c := <-p.heard:
		return c.String()
	case <-p.Context.Done():
		stage.Check(p.Context.Err())
		return ""
	}
}

func (p *portal) send(method, address, body string) (int, []byte) {
	request := stage.Must(http.NewRequestWithContext(p.Context, method, address, strings.NewReader(body)))
	request.SetBasicAuth("portal", "open sesame")
	response, err := http.DefaultClient.Do(request)
	stage.Check(err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, stage.Must(io.ReadAll(response.Body))
}

// ask posts a request to its own key.
func (p *portal) ask(key, body string) content {
	_, response := p.send(http.MethodPost, key, envelope(`<Request ResponseRequired="Yes"/>`, key, body))
	return stage.Must(decode(response))
}

func (p *portal) create(transaction, action, target string) (key, outcome string) {
	c := p.ask(p.shop+"/wfxml", "<CreateProcessInstance.Request>"+element("ObserverKey", p.address+"/observer")+
		"<ContextData>"+element("TransactionID", transaction)+element("Action", action)+element("TargetObject", target)+"</ContextData></CreateProcessInstance.Request>")
	if c.Exception != nil {
		return "", c.String()
	}
	key = c.ProcessInstanceKey
	state := p.ask(key, "<GetProcessInstanceData.Request><ResultDataSet><State/></ResultDataSet></GetProcessInstanceData.Request>")
	return key, state.String() + " at " + strings.TrimPrefix(key, p.shop)
}

func (p *portal) change(key, state string) string {
	return p.ask(key, "<ChangeProcessInstanceState.Request><State><"+state+"/></State></ChangeProcessInstanceState.Request>").String()
}

// edit goes through the JSON API, where the TransactionID is the transaction's name.
func (p *portal) edit(transaction, id, value string) string {
	query := url.Values{"type": {"subscription"}, "id": {id}, "tx": {transaction}}
	if status, problem := p.send(http.MethodPut, p.shop+"/v1/object?"+query.Encode(), value); status != http.StatusNoContent {
		return string(problem)
	}
	return value
}

// read returns what the public sees.
func (p *portal) read(objectType, id string) string {
	status, body := p.send(http.MethodGet, p.shop+"/v1/object?"+url.Values{"type": {objectType}, "id": {id}}.Encode(), "")
	if status != http.StatusOK {
		return http.StatusText(status)
	}
	var object struct{ Value json.RawMessage }
	stage.Check(json.Unmarshal(body, &object))
	return string(object.Value)
}
