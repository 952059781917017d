package machine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func fullRecord() *Record {
	return &Record{
		Head: Head{Sequence: 300, Cursor: Position{7, 4999}, Time: start.Add(1), Held: true},
		Changes: []Change{
			{Key{"PO/ü", "k"}, Entry{Value: []byte{0, 255}, Due: second(5), Work: Work{"validate", "1"}}},
			{Key{Group: "\x00"}, Entry{Closed: true}},
		},
		feeds:     []feedItem{{"buyer", 1}},
		outputs:   []Output{{"a.b", []byte("{}"), []byte("r")}, {Subject: "c"}},
		delivered: []uint64{1, 1 << 63},
	}
}

func TestRecordSurvivesItsStoredForm(t *testing.T) {
	for _, want := range []*Record{{}, fullRecord()} {
		if diff := cmp.Diff(want, must(DecodeRecord(want.Encode())), cmp.AllowUnexported(Record{}, feedItem{}), cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestEveryFlippedBitAndEveryCutIsDamage(t *testing.T) {
	data := fullRecord().Encode()
	damaged := func(what string, frame []byte) {
		if _, err := DecodeRecord(frame); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v, want ErrDamaged", what, err)
		}
	}
	for bit := range 8 * len(data) {
		flipped := slices.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		damaged(fmt.Sprint("bit ", bit), flipped)
	}
	body := data[:len(data)-4]
	for n := range body {
		damaged(fmt.Sprint("cut at ", n), data[:n])
		damaged(fmt.Sprint("cut and sealed at ", n), encoder(slices.Clone(body[:n])).seal())
	}
	damaged("a byte too many", encoder(append(slices.Clone(body), 0)).seal())
	stray := fullRecord()
	stray.feeds[0].change = len(stray.Changes)
	damaged("a feed item without its change", stray.Encode())
}

func TestNewerFormatIsRefusedAsSuch(t *testing.T) {
	frame := encoder{formatVersion + 1, 42}.seal()
	if _, err := DecodeRecord(frame); !errors.Is(err, ErrNewer) {
		t.Errorf("record: got %v", err)
	}
	if err := NewState(nil).Load(frame); !errors.Is(err, ErrNewer) {
		t.Errorf("checkpoint: got %v", err)
	}
}

func TestCheckpointRestoresTheStateOfItsMoment(t *testing.T) {
	m := NewMemory(scripted{})
	for i := range 4200 { // more marks than one item holds
		give(m, 0, command{Name: fmt.Sprint(i), Pad: 300, Due: 100 + i%7, Closed: i%3 == 0, Work: "w", Feed: "f"})
	}
	give(m, 1, command{Name: "huge", Pad: MaxStepBytes - 200, Value: "{}", Send: "out"})
	view := func(s *State) string {
		due, _ := s.NextDue()
		closed, _, err := s.Get(Key{Name: "3"})
		var open []any
		for c := range s.Snapshot(Key{}) {
			open = append(open, c.Key, len(c.Entry.Value), c.Entry.Due.Unix(), c.Entry.Work)
		}
		return fmt.Sprint(s.Head(), s.lastOutput, s.closed.Len(), due, closed, err, s.Undelivered(0, 9), feedOf(t, s, "f", 0), open)
	}
	want, parts := view(m.State), m.State.Checkpoint()
	moment := len(m.journal)
	give(m, 102, command{Name: "later", Feed: "f", Send: "out"})

	restored, count := NewState(m.State.readRecord), 0
	for part := range parts {
		count++
		if len(part) > 1<<20-1024 {
			t.Errorf("part %d has %d bytes", count, len(part))
		}
		same(t, restored.Load(part), "<nil>")
	}
	if count < 3 {
		t.Errorf("%d parts, want several", count)
	}
	same(t, view(restored), want)
	for _, r := range m.journal[moment:] {
		same(t, restored.Apply(r), "<nil>")
	}
	same(t, view(restored), view(m.State))
}

func TestDamagedCheckpointIsRefused(t *testing.T) {
	part := slices.Collect(NewState(nil).Checkpoint())[0]
	part[1] ^= 1
	for _, frame := range [][]byte{part, encoder{formatVersion, 99}.seal(), encoder{formatVersion, itemOpen, 200}.seal()} {
		if err := NewState(nil).Load(frame); !errors.Is(err, ErrDamaged) {
			t.Errorf("%x: got %v, want ErrDamaged", frame, err)
		}
	}
}

// The bytes are written out by hand from the format. Journals hold them, so they must never change.
func TestARecordKeepsItsStoredForm(t *testing.T) {
	r := Record{
		Head: Head{300, Position{7, 2}, time.Unix(0, 9), true},
		Changes: []Change{
			{Key{"g", "n"}, Entry{Value: []byte("v"), Due: time.Unix(0, 5), Work: Work{"k", "i"}}},
			{Key{Name: "d"}, Entry{Closed: true, Deleted: true}},
		},
		feeds: []feedItem{{"f", 1}}, outputs: []Output{{"s", []byte("o"), []byte("r")}}, delivered: []uint64{4},
	}
	body := []byte("\x01" + "\xac\x02\x07\x02\x09\x01" +
		"\x02" + "\x01g\x01n\x01v\x00\x05\x01k\x01i" + "\x00\x01d\x00\x01\x01" +
		"\x01\x01f\x01" + "\x01\x01s\x01o\x01r" + "\x01\x04")
	same(t, string(r.Encode()),
		string(binary.BigEndian.AppendUint32(body, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))))
}

// Checkpoints hold these hashes. The halves are the low 32 bits of the published XXH64 of "" and of "a".
func TestTheHashOfAKeyNeverChanges(t *testing.T) {
	same(t, fmt.Sprintf("%x", hashKey(Key{Name: "a"})), "51d8e999"+"a98c6e5b")
}

func TestACheckpointPartEndsAtItsLimit(t *testing.T) {
	parts := func(pad int) [][]byte {
		m := NewMemory(scripted{})
		give(m, 0, command{Name: "a", Pad: pad})
		return slices.Collect(m.State.Checkpoint())
	}
	const half = partBytes / 2
	free := half + partBytes - len(unsealed(parts(half)[0]))
	same(t, []int{len(parts(free)), len(parts(free + 1))}, "[1 2]")
}

func TestACheckpointStopsWhenItsReaderDoes(t *testing.T) {
	m := NewMemory(scripted{})
	give(m, 0, command{Name: "a", Pad: partBytes}, command{Name: "b", Pad: partBytes})
	calls := 0
	m.State.Checkpoint()(func([]byte) bool {
		calls++
		return false
	})
	same(t, calls, "1")
}

func TestTheShortestFrameIsAVersionAndAChecksum(t *testing.T) {
	same(t, NewState(nil).Load(encoder{formatVersion}.seal()), "<nil>")
	if err := NewState(nil).Load(encoder{}.seal()); !errors.Is(err, ErrDamaged) {
		t.Errorf("a checksum alone: got %v, want ErrDamaged", err)
	}
}
