package deadletter_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

// refusing refuses everything. The subject is the sender, and the element is the message.
type refusing struct{}

func (refusing) Step(tx *machine.Tx, in machine.Input) {
	r := agreement.Refusal{Code: agreement.CodeInvalid, Party: agreement.Party(in.Subject), Message: string(in.Data)}
	tx.Announce("refused", deadletter.Keep(tx, in.Position, r))
}

func (refusing) Expire(*machine.Tx, machine.Key) {}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestRefusalsAreListedInOrderAndFoundByPosition(t *testing.T) {
	m := machine.NewMemory(refusing{})
	must(m.Append(noon, "buyer", []byte(`[1,2]`)))
	effects := must(m.Append(noon.Add(time.Hour), "seller", []byte(`3`)))
	var got []string
	for r, err := range deadletter.All(m.State) {
		got = append(got, fmt.Sprintf("%s %s %s %s", must(r, err).Position, r.Party, r.At.Format("15:04"), r.Message))
	}
	if all := strings.Join(got, "; "); all != "1.0 buyer 12:00 1; 1.1 buyer 12:00 2; 2.0 seller 13:00 3" {
		t.Errorf("got %s", all)
	}
	for _, err := range deadletter.All(m.State) {
		if err != nil {
			t.Fatal(err)
		}
		break // going on after this would panic
	}
	key := deadletter.Key(machine.Position{Sequence: 2})
	entry, _, err := m.State.Get(key)
	if err != nil || !entry.Closed || string(entry.Value) != string(effects.Announcements[0].Data) {
		t.Errorf("the entry is %+v, %v; want the announced bytes, closed", entry, err)
	}
	if _, err := agreement.ParseID(key.Group); err == nil {
		t.Errorf("a party could use %q as an id", key.Group)
	}
}

func TestWhatASenderControlsIsKeptAsOneLineOfBoundedSize(t *testing.T) {
	keep := func(party, message string) *agreement.Refusal {
		effects := must(machine.NewMemory(refusing{}).Append(noon, party, []byte(message)))
		return must(deadletter.Read(effects.Announcements[0].Data))
	}
	if r := keep("a\nb", "c\x1b\xffd"); r.Party != "a b" || r.Message != "c d" {
		t.Errorf("got %q from %q", r.Message, r.Party)
	}
	party, message := strings.Repeat("p", 255), strings.Repeat("m", agreement.MaxReasonBytes)
	if r := keep(party, message); string(r.Party) != party || r.Message != message {
		t.Errorf("at the limits, %d and %d bytes are kept", len(r.Party), len(r.Message))
	}
	if r := keep(party+"p", message+"m"); len(r.Party) > len(party) || len(r.Message) > len(message) {
		t.Errorf("past the limits, %d and %d bytes are kept", len(r.Party), len(r.Message))
	}
}

func TestAnUnreadableJournalEndsTheListWithItsError(t *testing.T) {
	state := machine.NewState(func(uint64) (*machine.Record, error) { return nil, machine.ErrDamaged })
	batch := state.Begin(refusing{})
	must(batch.Read(machine.Message{Sequence: 1, Time: noon, Elements: [][]byte{[]byte("1")}}))
	record, _ := batch.Seal()
	must(0, state.Apply(record))
	var errs []error
	for _, err := range deadletter.All(state) {
		errs = append(errs, err)
	}
	if len(errs) != 1 || !errors.Is(errs[0], machine.ErrDamaged) {
		t.Errorf("got %v", errs)
	}
}
