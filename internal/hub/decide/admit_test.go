package decide_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
)

// A guarded service has the parties buyer and seller.
type guarded struct {
	*service
	registry *trust.Registry
	creds    map[agreement.Party]*agreement.Credentials
}

func newGuarded(t *testing.T) guarded {
	dir := t.TempDir()
	g := guarded{newService(t), must(datadir.Folder(dir).Update(func(*trust.Registry, bool) error { return nil })), map[agreement.Party]*agreement.Credentials{}}
	g.record(trust.Record{Secret: &g.registry.Secret})
	for _, name := range []agreement.Party{"buyer", "seller"} {
		m := &trust.Member{Name: name, Kind: trust.Party}
		file := filepath.Join(dir, string(name))
		must(0, os.WriteFile(file, must(g.registry.Issue(m, "", "")), 0o600))
		g.creds[name] = must(agreement.LoadCredentials(file))
		g.registry.Merge(m)
		g.change(name, func(*trust.Member) {})
	}
	return g
}

func (g guarded) record(r trust.Record) { must(g.Append(g.now, "syn.trust", must(json.Marshal(&r)))) }

func (g guarded) change(name agreement.Party, edit func(*trust.Member)) {
	m := g.registry.Find(name)
	edit(m)
	g.registry.Touch(m)
	g.record(trust.Record{Member: m})
}

func (g guarded) want(got []string, want ...string) {
	g.t.Helper()
	if !slices.Equal(got, want) {
		g.t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyAPartysOwnValidSignatureCounts(t *testing.T) {
	g := newGuarded(t)
	plain := agreement.Outcome{ID: "X", Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Success}
	signed := must(g.creds["buyer"].Sign(plain))
	say := func(party string, o agreement.Outcome) []string {
		return g.describe(g.send(party, must(o.MarshalJSON())))
	}
	altered := signed
	altered.Digest = "aa"
	g.want(say("buyer", altered), "buyer is refused: signature")
	g.want(say("seller", signed), "seller is refused: signature")
	g.change("buyer", func(m *trust.Member) { m.MustSign = true })
	g.want(say("buyer", plain), "buyer is refused: signature")
	g.want(say("buyer", signed))
	g.change("seller", func(m *trust.Member) { m.Retire(g.now) })
	g.want(say("seller", must(g.creds["seller"].Sign(plain))), "seller is refused: signature")
	g.want(say("seller", plain), "buyer, seller: success (agreed)")
}

func TestAChangeOfMembersLeavesNobodyInDoubt(t *testing.T) {
	g := newGuarded(t)
	g.want(g.play("buyer success open with seller"))
	g.change("seller", func(m *trust.Member) { m.TradesWith = []agreement.Party{"other"} })
	g.want(g.play("buyer success new with seller"), "buyer is refused: forbidden")
	g.want(g.play("seller success open with buyer"), "buyer, seller: success (agreed)")
	// A manager cannot correct its outcome, so it gets a failure, of which the barred party hears nothing.
	got := g.play("buyer success talk with seller scope=pip/3C3/buyer/full/communication notify=nobody")
	if len(got) != 2 || strings.Contains(got[0], "buyer, seller") || !strings.HasPrefix(got[1], "syn.mail.buyer.HUB: failure") {
		t.Errorf("got %q", got)
	}
}

func TestAStaleRecordRevivesNoKey(t *testing.T) {
	g := newGuarded(t)
	stale := *g.registry.Find("buyer")
	g.change("buyer", func(m *trust.Member) { m.Revoked = true })
	g.record(trust.Record{Member: &stale})
	g.want(g.play("buyer success X with seller"), "buyer is refused: forbidden")
}

func TestAnEditInAFolderThatWasBehindRevivesNothing(t *testing.T) {
	g := newGuarded(t)
	behind := *g.registry.Find("buyer")
	g.change("buyer", func(m *trust.Member) { m.Revoked = true })
	behind.Limits.Open, behind.Revision = 5, g.registry.Revision()+1
	g.record(trust.Record{Member: &behind})
	g.want(g.play("buyer success X with seller"), "buyer is refused: forbidden")
	g.change("buyer", func(m *trust.Member) { m.Revision += 2; m.Revoked, m.Added = false, m.Revision })
	g.want(g.play("buyer success X with seller"))
}

func TestAnInitiatorCannotUseUpItsRespondersLimit(t *testing.T) {
	g := newGuarded(t)
	g.change("seller", func(m *trust.Member) { m.Limits.Open = 1 })
	const asked = " with buyer scope=pip/3C3/buyer/full/communication"
	g.want(g.play("seller success 1" + asked))
	g.want(g.play("seller success 2"+asked), "seller is refused: limit")
	g.want(g.play("seller success own with buyer"))
}

func TestARepeatOutlastsItsListener(t *testing.T) {
	g := newGuarded(t)
	g.registry.Merge(&trust.Member{Name: "shipper", Kind: trust.Listener})
	g.change("shipper", func(*trust.Member) {})
	g.want(g.play("buyer success X with seller notify=shipper"))
	g.change("shipper", func(m *trust.Member) { m.Revoked = true })
	g.want(g.play("buyer success X with seller notify=shipper"))
}

func TestABarredPartyThatSpeaksGetsTheResultInItsFeed(t *testing.T) {
	g := newGuarded(t)
	g.change("seller", func(m *trust.Member) { m.TradesWith = []agreement.Party{"other"} })
	const scope = " scope=pip/3C3/buyer/full/application"
	g.play("buyer success X with seller" + scope)
	g.want(g.play("feed seller"))
	g.play("seller success X with buyer" + scope)
	g.play("seller success X with buyer" + scope)
	g.want(g.play("feed seller"), "1. X failure (refused; missing seller)")
}
