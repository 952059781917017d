package machine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestLargeArrayGoesOnAcrossCommitsAndEachElementIsSteppedOnce(t *testing.T) {
	var commands []command
	var want []string
	for i := range 5000 {
		commands, want = append(commands, command{Name: fmt.Sprint(i), Pad: 200}), append(want, fmt.Sprint("1.", i))
	}
	m := NewMemory(scripted{})
	if got := announced(give(m, 0, commands...), "step"); !slices.Equal(got, want) {
		t.Errorf("%d steps, want each of %d once and in order", len(got), len(want))
	}
	first := m.journal[0]
	same(t, first.Cursor, fmt.Sprint("1.", len(first.Changes)))
	same(t, m.State.Head().Cursor, "2.0")
	for _, r := range m.journal {
		if size := len(r.Encode()); size > batchBytes {
			t.Errorf("record %d has %d bytes", r.Sequence, size)
		}
	}
}

func TestBatchEndsAtItsLimitOfSteps(t *testing.T) {
	for steps, commits := range map[int]string{batchSteps: "1", batchSteps + 1: "2"} {
		m := NewMemory(scripted{})
		give(m, 0, make([]command, steps)...)
		same(t, len(m.journal), commits)
	}
}

func TestLargestStepFitsOneMessageAndOneByteMoreIsAnError(t *testing.T) {
	largest := command{Name: "a", Pad: MaxStepBytes - len("a") - itemOverhead, Due: 9}
	batch := NewState(nil).Begin(scripted{})
	ids := make([]uint64, maxDelivered+1)
	for i := range ids {
		ids[i] = 1 << 63
	}
	same(t, len(batch.MarkDelivered(ids)), "1")
	same(t, must(batch.Read(message(1, 0, largest))), "true")
	if record, _ := batch.Seal(); len(record.Encode()) > 1<<20-1024 {
		t.Errorf("%d bytes leave no room for headers", len(record.Encode()))
	}

	largest.Pad++
	if _, err := NewState(nil).Begin(scripted{}).Read(message(1, 0, largest)); !errors.Is(err, ErrMachine) {
		t.Errorf("got %v, want ErrMachine", err)
	}
}

func TestStepThatDoesNotFitLeavesNoTraceInItsBatch(t *testing.T) {
	batch := NewState(nil).Begin(scripted{})
	done := must(batch.Read(message(1, 0, command{Name: "small"}, command{Name: "large", Pad: batchBytes, Feed: "f", Send: "out"})))
	r, announcements := batch.Seal()
	same(t, []any{done, r.Cursor, len(r.Changes), len(r.feeds), len(r.outputs), len(announcements)}, "[false 1.1 1 0 0 1]")
}

func TestBatchChangesNothingUntilItIsApplied(t *testing.T) {
	s := NewState(nil)
	batch := s.Begin(scripted{})
	must(batch.Read(message(1, 0, command{Name: "a", Value: "1"})))
	must(batch.Read(message(2, 0, command{Name: "a", Value: "2"})))
	same(t, s.OpenCount(), "0")
	r, _ := batch.Seal()
	same(t, s.Apply(r), "<nil>")
	entry, _, _ := s.Get(Key{Name: "a"})
	same(t, []any{string(entry.Value), len(r.Changes)}, "[2 1]")
	if err := s.Apply(r); !errors.Is(err, ErrDamaged) {
		t.Errorf("the same record again: got %v, want ErrDamaged", err)
	}
}

func TestRepeatedMessageIsSkippedAndAMissingOneIsDamage(t *testing.T) {
	batch := NewState(nil).Begin(scripted{})
	must(batch.Read(message(1, 0, command{})))
	must(batch.Read(message(1, 0, command{})))
	_, announcements := batch.Seal()
	same(t, len(announcements), "1")
	if _, err := batch.Read(message(3, 0, command{})); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v, want ErrDamaged", err)
	}
}

func TestLogTimeNeverGoesBack(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 10, command{})
	give(m, 5, command{})
	same(t, m.State.Head().Time, second(10).String())
}

func TestDeadlineExpiresBeforeInputOfTheSameInstant(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 0, command{Name: "a", Due: 5})
	same(t, announced(must(m.Control(second(5).Add(-1), Tick)), "expire"), "[]")
	same(t, fmt.Sprintf("%s", give(m, 5, command{}).Announcements), "[{expire a } {step 3.0 }]")
}

func TestExpiryGoesOnAcrossCommitsInOrderOfDeadlineAndKey(t *testing.T) {
	var commands []command
	var want []string
	for i := range 5000 {
		c := command{Name: fmt.Sprintf("%04d", (i+2500)%5000), Due: 1 + i/2500, Pad: 200}
		commands, want = append(commands, c), append(want, c.Name)
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(commands), func(i, j int) { commands[i], commands[j] = commands[j], commands[i] })
	m := NewMemory(scripted{})
	give(m, 0, commands...)
	before := len(m.journal)
	effects := give(m, 2, command{})
	if got := announced(effects, "expire"); !slices.Equal(got, want) {
		t.Errorf("%d expired, want %d in order", len(got), len(want))
	}
	same(t, effects.Announcements[len(want)].Subject, "step")
	if commits := len(m.journal) - before; commits < 2 {
		t.Errorf("took %d commit, want several", commits)
	}
}

