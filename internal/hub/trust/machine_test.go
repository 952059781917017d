package trust_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
)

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

func (w *world) send(data string) error {
	return w.run(func(tx *machine.Tx) error { return trust.Step(tx, []byte(data)) })
}

func (w *world) record(r trust.Record) error { return w.send(string(must(json.Marshal(&r)))) }

func (w *world) member(name agreement.Party) (m *trust.Member) {
	must(0, w.run(func(tx *machine.Tx) error {
		m = trust.Members(tx)(name)
		return nil
	}))
	return m
}

func (w *world) signingKey() (key *trust.HubKey, err error) {
	err = w.run(func(tx *machine.Tx) error {
		key = trust.SigningKey(tx)
		return nil
	})
	return key, err
}

func (w *world) addKey(key keys.Public) error {
	return w.record(trust.Record{Signer: &trust.Signer{Party: "buyer", Key: key}})
}

func TestTheFirstValidSecretStands(t *testing.T) {
	w, first := newWorld(), keys.New()
	must(0, w.record(trust.Record{Member: &trust.Member{Name: "buyer"}}))
	if err := w.record(trust.Record{Secret: &trust.Secret{Seed: "no key"}}); err == nil {
		t.Error("a secret without a key is accepted")
	}
	if must(w.signingKey()) != nil || must(trust.Read(w.State)) != nil {
		t.Error("the hub has credentials before it has a secret")
	}
	must(0, w.record(trust.Record{Secret: &trust.Secret{Seed: first.Seed()}}))
	must(0, w.record(trust.Record{Secret: &trust.Secret{Seed: keys.New().Seed()}}))
	if got := must(w.signingKey()); got.Public() != first.Signing().Public() {
		t.Errorf("the hub signs with %s", got.Public())
	}
	must(0, w.record(trust.Record{Member: &trust.Member{Name: "seller"}}))
	must(0, w.run(func(tx *machine.Tx) error { // neighbours on both sides, which Read must leave alone
		entries.Put(tx, machine.Key{Group: entries.Bookmarks + "buyer"}, new(1))
		entries.Add(tx, "buyer", 1)
		return nil
	}))
	r := must(trust.Read(w.State))
	if r.Secrets[0].Seed != first.Seed() || len(r.Members) != 2 || r.Find("buyer") == nil || r.Find("seller") == nil {
		t.Errorf("got the members %v", r.Members)
	}
}

func TestOnlyARealChangeIsListed(t *testing.T) {
	w := newWorld()
	for i, c := range []struct {
		sent, stored int64
		listed       uint64
	}{{2, 2, 1}, {2, 2, 1}, {1, 2, 1}, {3, 3, 2}} {
		must(0, w.record(trust.Record{Member: &trust.Member{Name: "buyer", Revision: c.sent}}))
		stored, listed := w.member("buyer").Revision, w.State.FeedLength(trust.Feed)
		if stored != c.stored || listed != c.listed {
			t.Errorf("step %d: revision %d after %d changes", i, stored, listed)
		}
	}
	if m := w.member("seller"); m != nil {
		t.Errorf("an unknown name gives %+v", m)
	}
}

func TestARecordIsCheckedBeforeItIsApplied(t *testing.T) {
	const valid = `{"version": 1, "member": {"name": "buyer"}}`
	padded := func(size int) string { return valid + strings.Repeat(" ", size-len(valid)) }
	for data, accepted := range map[string]bool{
		valid: true, padded(machine.MaxStepBytes / 4): true, padded(machine.MaxStepBytes/4 + 1): false,
		`{"member": {"name": "Buyer"}}`: false, `{"member": {"name": ""}}`: false, `{"secret": "SUSECRET"}`: false,
	} {
		w := newWorld()
		err := w.send(data)
		if (err == nil) != accepted || (w.State.OpenCount() == 1) != accepted || strings.Contains(fmt.Sprint(err), "SUSECRET") {
			t.Errorf("%.50s (%d bytes): got %v, and %d entries", data, len(data), err, w.State.OpenCount())
		}
	}
	if err := newWorld().send(`{"version": 3}`); !errors.Is(err, machine.ErrNewer) {
		t.Errorf("a newer record gives %v", err)
	}
}

func TestAPartysNewSigningKeyReplacesItsOwnAfterAWeek(t *testing.T) {
	w, issued := newWorld(), trust.Key{Connect: "connect", Signing: "issued"}
	must(0, w.record(trust.Record{Member: &trust.Member{Name: "buyer", Revision: 7, Keys: []trust.Key{issued}}}))
	start := w.now
	for _, key := range []keys.Public{"issued", "first", "first", "second", "third"} {
		must(0, w.addKey(key))
		w.now = w.now.Add(time.Hour)
	}
	want := []trust.Key{
		issued, {Signing: "first", Until: start.Add(171 * time.Hour)}, {Signing: "second", Until: start.Add(172 * time.Hour)},
		{Signing: "third"},
	}
	if m := w.member("buyer"); !slices.Equal(m.Keys, want) || m.Revision != 10 {
		t.Errorf("got revision %d with %v", m.Revision, m.Keys)
	}
}

func TestOnlyAMemberInGoodStandingAddsSigningKeysUpToTheLimit(t *testing.T) {
	w := newWorld()
	if w.addKey("k") == nil {
		t.Error("a stranger has added a key")
	}
	must(0, w.record(trust.Record{Member: &trust.Member{Name: "buyer"}}))
	for i := range 64 {
		must(0, w.addKey(keys.Public(fmt.Sprint(i))))
	}
	if w.addKey("more") == nil || len(w.member("buyer").Keys) != 64 {
		t.Error("key 65 is accepted")
	}
	w = newWorld()
	must(0, w.record(trust.Record{Member: &trust.Member{Name: "buyer", Revoked: true}}))
	if w.addKey("k") == nil {
		t.Error("a revoked member has added a key")
	}
}

func TestADamagedEntryStopsTheMachineEveryTime(t *testing.T) {
	for _, c := range []struct{ group, name, value string }{
		{entries.Secret, "", "{"}, {entries.Secret, "", `{"seed": "no key"}`}, {entries.Members, "buyer", "{"},
	} {
		w := newWorld()
		must(0, w.record(trust.Record{Secret: &trust.Secret{Seed: keys.New().Seed()}}))
		must(0, w.record(trust.Record{Member: &trust.Member{Name: "seller"}}))
		must(0, w.run(func(tx *machine.Tx) error {
			tx.Put(machine.Key{Group: c.group, Name: c.name}, machine.Entry{Value: []byte(c.value)})
			return nil
		}))
		for range 2 { // an error must not be cached as a value
			err := w.run(func(tx *machine.Tx) error {
				trust.SigningKey(tx)
				trust.Members(tx)("buyer")
				return nil
			})
			if err == nil {
				t.Errorf("%q: the step is committed", c)
			}
		}
		if _, err := trust.Read(w.State); c.value == "{" && !errors.Is(err, machine.ErrDamaged) {
			t.Errorf("%q: Read gives %v", c, err)
		}
	}
}
