package pattern_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/pattern"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A step runs as a machine's only step.
type step func(*machine.Tx)

func (s *step) Step(tx *machine.Tx, _ machine.Input) { (*s)(tx) }
func (*step) Expire(*machine.Tx, machine.Key)        {}

// A world is a state in memory.
type world struct {
	*machine.Memory
	next step
	now  time.Time
}

func newWorld() *world {
	w := &world{now: time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)}
	w.Memory = machine.NewMemory(&w.next)
	return w
}

// run commits one step, and returns the error of the step or of the commit.
func (w *world) run(fn func(*machine.Tx) error) (refused error) {
	w.next = func(tx *machine.Tx) { refused = fn(tx) }
	_, err := w.Append(w.now, "in", []byte("{}"))
	return errors.Join(err, refused)
}

// code is what the sender of refused input is told, or "" for no error.
func code(err error) agreement.Code {
	if r, ok := errors.AsType[*agreement.Refusal](err); ok {
		return r.Code
	} else if err != nil {
		return agreement.CodeInvalid
	}
	return ""
}

func (w *world) send(author agreement.Party, data string) agreement.Code {
	return code(w.run(func(tx *machine.Tx) error { return pattern.Step(tx, author, []byte(data)) }))
}

func (w *world) store(author agreement.Party, name, source string) agreement.Code {
	return w.send(author, fmt.Sprintf(`{"name": %q, "source": %q}`, name, source))
}

func TestPatternsAreStoredReplacedAndRemoved(t *testing.T) {
	w := newWorld()
	w.store("buyer", "B", "old")
	w.store("buyer", "a", "first")
	w.store("buyer", "c", "gone")
	w.store("bank", "z", "other")
	w.now = w.now.Add(time.Hour)
	w.store("buyer", "b", "new")
	w.store("buyer", "c", "")
	got := must(pattern.Get(w.State, "buyer", "b"))
	if got.Author != "buyer" || got.Name != "b" || got.Source != "new" || !got.At.Equal(w.now) {
		t.Errorf("got %+v", got)
	}
	for _, name := range []string{"c", "z"} {
		if got := must(pattern.Get(w.State, "buyer", name)); got.Source != "" {
			t.Errorf("%s has the source %q", name, got.Source)
		}
	}
	for after, want := range map[string][]string{"": {"a", "b"}, "a": {"b"}, "b": nil} {
		if got := pattern.Names(w.State, "buyer", after); !slices.Equal(got, want) {
			t.Errorf("after %q: got %q, want %q", after, got, want)
		}
	}
	if got := pattern.Authors(w.State); len(got) != 2 || got[0].Name != "bank" || got[1].Name != "buyer" {
		t.Errorf("the authors are %v", got)
	}
}

func TestTheRevisionChangesWithEachChangeAndNotWithARepeat(t *testing.T) {
	w := newWorld()
	var seen [][]byte
	for _, c := range []struct {
		source  string
		changes bool
	}{{"one", true}, {"one", false}, {"two", true}, {"one", true}, {"", true}, {"", false}} {
		w.store("buyer", "a", c.source)
		revision := pattern.Authors(w.State)[0].Revision
		if slices.ContainsFunc(seen, func(old []byte) bool { return bytes.Equal(old, revision) }) == c.changes {
			t.Errorf("%+v gives the revision %x after %x", c, revision, seen)
		}
		seen = append(seen, revision)
	}
	restored := newWorld()
	restored.now = w.now.Add(time.Hour)
	restored.store("buyer", "a", "other")
	if bytes.Equal(pattern.Authors(restored.State)[0].Revision, seen[0]) {
		t.Error("a restored hub repeats a revision for other patterns")
	}
}

func TestAPatternIsCheckedBeforeItIsStored(t *testing.T) {
	longest := strings.Repeat("x", 64<<10)
	for data, want := range map[string]agreement.Code{
		`{"name": "a", "source": "s", "version": 1}`:           "",
		`{"name": "a", "source": "s", "version": 2, "new": 1}`: agreement.CodeVersion,
		`{"name": "a", "source": "s", "new": 1}`:               agreement.CodeInvalid,
		`{"name": "a"}`:                                        agreement.CodeInvalid,
		`{"name": "a b", "source": "s"}`:                       agreement.CodeInvalid,
		`{"name": "a", "source": "` + longest + `"}`:           "",
		`{"name": "a", "source": "x` + longest + `"}`:          agreement.CodeLimit,
	} {
		w := newWorld()
		if got := w.send("buyer", data); got != want || (w.State.OpenCount() > 0) != (want == "") {
			t.Errorf("%.60s: got %q and %d entries, want %q", data, got, w.State.OpenCount(), want)
		}
	}
}

func TestEachAuthorMayHaveAThousandPatterns(t *testing.T) {
	w := newWorld()
	for i := range 1000 {
		if refused := w.store("buyer", fmt.Sprint("n", i), "s"); refused != "" {
			t.Fatalf("pattern %d is refused: %s", i, refused)
		}
	}
	for i, c := range []struct {
		author       agreement.Party
		name, source string
		want         agreement.Code
	}{
		{"buyer", "more", "s", agreement.CodeLimit},
		{"seller", "more", "s", ""},
		{"buyer", "n0", "replaced", ""},
		{"buyer", "absent", "", ""},
		{"buyer", "more", "s", agreement.CodeLimit},
		{"buyer", "n0", "", ""},
		{"buyer", "more", "s", ""},
		{"buyer", "n0", "s", agreement.CodeLimit},
	} {
		if got := w.store(c.author, c.name, c.source); got != c.want {
			t.Errorf("step %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestWithCredentialsOnlyPartiesStorePatterns(t *testing.T) {
	w := newWorld()
	for _, r := range []trust.Record{
		{Secret: &trust.Secret{Seed: keys.New().Seed()}},
		{Member: &trust.Member{Name: "buyer", Kind: keys.Party}},
		{Member: &trust.Member{Name: "shipper", Kind: keys.Listener}},
	} {
		must(0, w.run(func(tx *machine.Tx) error { return trust.Step(tx, must(json.Marshal(&r))) }))
	}
	for author, want := range map[agreement.Party]agreement.Code{
		"buyer": "", "shipper": agreement.CodeForbidden, "stranger": agreement.CodeForbidden,
	} {
		if got := w.store(author, "a", "s"); got != want {
			t.Errorf("%s: got %q, want %q", author, got, want)
		}
	}
}
