package trust_test

import (
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
)

func newSecret() trust.Secret {
	return trust.Secret{Seed: keys.New().Seed(), CA: []byte(keys.New().Public())}
}

// rotated returns a copy of a keyring with a further link.
func rotated(k trust.Keyring, next keys.Link) trust.Keyring {
	k.Chain, k.Secrets = slices.Clone(k.Chain), slices.Clone(k.Secrets)
	must(0, k.Rotate(newSecret(), next))
	return k
}

func TestTheLogTakesOnlyLinksThatFollowItsPresentKey(t *testing.T) {
	w, first := newWorld(), trust.NewKeyring(newSecret())
	second, rival := rotated(first, keys.Link{}), rotated(first, keys.Link{})
	altered := second.Chain[1]
	altered.CA = []byte("another")
	for i, c := range []struct {
		link  keys.Link
		taken bool
	}{{first.Chain[0], true}, {altered, false}, {second.Chain[1], true}, {rival.Chain[1], false}, {first.Chain[0], true}} {
		if err := w.record(trust.Record{Link: &c.link}); (err == nil) != c.taken {
			t.Errorf("link %d: %v", i, err)
		}
	}
	logged := must(trust.Read(w.State))
	if len(logged.Chain) != 2 || must(w.signingKey()).Public() != second.Chain[1].Signing || len(logged.Secrets) > 0 {
		t.Errorf("the log has %d links, and %d secrets", len(logged.Chain), len(logged.Secrets))
	}
	if loser := must(rival.With(logged.Keyring)); len(loser.Chain) != 2 || loser.Current().Signing != second.Chain[1].Signing {
		t.Error("the node with the other link does not follow the log")
	}
}

func TestNodesThatRotateAtOnceChooseTheSameLink(t *testing.T) {
	for range 20 {
		first := trust.NewKeyring(newSecret())
		a, b := rotated(rotated(first, keys.Link{}), keys.Link{}), rotated(first, keys.Link{})
		ab, ba := must(a.With(b)), must(b.With(a))
		if !reflect.DeepEqual(ab.Chain, ba.Chain) || len(ab.Secrets) != 4 || ab.InForce != 0 {
			t.Fatalf("they have %d and %d links, and %d secrets", len(ab.Chain), len(ba.Chain), len(ab.Secrets))
		}
	}
}

func TestKeysAfterATheftStayInForceWhateverTheThiefHasLogged(t *testing.T) {
	first := trust.NewKeyring(newSecret())
	own, thiefs := rotated(first, keys.Link{AfterTheft: true}), rotated(first, keys.Link{})
	thiefs.InForce = 1
	if k := must(own.With(thiefs)); k.Current().Signing != own.Current().Signing || k.Chain.Stolen() != 2 {
		t.Errorf("link %d is in force, and %d are stolen", k.InForce, k.Chain.Stolen())
	}
}

func TestAPartyFollowsOnlyWhatItsPinnedKeyHasSigned(t *testing.T) {
	now := time.Now()
	first := trust.NewKeyring(newSecret())
	third := rotated(rotated(first, keys.Link{Until: now.Add(time.Hour)}), keys.Link{Until: now.Add(2 * time.Hour)})
	pins := must(first.Chain.Pins().Follow(third.Chain, now))
	if pins.Fingerprint() != third.Chain.Pins().Fingerprint() || len(pins.EarlierCAs) != 2 {
		t.Errorf("got %s with %d earlier CAs", pins.Fingerprint(), len(pins.EarlierCAs))
	}
	if parsed := must(keys.ParsePins(pins.Encode())); !reflect.DeepEqual(parsed, pins) {
		t.Errorf("the file gives %+v", parsed)
	}
	if later := must(pins.Follow(third.Chain, now.Add(90*time.Minute))); len(later.EarlierCAs) != 1 {
		t.Errorf("after the first overlap, %d earlier CAs are trusted", len(later.EarlierCAs))
	}
	if restored := must(pins.Follow(first.Chain, now)); restored.Hub != pins.Hub {
		t.Error("a restored hub takes the party back to an old key")
	}
	for name, chain := range map[string]keys.Chain{
		"a fork from a retired key": rotated(first, keys.Link{}).Chain,
		"keys after a theft":        rotated(third, keys.Link{AfterTheft: true}).Chain,
		"another hub":               trust.NewKeyring(newSecret()).Chain,
	} {
		if got, err := pins.Follow(chain, now); !errors.Is(err, keys.ErrUnproven) || got.Fingerprint() != pins.Fingerprint() {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAJoinNeedsTheInvitationAndTheNewKeyAndWorksOnce(t *testing.T) {
	w, r := newWorld(), &trust.Registry{Keyring: trust.NewKeyring(newSecret())}
	m := &trust.Member{Name: "acme", Kind: keys.Party, Revision: 1}
	invitation := must(keys.ParseFile(must(r.Invite(m, "", "", time.Now().AddDate(50, 0, 0)))))
	must(0, w.record(trust.Record{Member: m}))
	request := func(invitation keys.File) *keys.Join {
		return new(must(keys.NewJoin(invitation, keys.File{Name: "acme", Connect: keys.New(), Signing: keys.New()})))
	}
	good, claimed := request(invitation), request(invitation)
	claimed.Connect = good.Connect
	for i, c := range []struct {
		join  *keys.Join
		taken bool
	}{
		{request(keys.File{Signing: keys.New()}), false}, {claimed, false},
		{good, true}, {good, true}, {request(invitation), false},
	} {
		if err := w.record(trust.Record{Join: c.join}); (err == nil) != c.taken {
			t.Errorf("request %d: %v", i, err)
		}
	}
	m.Revision = 9 // an edit in a folder that has not heard of the join
	must(0, w.record(trust.Record{Member: m}))
	if err := w.record(trust.Record{Join: request(invitation)}); err == nil || len(w.member("acme").Keys) != 1 {
		t.Errorf("the invitation works again: %v", err)
	}
}
