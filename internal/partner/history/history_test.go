package history

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(dir string) *History {
	h := New(dir, slog.New(slog.DiscardHandler))
	h.now = func() time.Time { return time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC) }
	return h
}

func snapshot(id, state string) conversation.Snapshot {
	return conversation.Snapshot{Ref: conversation.Ref{ID: id, PIP: "3A4", Initiator: "buyer", Responder: "seller"},
		State: []byte(state)}
}

// kept returns what a restore would get, by id.
func (h *History) kept() (map[string]conversation.Snapshot, error) {
	days, all := must(h.days()), map[string]conversation.Snapshot{}
	found, _, err := h.latest(days, nil)
	must(0, err)
	return all, h.read(days, ignore, func(at place, r record) error {
		if found[r.Ref].place != at {
			return nil
		}
		s, err := h.snapshot(at.day, r)
		s.EndTaken = found[r.Ref].delivered
		all[r.ID] = s
		return err
	})
}

func TestDocumentsOfAnySizeComeBackAndADamagedOneIsNoticed(t *testing.T) {
	h, want := open(t.TempDir()), map[string]conversation.Snapshot{}
	var writers sync.WaitGroup
	for _, size := range []int{0, 1, inlineBytes, inlineBytes + 1} {
		s := snapshot(fmt.Sprint(size), "state")
		s.Sent, s.Result, s.RetryOf = bytes.Repeat([]byte{0xff}, size), []byte(`{ "id": "<1>" }`), "PO-0"
		want[s.ID] = s
		writers.Go(func() { must(0, h.Keep(t.Context(), s)) })
	}
	writers.Wait()
	if diff := cmp.Diff(want, must(h.kept())); diff != "" {
		t.Errorf("%.2000s", diff)
	}
	large := protocol.Sum(want[fmt.Sprint(inlineBytes+1)].Sent)
	must(0, os.WriteFile(filepath.Join(h.dir, "2026-03-02", string(large)), []byte("other"), 0o666))
	if _, err := h.kept(); !errors.Is(err, conversation.ErrSnapshot) {
		t.Errorf("a damaged document gives %v", err)
	}
}

func TestTheLastSnapshotCountsAcrossDaysButNoneUndoesAnEnd(t *testing.T) {
	h := open(t.TempDir())
	ended := snapshot("ended", "end")
	ended.Ended = true
	must(0, errors.Join(h.Keep(t.Context(), snapshot("open", "start")), h.Keep(t.Context(), ended)))
	h.now = func() time.Time { return time.Date(2026, 3, 3, 0, 0, 0, 0, time.UTC) }
	must(0, errors.Join(h.Keep(t.Context(), snapshot("open", "answer")), h.Keep(t.Context(), snapshot("ended", "late answer"))))
	must(0, h.NoteDelivered([]conversation.Ref{ended.Ref}))
	ended.EndTaken = true
	if diff := cmp.Diff(map[string]conversation.Snapshot{"open": snapshot("open", "answer"), "ended": ended},
		must(h.kept())); diff != "" {
		t.Error(diff)
	}
}

func TestALineThatACrashCutShortCostsNoOther(t *testing.T) {
	h := open(t.TempDir())
	must(0, errors.Join(h.Keep(t.Context(), snapshot("before", "state")), h.Keep(t.Context(), snapshot("cut", "state"))))
	file := filepath.Join(h.dir, "2026-03-02", logName)
	must(0, os.Truncate(file, must(os.Stat(file)).Size()-5))
	h = open(h.dir)
	must(0, h.Keep(t.Context(), snapshot("after", "state")))
	if _, damaged, err := h.latest(must(h.days()), nil); err != nil || len(damaged) > 0 {
		t.Errorf("it counts as damage: %v, %v", damaged, err)
	}
	want := map[string]conversation.Snapshot{"before": snapshot("before", "state"), "after": snapshot("after", "state")}
	if diff := cmp.Diff(want, must(h.kept())); diff != "" {
		t.Error(diff)
	}
}

func TestNoFlippedBitChangesARecordOrLosesItUnnoticed(t *testing.T) {
	want := record{Ref: snapshot("I-1", "").Ref}
	line := must(encodeLine(want))
	for bit := range len(line) * 8 {
		flipped := bytes.Clone(line)
		flipped[bit/8] ^= 1 << (bit % 8)
		noticed := false
		for part := range bytes.Lines(flipped) {
			r, d := decodeLine(part)
			if r != nil && !cmp.Equal(*r, want) {
				t.Fatalf("%q gives %v", flipped, r)
			}
			noticed = noticed || r != nil || d != nil && (d.keys == nil || slices.Contains(d.keys, keyOf(want.Ref)))
		}
		if !noticed {
			t.Errorf("%q is lost unnoticed", flipped)
		}
	}
}
