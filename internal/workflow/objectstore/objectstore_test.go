package objectstore

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/store"
)

// memory is a step whose writes go straight into a map.
type memory struct {
	t       *testing.T
	entries map[machine.Key]machine.Entry
}

func newMemory(t *testing.T) *memory { return &memory{t, map[machine.Key]machine.Entry{}} }

func (m *memory) Get(key machine.Key) (machine.Entry, bool) {
	entry, ok := m.entries[key]
	return entry, ok
}

func (m *memory) GetOpen(key machine.Key) (machine.Entry, bool) {
	entry, ok := m.entries[key]
	return entry, ok && !entry.Closed
}

func (m *memory) Fail(err error) {
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *memory) Now() codec.Time                                       { return 1 }
func (m *memory) Put(key machine.Key, entry machine.Entry, _ ...string) { m.entries[key] = entry }
func (m *memory) Delete(key machine.Key)                                { delete(m.entries, key) }

func (m *memory) Post(e eventlog.Event, n int) { eventlog.Append(m, &e, n) }

var order = Ref{"order", "1"}

func (m *memory) write(transaction, value string) error {
	return Write(m, transaction, "", order, new(jsondata.Value(value)))
}

func (m *memory) refused(err error, code agreement.Code) {
	m.t.Helper()
	if err == nil || store.AsRefused(err).Code != code {
		m.t.Errorf("want a refusal with %s, got %v", code, err)
	}
}

func (m *memory) sees(transaction, want string) {
	m.t.Helper()
	if got := string(Get(m, order).SeenBy(transaction)); got != want {
		m.t.Errorf("%q sees %q, want %q", transaction, got, want)
	}
}

func TestAWriteIsPrivateAndLocksUntilItsTransactionEnds(t *testing.T) {
	for ending, want := range map[Ending]string{Published: "2", Discarded: "1"} {
		m := newMemory(t)
		m.Fail(errors.Join(m.write("", "1"), m.write("T", "2")))
		m.sees("T", "2")
		m.sees("", "1")
		m.refused(m.write("U", "3"), store.CodeLocked)
		m.Fail(errors.Join(EndByUser(m, "T", ending), EndByUser(m, "T", ending)))
		m.sees("", want)
		m.refused(m.write("T", "4"), agreement.CodeConflict)
		m.Fail(m.write("U", "3"))
	}
}

func TestATiedTransactionTakesOnlyRepeats(t *testing.T) {
	m, result := newMemory(t), eventlog.Wait{Type: eventlog.TypeResult, Key: "1", ID: "key"}
	subscriptions := 0
	tie := func(w eventlog.Wait) error { return Tie(m, "T", w, "", func(*eventlog.Wait) { subscriptions++ }) }
	m.Fail(errors.Join(m.write("T", "1"), tie(result), tie(result), m.write("T", "1")))
	m.refused(m.write("T", "2"), agreement.CodeConflict)
	m.refused(EndByUser(m, "T", Published), agreement.CodeConflict)
	m.refused(tie(eventlog.Wait{Type: eventlog.TypeResult, Key: "2", ID: "key"}), agreement.CodeConflict)
	if subscriptions != 1 {
		t.Errorf("it has subscribed %d times", subscriptions)
	}
}

func TestATieFindsATransactionThatRelease010HasTied(t *testing.T) {
	m, result := newMemory(t), eventlog.Wait{Type: eventlog.TypeResult, Key: "1", ID: "key"}
	eventlog.Subscribe(m, TransactionKey("old"), 0, new(result))
	m.Fail(Tie(m, "new", result, "", func(*eventlog.Wait) {}))
	if got := GetTransaction(m, "new").SharesWith; got != "old" {
		t.Errorf("it shares the agreement with %q", got)
	}
}

func text(bytes int) *jsondata.Value {
	return new(jsondata.Value(`"` + strings.Repeat("x", bytes-2) + `"`))
}

func TestTheLimitsOfAnObjectAndOfATransaction(t *testing.T) {
	m := newMemory(t)
	m.Fail(Write(m, "", "", order, text(MaxBytes)))
	m.refused(Write(m, "", "", order, text(MaxBytes+1)), agreement.CodeLimit)

	for i := range MaxObjects {
		m.Fail(Write(m, "many", "", Ref{"small", fmt.Sprint(i)}, text(2)))
	}
	m.refused(Write(m, "many", "", Ref{"small", "more"}, text(2)), agreement.CodeLimit)

	const idWeight = 6 // of one character, escaped
	for i := range MaxTransactionBytes / MaxBytes {
		m.Fail(Write(m, "large", "", Ref{"large", fmt.Sprint(i)}, text(MaxBytes-idWeight)))
	}
	m.Fail(Write(m, "large", "", Ref{"large", "0"}, text(MaxBytes-idWeight))) // it replaces, and so adds nothing
	m.refused(Write(m, "large", "", Ref{"large", "0"}, text(MaxBytes-idWeight+1)), agreement.CodeLimit)
}

func TestAPublishedTransactionRecognisesItsLastWrites(t *testing.T) {
	m := newMemory(t)
	for i := range rememberedWrites + 1 {
		m.Fail(m.write("T", fmt.Sprint(i)))
	}
	m.Fail(errors.Join(EndByUser(m, "T", Published), m.write("T", "1")))
	m.refused(m.write("T", "0"), agreement.CodeConflict)
}

func TestATieNamesTheFirstTransactionThatWasTiedToItsAgreement(t *testing.T) {
	m, result := newMemory(t), eventlog.Wait{Type: eventlog.TypeResult, Key: "1", ID: "key"}
	for _, c := range [][2]string{{"first", ""}, {"second", "first"}} {
		m.Fail(Tie(m, c[0], result, "", func(*eventlog.Wait) {}))
		if got := GetTransaction(m, c[0]).SharesWith; got != c[1] {
			t.Errorf("%s shares the agreement with %q", c[0], got)
		}
	}
}
