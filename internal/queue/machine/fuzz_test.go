package machine

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"testing"
)

// FuzzSplit holds Split to encoding/json.
func FuzzSplit(f *testing.F) {
	for _, seed := range []string{``, `{}`, `[]`, ` [ {"a": [1, 2]} , "],", null ] `, "\ufeff[1,\"\xff\"]", `[{"a":1,"a":2},]`, `[1] 2`, `["\ud800"]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text := bytes.TrimPrefix(data, []byte("\ufeff"))
		var want []json.RawMessage
		if json.Unmarshal(text, &want) != nil || len(want) == 0 {
			want = []json.RawMessage{text}
		}
		got := Split(data)
		if !slices.EqualFunc(got, want, func(a []byte, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
			t.Fatalf("got %q, want %q", got, want)
		}
		if len(got) > 1 && !slices.EqualFunc(Split(Pack(got)), got, bytes.Equal) {
			t.Fatalf("%q does not survive Pack", got)
		}
	})
}

// The fuzzers below get a frame without its checksum, or they would never get past that.
func unsealed(frame []byte) []byte { return frame[:len(frame)-4] }

func refusedAsDamage(t *testing.T, err error) bool {
	t.Helper()
	if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewer) {
		t.Fatalf("got %v, want ErrDamaged or ErrNewer", err)
	}
	return err != nil
}

// FuzzDecodeRecord holds that a record which is accepted survives its stored form, and can be applied and read.
func FuzzDecodeRecord(f *testing.F) {
	f.Add(unsealed(fullRecord().Encode()))
	f.Add(unsealed(new(Record).Encode()))
	f.Add(unsealed((&Record{Head: Head{Cursor: Position{1, -1}}}).Encode()))
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := DecodeRecord(encoder(slices.Clone(body)).seal())
		if refusedAsDamage(t, err) {
			return
		}
		if again, err := DecodeRecord(r.Encode()); err != nil || !reflect.DeepEqual(r, again) {
			t.Fatalf("%+v became %+v, %v", r, again, err)
		}
		r.Sequence = 1
		s := NewState(func(uint64) (*Record, error) { return r, nil })
		same(t, s.Apply(r), "<nil>")
		readAll(t, s)
	})
}

// FuzzLoad holds the same of a checkpoint.
func FuzzLoad(f *testing.F) {
	m := NewMemory(scripted{})
	give(m, 0, command{Name: "open", Due: 9, Work: "w", Feed: "f"})
	give(m, 1, command{Name: "closed", Closed: true, Feed: "f g", Value: "{}", Send: "out"})
	f.Add(unsealed(slices.Collect(m.State.Checkpoint())[0]))
	f.Add([]byte{formatVersion, itemFeed, 1, 'f', 1}) // a length, and no marks
	f.Fuzz(func(t *testing.T, body []byte) {
		s, again := NewState(m.State.readRecord), NewState(m.State.readRecord)
		if refusedAsDamage(t, s.Load(encoder(slices.Clone(body)).seal())) {
			return
		}
		parts := slices.Collect(s.Checkpoint())
		for _, part := range parts {
			same(t, again.Load(part), "<nil>")
		}
		if !slices.EqualFunc(parts, slices.Collect(again.Checkpoint()), bytes.Equal) {
			t.Fatal("the state does not survive a checkpoint")
		}
		readAll(t, s)
	})
}

// readAll reads every feed, and takes the next input.
func readAll(t *testing.T, s *State) {
	t.Helper()
	for name := range s.feeds {
		refusedAsDamage(t, s.Feed(name, 0, func(uint64, Change) bool { return true }))
	}
	_, err := s.Begin(scripted{}).Read(message(s.Head().Cursor.Sequence, 60, command{Name: "next"}))
	refusedAsDamage(t, err)
}
