package diskcache

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/queue/machine"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Zero bytes and prefixes test the order of the rows' keys.
var (
	groups = []string{"", "g", "g\x00", "object", "object\x00\x01", "objects"}
	feeds  = []string{"a", "a\x00", "b", "marker"}
)

const names = 150

type command struct {
	Key            machine.Key
	Value          string
	Due            time.Time
	Work           string
	Closed, Delete bool
	Feeds          []string
}

// scripted writes what each command says. Each value names the one before it, so that a wrong read spreads.
type scripted struct{}

func (scripted) Step(tx *machine.Tx, in machine.Input) {
	var c command
	must(0, json.Unmarshal(in.Data, &c))
	old, found := tx.Get(c.Key)
	_, open := tx.GetOpen(c.Key)
	if c.Delete {
		tx.Delete(c.Key)
		return
	}
	value := fmt.Appendf(nil, "%v %v %v %d %s", in.Position, found, open, len(old.Value), c.Value)
	tx.Put(c.Key, machine.Entry{Value: value, Due: c.Due, Work: machine.Work{Kind: c.Work}, Closed: c.Closed}, c.Feeds...)
}

func (scripted) Expire(tx *machine.Tx, key machine.Key) {
	entry, _ := tx.Get(key)
	tx.Put(key, machine.Entry{Value: entry.Value})
}

func archivable(key machine.Key) bool { return strings.HasPrefix(key.Group, "object") }

// A twin runs one machine on two states: one in memory, and one with a file.
type twin struct {
	*testing.T
	random         *rand.Rand
	file           *file
	memory, cached *machine.State
	journal        []*machine.Record
	now            time.Time
	rebuilds       int
}

func newTwin(t *testing.T, seed uint64) *twin {
	w := &twin{T: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0)}
	w.file = &file{path: filepath.Join(t.TempDir(), "cache", "queue.db")}
	w.memory, w.cached = machine.NewState(w.record), w.newState()
	t.Cleanup(func() { w.file.Close() })
	return w
}

func (w *twin) record(sequence uint64) (*machine.Record, error) { return w.journal[sequence-1], nil }

func (w *twin) newState() *machine.State {
	return machine.NewState(w.record).Archiving(archivable, func(sequence uint64) (*machine.State, error) {
		w.rebuilds++
		return w.replay(w.newState(), sequence), nil
	})
}

func (w *twin) replay(state *machine.State, last uint64) *machine.State {
	for _, r := range w.journal[state.Head().Sequence:last] {
		must(0, state.Apply(r))
	}
	return state
}

func (w *twin) command() command {
	r := w.random
	c := command{Key: machine.Key{Group: groups[r.IntN(len(groups))], Name: fmt.Sprint(r.IntN(names))}}
	c.Value, c.Closed, c.Delete = strings.Repeat(".", r.IntN(300)), r.IntN(3) == 0, r.IntN(6) == 0
	switch r.IntN(50) {
	case 0:
		c.Value = strings.Repeat(".", 2*blockBytes)
	case 1, 2, 3:
		c.Due = w.now.Add(time.Duration(1+r.IntN(20)) * time.Second)
	case 4, 5:
		c.Work = "work"
	case 6:
		c.Feeds = []string{"marker"}
	}
	for range r.IntN(3) {
		c.Feeds = append(c.Feeds, feeds[r.IntN(3)])
	}
	return c
}

// commit has both states read some messages, which must give the same records.
func (w *twin) commit(messages int) {
	w.Helper()
	for range messages {
		w.now = w.now.Add(time.Second)
		msg := machine.Message{Sequence: w.memory.Head().Cursor.Sequence, Time: w.now}
		for range 1 + w.random.IntN(8) {
			msg.Elements = append(msg.Elements, must(json.Marshal(w.command())))
		}
		step := func(s *machine.State) []byte {
			batch := s.Begin(scripted{})
			if done, err := batch.Read(msg); !done {
				w.Fatal(err)
			}
			record, _ := batch.Seal()
			return record.Encode()
		}
		want := step(w.memory)
		if !bytes.Equal(step(w.cached), want) {
			w.Fatalf("record %d differs with a cache", len(w.journal)+1)
		}
		record := must(machine.DecodeRecord(want))
		w.journal = append(w.journal, record)
		must(0, w.memory.Apply(record))
		must(0, w.cached.Apply(record))
	}
}

// save commits some more messages while the file is written.
func (w *twin) save(meanwhile int) error {
	view := w.cached.View()
	w.commit(meanwhile)
	a, err := w.file.Save(w.Context(), view.Archive(), view.Recent, view.Resident, []byte("stamp"))
	if err == nil {
		w.cached.Archived(view, a)
	}
	return err
}

// fill makes a file with several runs.
func (w *twin) fill() {
	for _, messages := range []int{200, 60, 15} {
		w.commit(messages)
		must(0, w.save(0))
	}
}

// restart recovers as a runner does, and returns the record at which the file was saved.
func (w *twin) restart() (saved uint64, _ error) {
	w.file.Close()
	w.cached = w.newState()
	a, _, err := w.file.Load(w.cached.Load)
	if err != nil {
		w.file.Drop()
		w.cached = w.newState()
	} else if a != nil {
		w.cached.Attach(a)
	}
	saved = w.cached.Head().Sequence
	w.replay(w.cached, uint64(len(w.journal)))
	return saved, err
}

// describe reads a state in every way.
func describe(s *machine.State) (lines []string) {
	note := func(c machine.Change, what string) {
		e := c.Entry
		line := fmt.Sprintf("%s %q %.40s %d %d %v %v", what, c.Key, e.Value, len(e.Value), e.Due.Unix(), e.Work, e.Closed)
		lines = append(lines, line)
	}
	for _, group := range groups {
		for name := range names {
			key := machine.Key{Group: group, Name: fmt.Sprint(name)}
			entry, found, err := s.Get(key)
			note(machine.Change{Key: key, Entry: entry}, fmt.Sprint("get ", found, err))
		}
		for _, c := range must(s.Group(group)) {
			note(c, "group")
		}
	}
	for _, feed := range feeds {
		for _, after := range []uint64{0, s.FeedLength(feed) / 2} {
			must(0, s.Feed(feed, after, func(position uint64, c machine.Change) bool {
				note(c, fmt.Sprint("feed ", position))
				return true
			}))
		}
		must(0, s.FeedLengths(feed, "marker", func(c machine.Change, length uint64) { note(c, fmt.Sprint("length ", length)) }))
	}
	for _, from := range []machine.Key{{}, {Group: "object", Name: "5"}} {
		for c, err := range s.Entries(from) {
			note(c, fmt.Sprint("entry ", err))
		}
	}
	return lines
}

func (w *twin) same(got, want []string) {
	w.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			w.Fatalf("got %s, want %s", got[i], want[i])
		}
	}
	if len(got) != len(want) {
		w.Fatalf("got %d lines, want %d", len(got), len(want))
	}
}

func (w *twin) compare() {
	w.Helper()
	w.same(describe(w.cached), describe(w.memory))
	if !slices.EqualFunc(slices.Collect(w.cached.Checkpoint()), slices.Collect(w.memory.Checkpoint()), bytes.Equal) {
		w.Fatal("the checkpoints differ")
	}
}
