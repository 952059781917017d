package trust_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
)

func firm() *trust.Member {
	return &trust.Member{Name: "acme", Kind: keys.Party, Revision: 1, Keys: []trust.Key{{Connect: "first", Signing: "S1"}}}
}

func adding(name string, role keys.Role, key keys.Public) payload.TokenChange {
	hash := keys.HashToken(name + string(role) + string(key))
	return payload.TokenChange{Add: &payload.Token{Name: name, Role: role, Key: key, Hash: hash}}
}

func (w *world) changeToken(c payload.TokenChange) error {
	return w.record(trust.Record{Token: &trust.TokenRecord{Party: "acme", Change: c}})
}

func TestAPartyCannotMakeAnAuditorOrAnOwner(t *testing.T) {
	w := newWorld()
	must(0, w.record(trust.Record{Member: firm()}))
	must(0, w.changeToken(adding("anna", keys.Clerk, "first")))
	must(0, w.changeToken(adding("anna", keys.Clerk, "first")))
	for want, c := range map[string]payload.TokenChange{
		`role "auditor"`: adding("eve", keys.Auditor, "first"), `role "owner"`: adding("eve", keys.Owner, "first"),
		"valid credentials": adding("eve", keys.Clerk, "other"), "already": adding("anna", keys.Reader, "first"),
		"lower case": adding("a.b", keys.Clerk, "first"), "no token": {Revoke: "eve"},
	} {
		if err := w.changeToken(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
	if tokens := w.member("acme").Tokens; len(tokens) != 1 {
		t.Errorf("got %v", tokens)
	}
}

func TestAnOutdatedFolderNeitherDropsATokenNorMakesOneValidAgain(t *testing.T) {
	w := newWorld()
	must(0, w.record(trust.Record{Member: firm()}))
	must(0, w.changeToken(adding("anna", keys.Clerk, "first")))
	outdated := *w.member("acme")
	must(0, w.changeToken(payload.TokenChange{Revoke: "anna"}))
	must(0, w.changeToken(adding("ben", keys.Reader, "first")))
	outdated.Revision = 100
	must(0, w.record(trust.Record{Member: &outdated}))
	if m := w.member("acme"); m.HasToken("anna", w.now) || !m.HasToken("ben", w.now) {
		t.Errorf("got %v", m.Tokens)
	}
}

func TestTheLimitOfTokensFitsARecordAndBeginsAnewWithTheNextKey(t *testing.T) {
	w, m := newWorld(), firm()
	first := keys.New().Public()
	m.Keys[0].Connect = first
	for i := range trust.MaxTokens {
		before := *m
		must(0, m.ChangeToken(adding(fmt.Sprintf("%064d", i), keys.Reader, first), w.now))
		m.Note(&before, strings.Repeat("x", 200), w.now)
	}
	must(0, w.record(trust.Record{Member: m}))
	if err := w.changeToken(adding("anna", keys.Clerk, first)); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("one past the limit: %v", err)
	}
	m.Retire(w.now)
	m.Revision, m.Keys = 2, append(m.Keys, trust.Key{Connect: "second", Signing: "S2"})
	must(0, w.record(trust.Record{Member: m}))
	must(0, w.changeToken(adding("anna", keys.Clerk, "second")))
	must(0, w.record(trust.Record{Member: m}))
	if tokens := w.member("acme").Tokens; len(tokens) != 1 {
		t.Errorf("%d tokens are kept", len(tokens))
	}
}

func TestTheHistoryHasEachChangeOnceAndThoseOfTheFirstReleaseWithoutAnAuthor(t *testing.T) {
	w, m := newWorld(), firm()
	m.Revision = w.now.Add(-time.Hour).UnixNano()
	must(0, w.record(trust.Record{Secret: &trust.Secret{Seed: keys.New().Seed()}}))
	must(0, w.record(trust.Record{Member: m}))
	m.Revision, m.Keys = m.Revision+1, append(m.Keys, trust.Key{Signing: "S2"})
	must(0, w.record(trust.Record{Member: m}))
	must(0, w.changeToken(adding("anna", keys.Clerk, "first")))
	// The hub is stopped, so the log gets two changes in one record, from a folder that lacks the token.
	for i, limit := range []int{5, 6} {
		before := *m
		m.Revision, m.Limits.Rate = w.now.UnixNano(), limit
		m.Note(&before, "olga@hub", w.now.Add(time.Duration(i+1)*time.Minute))
	}
	must(0, w.record(trust.Record{Member: m}))
	must(0, w.record(trust.Record{Member: m}))
	var got []string
	for _, c := range must(trust.Changes(w.State)) {
		got = append(got, fmt.Sprintf("%s|%s|%s", c.At.Format("15:04"), c.By, c.What))
	}
	want := []string{
		"08:00||added as party; key G2LK-2WLX-PYE5-L4W2 added", "00:00||key VX5C-WJGC-3ESP-4Y4D added",
		"09:00|acme|clerk token anna added",
		"09:01|olga@hub|max-rate 5", "09:02|olga@hub|max-rate 6",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
