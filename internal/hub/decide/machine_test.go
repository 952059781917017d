package decide_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/bookmark"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/pattern"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
)

func (s *service) statusOf(id string) agreement.Status {
	return must(decide.Status(must(s.State.Group(id))[0]))
}

func TestInputReachesThePartThatItsSubjectNames(t *testing.T) {
	s := newService(t)
	send := func(subject, data string) []string { return s.describe(must(s.Append(s.now, subject, []byte(data)))) }
	s.want(send("syn.bookmark.Buyer", `{"name": "erp", "position": 7}`))
	s.want(send("syn.pattern.buyer", `{"name": "approve", "source": "text"}`))
	s.want(send("_queues.syn_hub.self", `{"webhook": "set", "name": "buyer", "hook": {"url": "u"}}`))
	if must(bookmark.Position(s.State, "buyer", "erp")) != 7 || must(pattern.Get(s.State, "buyer", "approve")).Source != "text" ||
		len(must(webhook.Hooks(s.State, s.now))) != 1 {
		t.Error("not all were stored")
	}
	for subject, sender := range map[string]string{
		"syn.bookmark.buyer": "buyer", "syn.pattern.buyer": "buyer", "syn.trust": "HUB", "_queues.syn_hub.self": "HUB",
	} {
		s.want(send(subject, "7"), sender+" is refused: invalid")
	}
}

func TestAWebhooksWaitEndsInAnAttemptAndNotInATimeout(t *testing.T) {
	s := newService(t)
	command := func(data string) { must(s.Append(s.now, "_queues.syn_hub.self", []byte(data))) }
	command(`{"webhook": "set", "name": "seller", "hook": {"url": "u"}}`)
	s.play("buyer failure X with seller")
	command(fmt.Sprintf(`{"webhook": "answered", "name": "seller", "key": %q, "error": "down"}`, s.statusOf("X").Key))
	s.want(s.play("wait 1s"))
	var work []string
	for c := range s.State.Snapshot(machine.Key{}) {
		if c.Entry.Work.Kind != "" {
			work = append(work, c.Entry.Work.Kind+" "+c.Entry.Work.ID)
		}
	}
	s.want(work, "webhook/seller 1")
}

func TestARefusalIsKeptAlwaysAndSentWhereTheBrokerWouldTakeIt(t *testing.T) {
	for sender, sent := range map[string]int{strings.Repeat("x", 255): 1, strings.Repeat("x", 256): 0, "a>": 0, "a*": 0} {
		s := newService(t)
		if got := s.send(sender, []byte("{}")).Announcements; len(got) != sent || s.State.FeedLength(deadletter.Feed) != 1 {
			t.Errorf("%.9s (%d bytes): %d refusals are sent", sender, len(sender), len(got))
		}
	}
}

func TestAConflictNamesTheAgreementAndTheFirstOutcome(t *testing.T) {
	for digest, want := range map[string]string{"": "said success, and", "aa": "said success with digest aa, and"} {
		s := newService(t)
		o := agreement.Outcome{ID: "X", Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Success, Digest: digest}
		s.send("buyer", must(o.MarshalJSON()))
		o.Outcome = agreement.Failure
		r := parseRefusal(s.send("buyer", must(o.MarshalJSON())).Announcements[0].Data)
		if !strings.Contains(r.Message, want) || r.ID != "X" || r.Key != s.statusOf("X").Key {
			t.Errorf("got %+v", r)
		}
	}
}

func TestResultsAreCountedInTheirFeeds(t *testing.T) {
	s := newService(t)
	const first, last = " scope=pip/3C3/buyer/full/communication", " scope=pip/3C3/buyer/full/application"
	for _, line := range []string{
		"buyer success 1 with seller" + first, "seller success 1 with buyer notify=shipper" + first,
		"buyer failure 1 with seller" + last, "buyer failure 2 with seller" + first,
		"buyer success 3 with seller digest=aa", "seller success 3 with buyer",
		"buyer success 4 with seller", "wait 24h",
	} {
		s.play(line)
	}
	want := map[agreement.Reason]uint64{
		agreement.Agreed: 1, agreement.Refused: 2, agreement.DigestMismatch: 1, agreement.Timeout: 1,
	}
	if got := decide.Reasons(s.State); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	for feed, want := range map[string][2]uint64{
		decide.FeedDecided: {5, 2}, decide.FeedFailure: {4, 1}, decide.FeedSuccess: {1, 0}, "buyer": {5, 2}, "shipper": {1, 0},
	} {
		if got := [2]uint64{s.State.FeedLength(feed), s.State.FeedLength(decide.InterimFeed(feed))}; got != want {
			t.Errorf("%s has %d results, of which %d are interim", feed, got[0], got[1])
		}
	}
}

