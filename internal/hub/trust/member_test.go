package trust_test

import (
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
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

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func TestAKeyIsValidUntilJustBeforeItsEnd(t *testing.T) {
	m := trust.Member{Keys: []trust.Key{{Signing: "ending", Until: noon}, {Signing: "lasting"}}}
	if got := m.ValidKeys(noon.Add(-1)); !slices.Equal(got, m.Keys) {
		t.Errorf("just before the end: %v", got)
	}
	if got := m.ValidKeys(noon); len(got) != 1 || got[0].Signing != "lasting" || m.Keys[0].Signing != "ending" {
		t.Errorf("at the end: %v of %v", got, m.Keys)
	}
	m.Revoked = true
	if got := m.ValidKeys(noon.Add(-1)); len(got) != 0 {
		t.Errorf("a revoked member has %v", got)
	}
}

func TestRetireNeverExtendsAKey(t *testing.T) {
	m := trust.Member{Keys: []trust.Key{{}, {Until: noon.Add(1)}, {Until: noon.Add(-1)}}}
	m.Retire(noon.In(time.FixedZone("", 3600)))
	if want := []trust.Key{{Until: noon}, {Until: noon}, {Until: noon.Add(-1)}}; !slices.Equal(m.Keys, want) {
		t.Errorf("got %v", m.Keys)
	}
}

func TestWhoMayNameWhom(t *testing.T) {
	r := new(trust.Registry)
	for _, m := range []*trust.Member{
		{Name: "free", Kind: keys.Party},
		{Name: "other", Kind: keys.Party},
		{Name: "choosy", Kind: keys.Party, TradesWith: []agreement.Party{"free"}},
		{Name: "revoked", Kind: keys.Party, Revoked: true},
		{Name: "listener", Kind: keys.Listener},
		{Name: "private", Kind: keys.Listener, TradesWith: []agreement.Party{"free"}},
		{Name: "operator", Kind: keys.Operator},
	} {
		r.Merge(m)
	}
	const unknown, forbidden = agreement.CodeUnknownParty, agreement.CodeForbidden
	find := trust.Lookup(r.Find)
	for _, c := range []struct {
		from, to            agreement.Party
		asParty, asListener agreement.Code
		traded              bool
	}{
		{"free", "other", "", "", true},
		{"free", "choosy", "", "", true},
		{"choosy", "free", "", "", true},
		{"choosy", "choosy", "", "", false},
		{"choosy", "other", forbidden, forbidden, false},
		{"other", "choosy", forbidden, forbidden, false},
		{"choosy", "listener", unknown, "", false},
		{"free", "private", unknown, "", false},
		{"other", "private", unknown, forbidden, false},
		{"free", "revoked", unknown, unknown, true},
		{"free", "operator", unknown, unknown, false},
		{"free", "nobody", unknown, unknown, false},
	} {
		from, to := find(c.from), find(c.to)
		asParty, asListener := code(find.MayAddress(from, c.to, false)), code(find.MayAddress(from, c.to, true))
		if traded := to != nil && from.TradedWith(to); asParty != c.asParty || asListener != c.asListener || traded != c.traded {
			t.Errorf("%+v: got %q, %q, %v", c, asParty, asListener, traded)
		}
	}
	for name, want := range map[agreement.Party]agreement.Code{
		"free": "", "revoked": forbidden, "listener": forbidden, "operator": forbidden, "nobody": forbidden,
	} {
		if m, err := find.Party(name); code(err) != want || (m != nil) != (want == "") {
			t.Errorf("%s as a party: got %v, %v", name, m, err)
		}
	}
}

func TestMergeKeepsTheLaterVersionAndMakesNothingValidAgain(t *testing.T) {
	type member = trust.Member
	key := func(until time.Time) []trust.Key { return []trust.Key{{Signing: "k", Until: until}} }
	never, later := time.Time{}, noon.Add(1)
	for name, c := range map[string]struct{ old, edit, want member }{
		"an edit":      {member{Revision: 1}, member{Revision: 2, MustSign: true}, member{Revision: 2, MustSign: true}},
		"a revocation": {member{Revision: 1}, member{Revision: 2, Revoked: true}, member{Revision: 2, Revoked: true}},
		"an edit that missed a revocation": {
			member{Revision: 1, Added: 1, Revoked: true}, member{Revision: 5, Added: 1},
			member{Revision: 6, Added: 1, Revoked: true},
		},
		"added again": {
			member{Revision: 1, Added: 1, Revoked: true}, member{Revision: 2, Added: 2}, member{Revision: 2, Added: 2},
		},
		"an edit that missed a key": {
			member{Revision: 1, Keys: key(noon)}, member{Revision: 2}, member{Revision: 3, Keys: key(noon)},
		},
		"an edit that missed an expiry": {
			member{Revision: 1, Keys: key(noon)}, member{Revision: 2, Keys: key(never)}, member{Revision: 3, Keys: key(noon)},
		},
		"a later expiry": {
			member{Revision: 1, Keys: key(noon)}, member{Revision: 2, Keys: key(later)}, member{Revision: 3, Keys: key(noon)},
		},
		"an earlier expiry": {
			member{Revision: 1, Keys: key(later)}, member{Revision: 2, Keys: key(noon)}, member{Revision: 2, Keys: key(noon)},
		},
		"a first expiry": {
			member{Revision: 1, Keys: key(never)}, member{Revision: 2, Keys: key(noon)}, member{Revision: 2, Keys: key(noon)},
		},
	} {
		for _, order := range [][2]member{{c.old, c.edit}, {c.edit, c.old}} {
			before := slices.Concat(c.old.Keys, c.edit.Keys)
			r := new(trust.Registry)
			r.Merge(&order[0])
			r.Merge(&order[1])
			if len(r.Members) != 1 || !reflect.DeepEqual(*r.Members[0], c.want) {
				t.Errorf("%s: got %+v, want %+v", name, r.Members[0], c.want)
			}
			if !slices.Equal(before, slices.Concat(c.old.Keys, c.edit.Keys)) {
				t.Errorf("%s: a merge has changed one of its inputs", name)
			}
		}
	}
}

func TestOfTwoEqualRevisionsTheStoredOneStands(t *testing.T) {
	r := new(trust.Registry)
	r.Merge(&trust.Member{Name: "a", Revision: 1})
	r.Merge(&trust.Member{Name: "a", Revision: 1, MustSign: true})
	if r.Find("a").MustSign {
		t.Error("the second has replaced the first")
	}
}

func TestTouchGivesTheNewestRevisionWhateverTheClock(t *testing.T) {
	a, b, start := &trust.Member{Name: "a"}, &trust.Member{Name: "b"}, time.Now().UnixNano()
	r := &trust.Registry{Members: []*trust.Member{a, b}}
	r.Touch(a)
	if a.Revision < start || r.Revision() != a.Revision {
		t.Errorf("got %d in a registry at %d, want at least %d", a.Revision, r.Revision(), start)
	}
	a.Revision += int64(time.Hour)
	r.Touch(b)
	if b.Revision != a.Revision+1 {
		t.Errorf("got %d after %d", b.Revision, a.Revision)
	}
}

func TestIssueKeepsOnlyPublicKeysInTheRegistry(t *testing.T) {
	hub := keys.New()
	r := &trust.Registry{Keyring: trust.NewKeyring(trust.Secret{Seed: hub.Seed(), CA: []byte("ca")})}
	m := &trust.Member{Name: "buyer", Kind: keys.Party}
	first := must(keys.ParseFile(must(r.Issue(m, "nats://hub:4222", "eu"))))
	file := must(keys.ParseFile(must(r.Issue(m, "nats://hub:4222", "eu"))))
	want := trust.Key{Connect: file.Connect.Public(), Token: keys.HashToken(file.Connect.Token()), Signing: file.Signing.Public()}
	if len(m.Keys) != 2 || m.Keys[1] != want || m.Keys[0] == want {
		t.Errorf("the member has %v", m.Keys)
	}
	if file.Name != "buyer" || file.Kind != "party" || file.Server != "nats://hub:4222" || file.Namespace != "eu" ||
		file.Hub != hub.Signing().Public() || !slices.Equal(file.Earlier, []keys.Public{first.Signing.Public()}) {
		t.Errorf("the file has %+v", file)
	}
	if _, err := new(trust.Registry).Issue(m, "", ""); err == nil || len(m.Keys) != 2 {
		t.Errorf("a registry without a secret gives %v", err)
	}
}

func TestDefaultLimitsAreTheDocumentedOnes(t *testing.T) {
	if want := (trust.Limits{Open: 100000, Bytes: 17179869184, Connections: 256}); trust.DefaultLimits != want {
		t.Errorf("got %+v", trust.DefaultLimits)
	}
}
