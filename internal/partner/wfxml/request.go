package wfxml

import (
	"cmp"
	"slices"
	"strings"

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
