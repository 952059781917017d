package bridging_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var (
	theirs  = protocol.Ref{ID: "INV-1", PIP: "3C3", Initiator: "acme", Responder: "us"}
	ours    = protocol.Ref{ID: "INV-1", PIP: "3C3", Initiator: "us", Responder: "acme"}
	failure = bridging.Command{Failure: &bridging.Failure{Reason: "given up"}}
)

// A story gives commands to the machine, and checks what that tells the managers.
type story struct {
	*testing.T
	*machine.Memory
	now time.Time
}

func newStory(t *testing.T) *story {
	return &story{t, machine.NewMemory(bridging.Machine{Party: "us"}), time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)}
}

func (s *story) check(effects machine.Effects, want string) {
	s.Helper()
	var told []string
	for _, out := range effects.Outputs {
		var c protocol.Command
		must(0, json.Unmarshal(out.Data, &c))
		if c.Notice != nil {
			c.Verb += protocol.Verb(" " + c.Notice.Cause)
		}
		told = append(told, string(c.Verb))
	}
	if got := strings.Join(told, ", "); got != want {
		s.Errorf("it tells %q, want %q", got, want)
	}
}

func (s *story) give(id bridging.ID, c bridging.Command, want string) {
	s.Helper()
	c.With, c.ID = "acme", id
	s.check(must(s.Append(s.now, "self", c.Encode())), want)
}

func (s *story) wait(d time.Duration, want string) {
	s.Helper()
	s.now = s.now.Add(d)
	s.check(must(s.Control(s.now, machine.Tick)), want)
}

func (s *story) hasWork(want string) {
	s.Helper()
	var kinds []string
	for c := range s.State.Snapshot(machine.Key{}) {
		kinds = append(kinds, c.Entry.Work.Kind)
	}
	if got := fmt.Sprint(kinds); got != want {
		s.Errorf("its work is %s, want %s", got, want)
	}
}

func request(instance string) bridging.Command {
	return bridging.Command{Action: &bridging.Action{Ref: theirs, Message: protocol.Sum([]byte(instance))}}
}

func (s *story) packed(deadline time.Duration) bridging.Command {
	return bridging.Command{Packed: &bridging.Outgoing{
		Kind: bridging.Document, Ref: ours, Wait: duration.Duration(time.Minute), Resends: 1,
		Deadline: codec.At(s.now.Add(deadline)), Packed: bridging.Packed{ID: "tracking", Instance: "A"},
	}}
}

func TestANotificationEndsAConversationOnlyWithItsLastInstance(t *testing.T) {
	s := newStory(t)
	s.give("A", request("A"), "")
	s.give("B", request("B"), "")
	s.give("A", failure, "")
	s.give("B", failure, "abandon")
	s.give(bridging.ConversationID(theirs), bridging.Command{Ended: &bridging.End{}}, "")
	s.hasWork("[]")
}

func TestAFailureIsReportedOnceForEachInstanceThatDoesNotKnowOfIt(t *testing.T) {
	s := newStory(t)
	for _, instance := range []string{"A", "B", "C"} {
		s.give(bridging.ID(instance), request(instance), "")
	}
	s.give("A", failure, "")
	for range 2 {
		s.give(bridging.ConversationID(theirs), bridging.Command{Ended: &bridging.End{}}, "")
		s.give("B", request("B"), "")
		s.hasWork("[pack pack]")
	}
}

func TestANotificationThatOvertakesItsRequestLeavesNoNotice(t *testing.T) {
	s := newStory(t)
	s.give("A", failure, "flag bridge")
	s.give("A", request("A"), "dismiss, abandon")
}

func TestResendsGoOnAfterAnAcknowledgmentThatProvesNothing(t *testing.T) {
	s, id := newStory(t), bridging.ConversationID(ours)
	s.give(id, s.packed(time.Hour), "")
	s.give(id, bridging.Command{Sent: &bridging.Sent{}}, "")
	wrong := &bridging.Receipt{Status: edi.Received, Raw: bridging.Stored{Body: bridging.Describe([]byte("wrong"))}}
	s.give(id, bridging.Command{Receipt: wrong}, "flag bridge, flag bridge")
	s.wait(time.Minute, "")
	s.hasWork("[transmit]")
	s.give(id, bridging.Command{Sent: &bridging.Sent{Try: 1}}, "")
	s.wait(time.Minute, "abandon")
	s.give(id, bridging.Command{Ended: &bridging.End{}}, "")
	s.hasWork("[pack]")
}

func TestARestoreBringsBackAnInstanceWhoseDeadlineHasPassed(t *testing.T) {
	s, id := newStory(t), bridging.ConversationID(ours)
	s.give(id, s.packed(-time.Hour), "")
	s.give(id, bridging.Command{Ended: &bridging.End{Agreed: true, Counted: true}}, "")
	s.give("A", failure, "flag answered-late")
}
