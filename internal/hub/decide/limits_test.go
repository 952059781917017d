package decide_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
)

const maxListeners = 1024

func longNames(prefix string, n int) (names []agreement.Party) {
	for i := range n {
		names = append(names, agreement.Party(fmt.Sprintf("%s%0*d", prefix, agreement.MaxNameLength-len(prefix), i)))
	}
	return names
}

// largest has every field at its limit, in characters that JSON doubles.
func largest() agreement.Outcome {
	return agreement.Outcome{
		ID: strings.Repeat("😀", agreement.MaxIDLength), Scope: strings.Repeat("😀", agreement.MaxIDLength),
		Parties: longNames("p", agreement.MaxParties), Outcome: agreement.Success,
		Digest: strings.Repeat(`"`, agreement.MaxDigestBytes), Reason: strings.Repeat(`"`, agreement.MaxReasonBytes),
		Signature: "x.." + strings.Repeat("x", keys.MaxSignatureBytes-3), Traceparent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
	}
}

func TestLargestAgreementFitsOneCommit(t *testing.T) {
	if testing.Short() {
		t.Skip("writes the largest agreement 256 times")
	}
	t.Parallel()
	s, o := newService(t), largest()
	s.now = s.now.Add(123456789) // the longest form of a time
	listeners := slices.Collect(slices.Chunk(longNames("l", maxListeners), agreement.MaxNotify))
	for _, name := range o.Parties[:webhook.MaxHooks] {
		must(s.Append(s.now, "_queues.syn_hub.self", must(json.Marshal(webhook.Command{Verb: webhook.Set, Name: name, Hook: &webhook.Hook{}}))))
	}
	var effects machine.Effects
	for i, party := range o.Parties {
		o.Notify = listeners[i%len(listeners)]
		effects = s.send(string(party), must(o.MarshalJSON()))
	}
	if got, want := len(effects.Announcements), agreement.MaxParties+maxListeners; got != want {
		t.Fatalf("%d recipients, want %d", got, want)
	}
	if got := s.result(effects.Announcements[0].Data); got != "success (agreed)" {
		t.Error(got)
	}
	if commits := s.State.Head().Sequence; commits != agreement.MaxParties+webhook.MaxHooks {
		t.Errorf("%d commits, want one an outcome", commits)
	}
}

func TestLargestLateOutcomesFitOneCommit(t *testing.T) {
	if testing.Short() {
		t.Skip("writes the largest agreement 256 times")
	}
	t.Parallel()
	s, o := newService(t), largest()
	o.Outcome = agreement.Failure
	for _, party := range o.Parties {
		s.send(string(party), must(o.MarshalJSON()))
	}
	if status := must(decide.Status(must(s.State.Group(o.ID))[0])); len(status.Late) != agreement.MaxParties-1 {
		t.Errorf("%d late outcomes are recorded", len(status.Late))
	}
}

func TestOneListenerTooManyIsRefusedAndCountsForNothing(t *testing.T) {
	s := newService(t)
	for names := range slices.Chunk(longNames("l", maxListeners), agreement.MaxNotify) {
		o := agreement.Outcome{ID: "PO-1", Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Success, Notify: names}
		if got := s.describe(s.send("buyer", must(o.MarshalJSON()))); got != nil {
			t.Fatal(got)
		}
	}
	if got := s.play("seller failure PO-1 with buyer notify=another"); !slices.Equal(got, []string{"seller is refused: limit"}) {
		t.Error(got)
	}
	if got := s.play("seller success PO-1 with buyer"); len(got) != 1 || strings.Count(got[0], ",") != maxListeners+1 || !strings.HasSuffix(got[0], "(agreed)") {
		t.Errorf("%.200s", got)
	}
}

func TestHugeRefusedInputIsKeptByReference(t *testing.T) {
	s := newService(t)
	huge := strings.Repeat("x", 1<<20-100)
	for _, data := range []string{huge, `{"` + huge + `": 1}`, `{"id": "` + huge + `"}`, `{"id": "a", "parties": ["` + huge + `"]}`, strings.Repeat("[", 1<<20)} {
		if got := s.send("buyer", []byte(data)).Announcements; len(got) != 1 || len(got[0].Data) > 2000 {
			t.Errorf("%.20q: got %.200s, want one short refusal", data, got)
		}
	}
}

func TestEntryOfANewerReleaseIsNotRead(t *testing.T) {
	if _, err := decide.Status(machine.Change{Entry: machine.Entry{Value: []byte{2}}}); !errors.Is(err, machine.ErrNewer) {
		t.Errorf("got %v, want ErrNewer", err)
	}
}

func FuzzAnyInputIsCountedOrRefused(f *testing.F) {
	for _, seed := range []string{"", "null", "[]", "\xff", `{"id":"\ud800"}`, `{"id":"a","parties":["buyer","b"],"outcome":"success","timeout":"PT1S"}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s := newService(t)
		if effects := s.send("buyer", data); len(effects.Announcements) == 0 && s.State.OpenCount() == 0 {
			t.Errorf("%q vanished", data)
		}
	})
}

func TestReasonsAreShortenedOnlyWhereACommitCouldNotHoldThem(t *testing.T) {
	reason := strings.Repeat("x", agreement.MaxReasonBytes)
	for parties, whole := range map[int]bool{128: true, 129: false} {
		s := newService(t)
		o := agreement.Outcome{ID: "X", Parties: longNames("p", parties), Outcome: agreement.Failure, Reason: reason}
		for i, late := range []string{reason, reason[:200], reason[:201]} {
			o.Reason = late
			s.send(string(o.Parties[i]), must(o.MarshalJSON()))
		}
		status := s.statusOf("X")
		if got := status.Outcomes[o.Parties[0]].Reason; (got == reason) != whole || len(got) < len(reason)*128/129-3 {
			t.Errorf("of %d parties, each keeps %d bytes", parties, len(got))
		}
		if at, past := status.Late[o.Parties[1]].Reason, status.Late[o.Parties[2]].Reason; at != reason[:200] || len(past) > 200 {
			t.Errorf("late reasons keep %d and %d bytes", len(at), len(past))
		}
	}
}
