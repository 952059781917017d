package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

func TestACommandThatIsStoredTwiceGetsItsFirstAnswer(t *testing.T) {
	w := newWorld(t)
	a, op := w.party("a"), strings.Repeat("o", 64)
	start := Command{Op: op, Start: &Start{Ref: usual}}
	a.input("", start.Encode())
	a.do(definition("{process: p, tasks: {x: {set: 1}}}"))
	a.input("", start.Encode())
	a.shows(usual, "unknown")
	if a.read().Refusal(op) == nil {
		t.Error("the refusal is lost")
	}
}

func TestAReceiptTellsARepeatedEventFromANewOne(t *testing.T) {
	a := newWorld(t).party("a")
	for _, op := range []string{"first", "second"} {
		a.input("", Command{Op: op, Post: &eventlog.Event{Type: "paid", Key: "1", ID: "e"}}.Encode())
	}
	if r := a.read(); r.Receipt("first").Repeat || !r.Receipt("second").Repeat {
		t.Errorf("the receipts are %+v and %+v", r.Receipt("first"), r.Receipt("second"))
	}
}

func TestACommandFromANewerReleaseStopsTheEngine(t *testing.T) {
	w := newWorld(t)
	a, c := w.party("a"), definition("{process: p, tasks: {x: {set: 1}}}")
	c.Version = version
	a.do(c)
	c.Version++
	if _, err := a.Append(w.now, "", c.Encode()); !errors.Is(err, machine.ErrNewer) {
		t.Errorf("got %v, want ErrNewer", err)
	}
}

func TestInputIsCheckedAgainstTheVersionThatWouldStart(t *testing.T) {
	a := newWorld(t).party("a")
	a.do(definition("{process: p, input: int, tasks: {x: {set: 1}}}"))
	old := a.read().Current("p").Digest
	a.do(definition("{process: p, input: string, tasks: {x: {set: 1}}}"))
	for _, c := range []struct {
		process, digest string
		fits            bool
	}{{"p", old, true}, {"p", "", false}, {"unknown", "", true}} {
		if err := a.read().checkStart(c.process, c.digest, data("1")); (err == nil) != c.fits {
			t.Errorf("%s %s: %v", c.process, c.digest, err)
		}
	}
}

func TestTheLimitsOfATimeoutHandler(t *testing.T) {
	a, rules := newWorld(t).party("a"), make([]TimeoutRule, maxRules+1)
	for i := range rules {
		rules[i] = TimeoutRule{If: strings.Repeat(" ", maxCondition), Do: "retry"}
	}
	a.do(Command{Timeouts: new(rules[:maxRules])})
	a.refusesWith(agreement.CodeLimit, Command{Timeouts: &rules})
}

func TestAWfXMLTargetMustHaveRoomForItsState(t *testing.T) {
	const around = len(`{"pad":,"state":"on"}`)
	for extra, want := range []wfstate.State{wfstate.Completed, wfstate.Abnormal} {
		a, target := newWorld(t).party("a"), objectstore.Ref{Type: "s", ID: "1"}
		image := fmt.Appendf(nil, `{"pad":%s}`, filler(objectstore.MaxBytes-around+extra))
		a.do(Command{Object: &ObjectCommand{Verb: Put, Object: target, Value: image}})
		a.do(Command{WfXML: &wfstate.Command{ID: "T", Create: &wfstate.Request{Target: target, Field: "state", Success: "on"}}})
		a.do(Command{WfXML: &wfstate.Command{ID: "T", State: wfstate.Running}})
		if got := wfstate.Get(a.read(), "T").State; got != want {
			t.Errorf("with %d bytes too many it is %s", extra, got)
		}
	}
}
