package sim

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
)

// credentialShare gives credentials to one schedule in so many, since signatures take longer than all the rest.
const credentialShare = 12

var (
	withCredentials = newKind("credentials: schedule")
	verified        = newKind("credentials: result verified")
	provenOutcome   = newKind("credentials: outcome proven by its party's key")
	newHubKey       = newKind("credentials: result signed with the hub's next key")
	newPartyKey     = newKind("credentials: outcome signed with a party's next key")
)

// A keyring has a party's keys. Its manager has one of its own, and its other client has the two that rotate.
type keyring struct{ manager, first, next *keys.Secret }

// These differ from run to run, as hubSecret does.
var (
	hubKeys   = [2]*keys.Secret{keys.New(), keys.New()}
	partyKeys = map[string]keyring{}
)

func init() {
	for _, name := range partyNames {
		partyKeys[name] = keyring{keys.New(), keys.New(), keys.New()}
	}
}

func signAsHub(key keys.Public, payload []byte) (string, error) {
	return hubKeys[slices.IndexFunc(hubKeys[:], func(k *keys.Secret) bool { return k.Public() == key })].Sign(payload)
}

// credentials are a hub's operator, and the keys with which the parties sign.
type credentials struct {
	*service
	members map[string]*trust.Member // as the operator has them, which may be ahead of the log
	inUse   map[string]*keys.Secret
	// signed says how each signature was made, so that the reference needs no cryptography.
	signed map[string]signing
}

type signing struct {
	key       keys.Public
	statement string
}

// addCredentials writes the registry to the log, and schedules changes to it. Only the parties that have no conversations
// are ever unknown, barred or revoked.
func addCredentials(s *service) {
	c, w := &credentials{s, map[string]*trust.Member{}, map[string]*keys.Secret{}, map[string]signing{}}, s.w
	s.credentials = c
	w.record(withCredentials, s.name)
	records := []trust.Record{{Link: &keys.Link{Signing: hubKeys[0].Public()}}, {Allowance: trust.DefaultAllowance}}
	for _, name := range listenerNames {
		records = append(records, trust.Record{Member: &trust.Member{Name: agreement.Party(name), Kind: keys.Listener}})
	}
	for _, name := range partyNames {
		own := partyKeys[name]
		m := &trust.Member{
			Name: agreement.Party(name), Kind: keys.Party, MustSign: w.oneIn(2), Limits: trust.Limits{Open: pick(w, 0, 0, 1, 2)},
			Keys: []trust.Key{{Signing: own.manager.Public()}, {Signing: own.first.Public()}},
		}
		c.members[name], c.inUse[name] = m, own.first
		if name != "insurer" || w.oneIn(2) {
			records = append(records, trust.Record{Member: m})
		}
	}
	for _, r := range records {
		s.append(ns.Trust(), must(r.Encode()))
	}
	for _, change := range []func(){c.rotateHub, c.rotateParty, c.bar, c.revoke} {
		if w.oneIn(2) {
			w.after(w.faultTime(), change)
		}
	}
}

func (c *credentials) change(name string, edit func(*trust.Member)) {
	m := c.members[name]
	edit(m)
	m.Revision++
	c.submit(ns.Trust(), must(trust.Record{Member: m}.Encode()))
}

func (c *credentials) bar() {
	c.change("bank", func(m *trust.Member) { m.TradesWith = []agreement.Party{"buyer", "insurer"} })
}

func (c *credentials) revoke() {
	c.change(pick(c.w, "bank", "insurer"), func(m *trust.Member) { m.Revoked = true })
}

func (c *credentials) rotateHub() {
	link := keys.Link{Signing: hubKeys[1].Public()}
	link.Proof = must(hubKeys[0].Sign(link.Statement()))
	c.submit(ns.Trust(), must(trust.Record{Link: &link}.Encode()))
}

// rotateParty lets a party change keys at a time of its own: before the log has the next key, or after the first has expired.
func (c *credentials) rotateParty() {
	w, name := c.w, pick(c.w, partyNames[:3]...)
	c.change(name, func(m *trust.Member) {
		m.Keys[1].Until = epoch.Add(w.now + w.upTo(2*time.Second)).Truncate(time.Second)
		m.Keys = append(m.Keys, trust.Key{Signing: partyKeys[name].next.Public()})
	})
	w.after(pick(w, 0, w.upTo(longestFault)), func() { c.inUse[name] = partyKeys[name].next })
}

// sign returns the signature of an outcome.
func (c *credentials) sign(key *keys.Secret, party string, data []byte) string {
	var o agreement.Outcome
	check(o.UnmarshalJSON(data))
	o, err := o.Canonical(agreement.Party(party))
	if err != nil {
		return ""
	}
	signature := must(key.Sign(agreement.Statement(o.Terms().Key(), agreement.Party(party), o.Outcome, o.Digest)))
	c.signed[signature] = signing{key.Public(), readOutcome(data).statement(party)}
	return signature
}

// signSomehow is a client that may forget to sign, use another party's key, or change its outcome afterwards.
func (c *credentials) signSomehow(party string, o outcome) outcome {
	key, signed := c.inUse[party], o
	switch c.w.rng.IntN(16) {
	case 0, 1:
		return o
	case 2:
		key = partyKeys[pick(c.w, partyNames...)].first
	case 3:
		signed.Outcome = "failure"
	}
	o.Signature = c.sign(key, party, must(json.Marshal(&signed)))
	return o
}

// verify checks a result as an outsider would. Every copy that is delivered has the same bytes.
func (c *credentials) verify(want *expectation, got *result) {
	pinned := agreement.Keys{Hub: []agreement.PublicKey{agreement.PublicKey(want.hubKey)}}
	pinned.Parties = map[agreement.Party][]agreement.PublicKey{}
	for _, party := range want.Parties {
		if o := want.counted[party]; o != nil && o.Signature != "" {
			key := c.signed[o.Signature].key
			pinned.Parties[agreement.Party(party)] = []agreement.PublicKey{agreement.PublicKey(key)}
			if key == partyKeys[party].next.Public() {
				c.w.counts[newPartyKey]++
			}
		}
	}
	proven, err := must(agreement.ParseResult(got.bytes)).Verify(pinned)
	if err != nil || len(proven) != len(pinned.Parties) {
		earned.broken("%d parties have signed, and the result proves %v (%v): %s", len(pinned.Parties), proven, err, got.bytes)
	}
	c.w.counts[verified]++
	c.w.counts[provenOutcome] += len(proven)
	if want.hubKey == string(hubKeys[1].Public()) {
		c.w.counts[newHubKey]++
	}
}
