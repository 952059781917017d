package wfxml

import (
	"strings"
	"testing"
)

// Whatever comes, the response is well-formed and repeats the caller's text, and an accepted request is complete.
func FuzzReadRequest(f *testing.F) {
	key := instanceKey("T", "a")
	f.Add(creation("http://127.0.0.1:9000/observer?a&b", "T", "order", "a&lt;"))
	f.Add(envelope(key, "<ChangeProcessInstanceState.Request><State><open.running/></State></ChangeProcessInstanceState.Request>"))
	f.Add(`<!DOCTYPE WfMessage [<!ENTITY e "é">]>` + envelope(key, "<GetProcessInstanceData.Request><ResultDataSet><State/><é/></ResultDataSet></GetProcessInstanceData.Request>"))
	f.Add("\xff\xfe<\x00a\x00/\x00>\x00")
	f.Add("<WfMessage><!-- <Key>& --><Key><![CDATA[<Key>&]]></Key>")
	f.Fuzz(func(t *testing.T, body string) {
		q, refusal := readRequest([]byte(body))
		var err error
		switch {
		case refusal != nil:
			err = refusal
		case q.key == "" || q.operation == "" || q.operation == stateChanged || q.operation == changeState && q.state == "",
			q.operation == createInstance && (q.observer == "" || q.transaction == "" || q.action == "" || q.target == ""):
			t.Fatalf("accepted %+v", q)
		}
		var content []*element
		for _, name := range q.properties {
			content = append(content, parent(name))
		}
		written := response(q, content, err)
		root, _, mistake := parse(written)
		if mistake != nil && len(written) <= maxMessage {
			t.Fatalf("%v in\n%s", mistake, written)
		} else if mistake != nil {
			return
		}
		var r reader
		echo := r.optional(r.optional(root, "WfTransport"), "CorrelationData")
		if (echo == nil) != (q.correlation == nil) || echo != nil && echo.Text != strings.Trim(*q.correlation, " \t\r\n") {
			t.Fatalf("the correlation %+v has become\n%s", q.correlation, written)
		}
	})
}
