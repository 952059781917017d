package wfxml

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

// An operation is the name of a message's body, without .Request or .Response.
type operation string

const (
	createInstance operation = "CreateProcessInstance"
	changeState    operation = "ChangeProcessInstanceState"
	getData        operation = "GetProcessInstanceData"
	stateChanged   operation = "ProcessInstanceStateChanged"
)

func (o operation) request() string  { return string(o) + ".Request" }
func (o operation) response() string { return string(o) + ".Response" }

// A request is what a caller has sent. If it is refused, it has only the parts that could be read.
type request struct {
	echo
	key       string
	operation operation

	observer, transaction, action, target string        // of createInstance
	state                                 wfstate.State // of changeState
	properties                            []string      // of getData; none stands for all
}

// A reader records the first error and reads on, so that the response can repeat as much as possible.
type reader struct{ first *exception }

func (r *reader) refuse(c code, format string, args ...any) {
	r.first = cmp.Or(r.first, c.because(format, args...))
}

// optional refuses a second element, since either choice would be a guess.
func (r *reader) optional(in *element, name string) *element {
	found := in.all(name)
	if len(found) == 0 {
		return nil
	} else if len(found) > 1 {
		r.refuse(parsing, "%s has more than one %s", in.name(), name)
	}
	return found[0]
}

func (r *reader) required(in *element, name string) *element {
	found := r.optional(in, name)
	if found == nil {
		r.refuse(missing, "%s needs %s", in.name(), name)
		return parent(name)
	}
	return found
}

// text returns a required value. wrong is the exception to raise if it has child elements instead.
func (r *reader) text(in *element, name string, wrong code) string {
	found := r.required(in, name)
	if len(found.Children) > 0 {
		r.refuse(wrong, "%s must be text, and has elements", name)
	} else if found.Text == "" {
		r.refuse(missing, "%s is empty", name)
	}
	return found.Text
}

// key drops all white space: a URL has none, and vendors' manuals wrap long ones over lines.
func (r *reader) key(in *element, name string) string {
	return strings.Join(strings.Fields(r.text(in, name, badKey)), "")
}

// readRequest checks a request's form. It knows nothing of the configuration or of any transaction.
func readRequest(body []byte) (q request, _ *exception) {
	root, claimed, refusal := parse(body)
	if refusal != nil {
		return q, refusal
	}
	var r reader
	q.space = root.XMLName.Space
	if slices.Contains(versions, claimed) {
		q.version = claimed
	} else {
		r.refuse(badVersion, `WfMessage needs Version %s, and has %.20q`, strings.Join(versions, " or "), claimed)
	}
	if c := r.optional(r.optional(root, "WfTransport"), "CorrelationData"); c != nil {
		q.correlation = &c.Text
		if len(c.Children) > 0 {
			r.refuse(parsing, "CorrelationData must be text, and has elements")
		}
	}
	header := r.required(root, "WfMessageHeader")
	if r.optional(header, "Response") != nil {
		r.refuse(badOperation, "this is a response: post requests only")
	}
	r.required(header, "Request")
	q.key = r.key(header, "Key")

	content := r.content(r.required(root, "WfMessageBody"), "a request")
	switch content.name() {
	case createInstance.request():
		q.operation = createInstance
		r.creation(&q, root, content)
	case changeState.request():
		q.operation = changeState
		q.state = wfstate.State(r.content(r.required(content, "State"), "a state, such as <open.running/>").name())
	case getData.request():
		q.operation = getData
		q.properties = r.properties(r.optional(content, "ResultDataSet"))
	case stateChanged.request():
		q.operation = stateChanged
		r.refuse(badOperation, "%s goes from here to observers, and this endpoint observes nothing", stateChanged)
	default:
		r.refuse(badOperation, "%.70s is not offered: use %s, %s or %s",
			content.name(), createInstance.request(), changeState.request(), getData.request())
	}
	return q, r.first
}

// content returns an element's one child, whose name is the value. what describes it for the error.
func (r *reader) content(in *element, what string) *element {
	children := slices.DeleteFunc(slices.Clone(in.Children), func(e *element) bool { return !e.standard() })
	if len(children) == 0 {
		r.refuse(missing, "%s needs %s", in.name(), what)
		return parent("")
	} else if len(children) > 1 {
		r.refuse(parsing, "%s has more than one element", in.name())
	}
	return children[0]
}

func (r *reader) creation(q *request, root, content *element) {
	q.observer = r.key(content, "ObserverKey")
	data := r.required(content, "ContextData")
	q.transaction, q.action = r.text(data, "TransactionID", invalidData), r.text(data, "Action", invalidData)
	if r.optional(root, "TargetObject") == nil {
		q.target = r.text(data, "TargetObject", invalidData)
		return
	}
	q.target = r.text(root, "TargetObject", invalidData)
	if r.optional(data, "TargetObject") != nil && r.text(data, "TargetObject", invalidData) != q.target {
		r.refuse(invalidData, "WfMessage and ContextData name different targets")
	}
}

func (r *reader) properties(set *element) (names []string) {
	if set == nil {
		return nil
	} else if set.Text != "" {
		r.refuse(parsing, "ResultDataSet names properties by empty elements, such as <State/>")
	}
	seen := map[string]bool{}
	for _, e := range set.Children {
		if e.standard() && !seen[e.name()] {
			names, seen[e.name()] = append(names, e.name()), true
		}
	}
	return names
}

// A key is the URL that names the process definition, or, if it has a transaction and a target, one instance.
type key struct {
	endpoint            string
	transaction, target string
}

func (k key) String() string {
	if k.transaction == "" {
		return k.endpoint
	}
	// Not every decoder takes "+" for a space.
	escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
	return k.endpoint + "?procid=" + escape(k.transaction) + "&target=" + escape(k.target)
}

// readKey checks that a request's key is the URL that it was posted to: directly, or through the configured proxy.
func readKey(written string, r *http.Request, config *policy.WfXML) (key, error) {
	u, err := policy.ParseAddress(written)
	if err != nil {
		return key{}, badKey.because("Key: %v", err)
	}
	endpoint, public := &url.URL{Scheme: "http", Host: r.Host, Path: config.Path}, config.URL
	if r.TLS != nil {
		endpoint.Scheme = "https"
	}
	isAt := func(at *url.URL) bool {
		return policy.SameOrigin(u, at) && strings.TrimPrefix(u.Path, "/") == strings.TrimPrefix(at.Path, "/")
	}
	if public != nil && (isAt(public) || !isAt(endpoint)) {
		endpoint = public
	}
	query, keyErr := url.ParseQuery(u.RawQuery)
	posted, postedErr := url.ParseQuery(r.URL.RawQuery)
	sameQuery := keyErr == nil && postedErr == nil && maps.EqualFunc(query, posted, slices.Equal)
	if !isAt(endpoint) || !sameQuery {
		want := strings.TrimSuffix(endpoint.String()+"?"+r.URL.RawQuery, "?")
		return key{}, badKey.because("Key must be the URL that the request is posted to, which is %s", want)
	}
	k := key{endpoint.String(), query.Get("procid"), query.Get("target")}
	onceEach := len(query) == 2 && len(query["procid"]) == 1 && len(query["target"]) == 1
	if len(query) > 0 && (!onceEach || k.transaction == "" || k.target == "") {
		return key{}, badKey.because("an instance's key has procid and target, once each, and the definition's has no query")
	}
	return k, nil
}
