package engine

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

const busy = `process: p
transaction: saga
tasks:
  x: {call: h, undo: u, when: start || y.done}
  y: {set: 1, when: x.done}
  many: {each: =input, ask: why}
  news: {wait: {all: [e, e]}, timeout: 1h}
  part: {pattern: work, gateway: b}
  order: {answer: {pip: 3C3, from: b}}
`

// FuzzStep gives lines of input to an engine in the middle of its work, each as a command, an event and a peer's message.
func FuzzStep(f *testing.F) {
	part := fmt.Sprintf("%x", store.Hash("1", "p@@/part")[:8])
	for _, seed := range []string{
		`{"kind":"state","id":"1","process":"p","from":"a","task":0,"state":"done","round":1,` +
			`"past":[{"changes":1,"loops":1},{},{},{},{},{}]}`,
		`{"kind":"end","id":"2","process":"p","from":"b","state":"done"}` + "\n" +
			`{"kind":"begin","id":"2","process":"p","from":"b","digest":"x","sites":{"x":"a"}}`,
		`{"kind":"halt","id":"1","process":"p","from":"a"}`,
		`{"kind":"offer","id":"1","process":"work","from":"b","part":"x","via":["b"],"input":{"$ref":"x"}}`,
		`{"kind":"report","id":"1","process":"work","from":"a","part":"` + part +
			`","state":"done","output":1,"outline":{"name":"n","tasks":[{}]}}`,
		`{"type":"e","key":"1","id":"1","keep":"1s","data":[1]}`,
		`{"person":{"id":"1","process":"p","task":"many/0/many","act":"complete","name":"n"}}`,
		`{"offer":{"id":"1","pip":"3C3","initiator":"b","responder":"a","digest":"d","at":1}}`,
		`{"object":{"do":"put","transaction":"T","object":{"type":"o","id":"1"},"value":1}}` + "\n" +
			`{"object":{"do":"tie","transaction":"T","terms":{"id":"1"}}}`,
		`{"follow":{"feed":"results","from":0,"to":0,"events":[{"type":"result","key":"1","id":"k"}]}}`,
		string(Answer{}.For(eventlog.Results.Key(), machine.Work{ID: "0"}).Encode()),
		string(definition(busy).Encode()),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, lines []byte) {
		if bytes.Contains(lines, []byte("version")) {
			t.Skip("a party's own newer command stops its older engine, on purpose")
		}
		w := newWorld(t)
		w.held = true
		a := w.party("a")
		a.do(definition(busy))
		a.do(Command{Start: &Start{Ref: usual, Input: Data("[1,2]"), Sites: map[string]agreement.Party{"x": "b"}}})
		a.feedsLag = true
		for line := range bytes.Lines(lines) {
			for _, subject := range []string{"", ns.Event("a"), ns.Link("a", "b")} {
				a.input(subject, line)
			}
			w.settle()
			a.view(usual)
		}
		w.now = w.now.Add(2 * time.Hour)
		w.settle()
	})
}

// FuzzDefinition runs whatever compiles.
func FuzzDefinition(f *testing.F) {
	f.Add("process: p\ntasks: {x: {each: =input.l, width: =input.n, set: =item}, y: {sleep: =input.s, max: 1h, when: x.done}}")
	f.Add("process: p\ntransaction: two-phase\nparties: [b]\n" +
		"tasks: {x: {call: echo, undo: u, commit: c, at: =input.s}, y: {write: {type: o, id: =id, value: =input}}}")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := plan.Compile(definition(text).Define)
		if err != nil {
			t.Skip(err)
		}
		w := newWorld(t)
		a, ref := w.party("a"), Ref{ID: "1", Process: d.Name}
		if a.command(definition(text)) == nil &&
			a.command(Command{Start: &Start{Ref: ref, Input: Data(`{"l":[1,2],"n":1,"s":"1m"}`)}}) == nil {
			for range 3 {
				w.turn()
				w.now = w.now.Add(time.Hour)
				a.view(ref)
			}
		}
	})
}
