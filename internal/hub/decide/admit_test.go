package decide_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/certs"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
)

// A guarded service has credentials, and the parties buyer and seller.
type guarded struct {
	*service
	registry *trust.Registry
	creds    map[agreement.Party]*agreement.Credentials
}

func newGuarded(t *testing.T) guarded {
	dir := t.TempDir()
	ca, _, err := certs.NewCA()
	registry := &trust.Registry{Keyring: trust.NewKeyring(trust.Secret{Seed: keys.New().Seed(), CA: must(ca, err)})}
	g := guarded{newService(t), registry, map[agreement.Party]*agreement.Credentials{}}
	g.record(trust.Record{Secret: &g.registry.Secrets[0]})
	for _, name := range []agreement.Party{"buyer", "seller"} {
		m := &trust.Member{Name: name, Kind: keys.Party}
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

func (s *service) want(got []string, want ...string) {
	s.t.Helper()
	if !slices.Equal(got, want) {
		s.t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyAPartysOwnValidSignatureCounts(t *testing.T) {
	g := newGuarded(t)
	plain := agreement.Outcome{ID: "X", Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Success}
	signed := must(g.creds["buyer"].Sign(plain))
	submit := func(party string, o agreement.Outcome) []string {
		return g.describe(g.send(party, must(o.MarshalJSON())))
	}
	altered := signed
	altered.Digest = "aa"
	g.want(submit("buyer", altered), "buyer is refused: signature")
	g.want(submit("seller", signed), "seller is refused: signature")
	g.change("buyer", func(m *trust.Member) { m.MustSign = true })
	g.want(submit("buyer", plain), "buyer is refused: signature")
	g.want(submit("buyer", signed))
	g.change("seller", func(m *trust.Member) { m.Retire(g.now) })
	g.want(submit("seller", must(g.creds["seller"].Sign(plain))), "seller is refused: signature")
	g.want(submit("seller", plain), "buyer, seller: success (agreed)")
}

func TestAChangeOfMembersLeavesNobodyInDoubt(t *testing.T) {
	g := newGuarded(t)
	g.want(g.play("buyer success open with seller"))
	g.change("seller", func(m *trust.Member) { m.TradesWith = []agreement.Party{"other"} })
	g.want(g.play("buyer success new with seller"), "buyer is refused: forbidden")
	g.want(g.play("seller success open with buyer"), "buyer, seller: success (agreed)")
	// A manager cannot correct its outcome, so it gets a failure, of which the barred party is not told.
	got := g.play("buyer success C-1 with seller scope=pip/3C3/buyer/full/communication notify=nobody")
	if len(got) != 2 || strings.Contains(got[0], "buyer, seller") || !strings.HasPrefix(got[1], "syn.mail.buyer.HUB: failure") {
		t.Errorf("got %q", got)
	}
}

func TestAnOutdatedRecordDoesNotUndoARevocation(t *testing.T) {
	g := newGuarded(t)
	stale := *g.registry.Find("buyer")
	g.change("buyer", func(m *trust.Member) { m.Revoked = true })
	g.record(trust.Record{Member: &stale})
	g.want(g.play("buyer success X with seller"), "buyer is refused: forbidden")
}

func TestOnlyAddingAMemberAgainUndoesARevocation(t *testing.T) {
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

func TestARepeatIsAcceptedAfterItsListenerIsRevoked(t *testing.T) {
	g := newGuarded(t)
	g.registry.Merge(&trust.Member{Name: "shipper", Kind: keys.Listener})
	g.change("shipper", func(*trust.Member) {})
	g.want(g.play("buyer success X with seller notify=shipper"))
	g.change("shipper", func(m *trust.Member) { m.Revoked = true })
	g.want(g.play("buyer success X with seller notify=shipper"))
}

func TestABarredPartyThatSubmitsAnOutcomeGetsTheResultInItsFeed(t *testing.T) {
	g := newGuarded(t)
	g.change("seller", func(m *trust.Member) { m.TradesWith = []agreement.Party{"other"} })
	const scope = " scope=pip/3C3/buyer/full/application"
	g.play("buyer success X with seller" + scope)
	g.play("buyer success X with seller" + scope)
	g.want(g.play("feed buyer"), "1. X failure (refused; missing seller)")
	g.want(g.play("feed seller"))
	g.play("seller success X with buyer" + scope)
	g.play("seller success X with buyer" + scope)
	g.want(g.play("feed seller"), "1. X failure (refused; missing seller)")
}

func TestOnlyAgreementsThatStayOpenCountAgainstTheirOpener(t *testing.T) {
	g := newGuarded(t)
	g.change("buyer", func(m *trust.Member) { m.Limits.Open = 2 })
	const byRule = " with seller rule=any deadline=2026-03-03T09:00:00Z"
	g.want(g.play("buyer success 1 with seller"))
	g.want(g.play("buyer success 1 with seller notify=seller"))
	g.want(g.play("buyer success 2 with seller timeout=1h"))
	g.want(g.play("buyer success 3 with seller"), "buyer is refused: limit")
	g.want(g.play("buyer failure 3"+byRule), "buyer is refused: limit")
	g.want(g.play("buyer failure 4 with seller"), "buyer, seller: failure (refused; missing seller)")
	g.want(g.play("seller success 5 with buyer"))
	g.want(g.play("buyer success 5 with seller"), "buyer, seller: success (agreed)")
	g.want(g.play("buyer success 3 with seller"), "buyer is refused: limit")
	g.want(g.play("wait 1h"), "buyer, seller: failure (timeout; missing seller)")
	g.want(g.play("buyer success 3 with seller"))
	g.want(g.play("buyer success 6 with seller"), "buyer is refused: limit")
}

func TestOnlyConversationsGetTheAllowanceAndOnlyFromItsRecordOn(t *testing.T) {
	g := newGuarded(t)
	g.change("buyer", func(m *trust.Member) { m.Limits.Open = 1 })
	const invoice = " with seller scope=pip/3C3/buyer"
	g.want(g.play("buyer success 1" + invoice))
	g.want(g.play("buyer success 2"+invoice), "buyer is refused: limit")
	g.record(trust.Record{Allowance: 2})
	g.record(trust.Record{Allowance: 2})
	g.want(g.play("buyer success plain with seller"), "buyer is refused: limit")
	g.want(g.play("buyer success 2" + invoice))
	g.want(g.play("buyer success 3" + invoice))
	g.want(g.play("buyer success 4"+invoice), "buyer is refused: limit")
}

func TestOnlyAResponderHasASeparateLimitForEachInitiator(t *testing.T) {
	g := newGuarded(t)
	g.change("seller", func(m *trust.Member) { m.Limits.Open = 1 })
	g.want(g.play("seller success own with buyer"))
	for _, scope := range []string{"pip/3C3", "pip/3C3/seller", "pip/3C3/stranger", "other/3C3/buyer"} {
		g.want(g.play("seller success X with buyer scope="+scope), "seller is refused: limit")
	}
	g.want(g.play("seller success X with buyer scope=pip/3C3/buyer"))
}

func TestAnUnknownListenerIsRefusedOnlyWhereTheSenderCanCorrectIt(t *testing.T) {
	g := newGuarded(t)
	g.registry.Merge(&trust.Member{Name: "shipper", Kind: keys.Listener})
	g.change("shipper", func(*trust.Member) {})
	g.want(g.play("buyer success X with seller notify=nobody,shipper"), "buyer is refused: unknown-party")
	g.want(g.play("buyer success X with nobody"), "buyer is refused: unknown-party")
	g.want(g.play("shipper success X with seller"), "shipper is refused: forbidden")
	g.want(g.play("buyer success X with seller scope=pip/x notify=nobody,shipper"))
	if got := g.statusOf("X").Listeners; !slices.Equal(got, []agreement.Party{"shipper"}) {
		t.Errorf("the listeners are %v", got)
	}
	g.play("buyer failure Y with seller")
	g.want(g.play("seller success Y with buyer notify=nobody"), "seller: failure (refused; missing seller)")
}

func TestARepeatNeedsNoValidSignature(t *testing.T) {
	g := newGuarded(t)
	g.want(g.play("buyer success X with seller"))
	g.change("buyer", func(m *trust.Member) { m.MustSign = true })
	g.want(g.play("buyer success X with seller"))
}

func TestOnlyAResultThatThisHubHasSignedIsReinstated(t *testing.T) {
	before := newGuarded(t)
	decided := func(g *service, id string) []byte {
		g.play("buyer success " + id + " with seller")
		outcome := `{"id": "` + id + `", "parties": ["buyer", "seller"], "outcome": "success"}`
		return g.send("seller", []byte(outcome)).Announcements[0].Data
	}
	lost, redecided, unsigned := decided(before.service, "X"), decided(before.service, "Y"), decided(newService(t), "X")
	g := guarded{service: newService(t), registry: before.registry}
	reinstate := func(sender string, result []byte) []string {
		return g.describe(must(g.Append(g.now, "syn.reinstate."+sender, result)))
	}
	g.want(reinstate("buyer", lost), "buyer is refused: invalid")
	g.record(trust.Record{Secret: &g.registry.Secrets[0]})
	g.change("buyer", func(*trust.Member) {})
	g.change("seller", func(*trust.Member) {})
	for _, bad := range [][]byte{[]byte("{"), unsigned, decided(newGuarded(t).service, "X")} {
		g.want(reinstate("buyer", bad), "buyer is refused: signature")
	}
	g.want(reinstate("shipper", lost), "buyer, seller, shipper: success (agreed)")
	g.want(reinstate("buyer", lost))
	g.want(g.play("buyer success X with seller"), "buyer: success (agreed)")
	if got := g.results[must(agreement.ParseResult(lost)).Key]; got != string(lost) {
		t.Errorf("the result is now %s", got)
	}
	g.play("buyer failure Y with seller")
	g.want(reinstate("buyer", redecided), "buyer is refused: conflict")
}