func TestGroupingStepsIntoCommitsChangesNoResult(t *testing.T) {
	for seed := range seeds(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var log []Message
		for i := range 100 {
			log = append(log, message(uint64(i+1), i-random.IntN(3),
				command{Name: fmt.Sprint(random.IntN(20)), Due: i + random.IntN(12) - 2, Closed: random.IntN(6) == 0}))
		}
		run := func(ends func() bool) string {
			var all []Announcement
			s := NewState(nil)
			for rest := log; len(rest) > 0; {
				batch := s.Begin(scripted{})
				for more := true; more && len(rest) > 0; more, rest = !ends(), rest[1:] {
					must(batch.Read(rest[0]))
				}
				r, announcements := batch.Seal()
				same(t, s.Apply(r), "<nil>")
				all = append(all, announcements...)
			}
			return fmt.Sprintf("%s %v", all, slices.Collect(s.Snapshot(Key{})))
		}
		if run(func() bool { return true }) != run(func() bool { return random.IntN(8) == 0 }) {
			t.Errorf("seed %d: grouped commits differ from single ones", seed)
		}
	}
}

func TestHoldSuspendsExpiryUntilResume(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 0, command{Name: "a", Due: 5})
	same(t, announced(must(m.Control(second(6), Hold)), "expire"), "[]")
	same(t, announced(give(m, 7, command{}), "expire"), "[]")
	_, due := m.State.NextDue()
	same(t, due, "false")
	same(t, announced(must(m.Control(second(8), Resume)), "expire"), "[a]")
}

type neverExpires struct{ scripted }

func (neverExpires) Expire(*Tx, Key) {}

func TestExpireThatLeavesItsEntryDueIsAnErrorAndNoEndlessLoop(t *testing.T) {
	m := NewMemory(neverExpires{})
	give(m, 0, command{Name: "a", Due: 1})
	if _, err := m.Control(second(1), Tick); !errors.Is(err, ErrMachine) {
		t.Errorf("got %v, want ErrMachine", err)
	}
}

func TestBatchTakesStepsUpToItsLimitOfBytes(t *testing.T) {
	const free = batchBytes - 2*(len("a")+itemOverhead)
	for pad, fits := range map[int]bool{free: true, free + 1: false} {
		batch := NewState(nil).Begin(scripted{})
		same(t, must(batch.Read(message(1, 0, command{Name: "a"}, command{Name: "b", Pad: pad}))), fmt.Sprint(fits))
	}
}

func TestAReplacedChangeFreesItsBytesInTheBatch(t *testing.T) {
	third := command{Name: "a", Pad: batchBytes / 3}
	same(t, must(NewState(nil).Begin(scripted{}).Read(message(1, 0, third, third, third, third))), "true")
}

func TestStepSizeCountsEverythingThatTheRecordHolds(t *testing.T) {
	var tx Tx
	tx.Put(Key{"g", "nn"}, Entry{Value: make([]byte, 4), Work: Work{"kind/123", strings.Repeat("i", 16)}},
		strings.Repeat("f", 32))
	tx.Send(Output{strings.Repeat("s", 64), make([]byte, 128), []byte("{}")})
	same(t, tx.size(), fmt.Sprint(1+2+4+8+16+32+64+128+2+3*itemOverhead))
}

func TestDeliveredIDsPastTheLimitWaitForTheNextBatch(t *testing.T) {
	batch := NewState(nil).Begin(scripted{})
	same(t, batch.MarkDelivered(make([]uint64, maxDelivered-1)), "[]")
	same(t, batch.MarkDelivered([]uint64{1, 2}), "[2]")
	same(t, batch.MarkDelivered([]uint64{3}), "[3]")
}

func TestADeadlineSetInTheSameBatchExpiresAtItsInstantAndNotBefore(t *testing.T) {
	for at, want := range map[time.Time]string{second(5).Add(-1): "[]", second(5): "[a]"} {
		batch := NewState(nil).Begin(scripted{})
		must(batch.Read(message(1, 0, command{Name: "later", Due: 6}, command{Name: "a", Due: 5}, command{Name: "never"})))
		must(batch.Read(Message{Sequence: 2, Time: at, Control: Tick}))
		_, announcements := batch.Seal()
		same(t, announced(Effects{Announcements: announcements}, "expire"), want)
	}
}

type postponing struct{ scripted }

func (postponing) Expire(tx *Tx, key Key) {
	entry, _ := tx.Get(key)
	entry.Due = entry.Due.Add(1)
	tx.Put(key, entry)
}

func TestExpireMayMoveItsDeadlineByOneNanosecond(t *testing.T) {
	m := NewMemory(postponing{})
	give(m, 0, command{Name: "a", Due: 1})
	must(m.Control(second(1), Tick))
	due, _ := m.State.NextDue()
	same(t, due, second(1).Add(1).String())
}

type observing struct{ scripted }

func (observing) Step(tx *Tx, in Input) {
	tx.AnnounceTraced(in.Subject, fmt.Append(nil, tx.Now().Sub(start), " ", tx.Held()), in.Trace)
}

func TestAStepSeesLogTimeTheHoldAndItsTrace(t *testing.T) {
	batch := NewState(nil).Begin(observing{})
	must(batch.Read(Message{Sequence: 1, Time: second(5), Subject: "a", Elements: [][]byte{nil}, Trace: "t"}))
	must(batch.Read(Message{Sequence: 2, Time: second(6), Control: Hold}))
	must(batch.Read(Message{Sequence: 3, Time: second(2), Subject: "b", Elements: [][]byte{nil}}))
	_, announcements := batch.Seal()
	same(t, fmt.Sprintf("%s", announcements), "[{a 5s false t} {b 6s true }]")
}