func TestOnlyAConversationOfTwoHasMailboxes(t *testing.T) {
	s := newService(t)
	s.want(s.play("a failure X with b,c scope=pip/3C3/a/full/application"), "a, b, c: failure (refused; missing b, c)")
}

func TestARecipientContinuesItsOwnTraceOrElseTheFirst(t *testing.T) {
	s := newService(t)
	trace := func(digit string) string { return "00-" + strings.Repeat(digit, 32) + "-b7ad6b7169203331-01" }
	s.play("a success X with b,c,d")
	s.play("b success X with a,c,d traceparent=" + trace("1"))
	s.play("c success X with a,b,d traceparent=" + trace("2"))
	var got []string
	for _, a := range s.send("d", []byte(`{"id": "X", "parties": ["a", "b", "c", "d"], "outcome": "success"}`)).Announcements {
		got = append(got, a.Trace)
	}
	s.want(got, trace("1"), trace("1"), trace("2"), trace("1"))
}

func TestAnOutcomeDuringAHoldIsShownAsInTime(t *testing.T) {
	s := newService(t)
	start := s.now
	s.play("buyer success late with seller timeout=1h")
	s.play("hold")
	s.play("buyer success early with seller timeout=3h")
	s.play("wait 2h")
	s.want(s.play("seller success late with buyer"), "buyer, seller: success (agreed)")
	late, early := s.statusOf("late"), s.statusOf("early")
	if !late.Deadline.Equal(s.now.Add(1)) || early.Deadline.Sub(start) != 3*time.Hour {
		t.Errorf("the deadlines are %v and %v", late.Deadline, early.Deadline)
	}
}

func TestARepeatThatAddsNothingWritesNothing(t *testing.T) {
	s := newService(t)
	for _, outcome := range []string{"success", "failure"} {
		data := fmt.Appendf(nil, `{"id": %[1]q, "parties": ["a", "b"], "outcome": %[1]q, "notify": ["c"]}`, outcome)
		s.send("a", data)
		batch := s.State.Begin(decide.Machine{})
		next := s.State.Head().Cursor.Sequence
		must(batch.Read(machine.Message{Sequence: next, Subject: "syn.outcome.a", Elements: [][]byte{data}}))
		if record, _ := batch.Seal(); len(record.Changes) != 0 {
			t.Errorf("a repeated %s writes %d entries", outcome, len(record.Changes))
		}
	}
}

func TestTheStatusHasTheTermsWhileOpenAndAfterwards(t *testing.T) {
	s := newService(t)
	const terms = " rule=majority deadline=2026-03-03T09:00:00Z digest=aa scope=eu"
	for _, line := range []string{"a success X with b,c notify=shipper", "b success X with a,c", "c success X with a,b"} {
		s.play(line + terms)
		status := s.statusOf("X")
		result := must(decide.ResultIn(s.State, decide.EntryKey("X", status.Key)))
		if status.Terms.Key() != status.Key || status.Fixed.Digest != "aa" || len(status.Listeners) != 1 ||
			(result == nil) != (status.State == agreement.StateOpen) {
			t.Errorf("after %q: got %+v", line, status)
		}
	}
	if result := must(decide.ResultIn(s.State, decide.EntryKey("X", "unknown"))); result != nil {
		t.Errorf("an unknown agreement has the result %s", result)
	}
}

func TestADamagedResultStopsTheMachine(t *testing.T) {
	s := newService(t)
	s.play("buyer failure X with seller")
	stored := must(s.State.Group("X"))[0]
	stored.Entry.Value = []byte(strings.Replace(string(stored.Entry.Value), `{"key"`, `["key"`, 1))
	stored.Entry.Closed = false // so that the state needs no journal
	s = newService(t)
	head := machine.Head{Sequence: 1, Cursor: machine.Position{Sequence: 1}}
	must(0, s.State.Apply(&machine.Record{Head: head, Changes: []machine.Change{stored}}))
	_, err := s.Append(s.now, "syn.outcome.seller", []byte(`{"id": "X", "parties": ["buyer", "seller"], "outcome": "success"}`))
	if !errors.Is(err, machine.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAnIDStartsAnAgreementsKey(t *testing.T) {
	for group, want := range map[string]bool{"": false, "\x1f": false, " ": true, "é": true} {
		if got := decide.IsAgreement(machine.Key{Group: group}); got != want {
			t.Errorf("%q: got %v", group, got)
		}
	}
}
