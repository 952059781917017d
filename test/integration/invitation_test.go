package integration

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/shaper"
	"github.com/synservice/synservice/internal/wire/credsfile"
	"github.com/synservice/synservice/internal/wire/keys"
)

var fingerprints = regexp.MustCompile(`(\w{4}-){3}\w{4}`)

func TestAnInvitedPartyMakesKeysThatTheOperatorNeverSees(t *testing.T) {
	s := tlsSite(t)
	s.run(0, "synservice party invite acme --data hub --out acme.invitation --url "+s.listen)
	s.run(0, "synservice party list --data hub").prints("invited until")
	s.run(1, "partner list --creds acme.invitation").printsErr("partner join")
	s.run(1, "partner join buyer.creds --out acme.creds").printsErr("no invitation")
	s.run(1, "partner join acme.invitation --out buyer.creds").printsErr("exists")

	_, otherCA, _ := strings.Cut(s.read("buyer.creds"), "\n-----BEGIN")
	s.write("altered.invitation", s.read("acme.invitation")+"-----BEGIN"+otherCA)
	s.run(1, "partner join altered.invitation --out acme.creds").printsErr("may have been altered")

	// The invitation's own key reaches nothing but the one question.
	nc := must(must(agreement.LoadCredentials(s.path("acme.invitation"))).Connect(""))
	defer nc.Close()
	for _, subject := range []string{"syn.outcome.acme", "syn.query.acme.feed", "syn.mail.buyer.acme", "syn.secrets"} {
		if _, err := nc.Request(subject, []byte("{}"), hubtest.Timeout); !errors.Is(err, nats.ErrNoResponders) {
			t.Errorf("%s gives %v", subject, err)
		}
	}

	slow := hubtest.Shape(t, s.listen, shaper.Shape{Rate: 125_000, RoundTrip: 300 * time.Millisecond})
	joined := s.run(0, "partner join acme.invitation --out acme.creds --server "+slow.URL()).stdout.String()
	if found := fingerprints.FindAllString(joined, -1); len(found) != 2 {
		t.Errorf("want two fingerprints in %s", joined)
	} else {
		s.run(0, "synservice keys list --data hub").prints(found...)
	}
	s.run(0, "partner join acme.invitation --out acme.creds").prints(joined)
	s.run(1, "partner join acme.invitation --out thief.creds").printsErr("used, replaced or expired")
	s.run(1, "partner list --creds thief.creds").printsErr("does not accept")

	s.serve("partner serve --creds seller.creds --dir seller")
	s.run(0, "partner send order.json --creds acme.creds --to seller --pip 3C3 --id I-1")
	s.run(0, "partner evidence I-1 --creds acme.creds --out proof")

	s.run(0, "synservice party rotate acme --data hub --out next.invitation --overlap 0").prints("partner join")
	s.run(1, "partner list --creds acme.creds").printsErr("does not accept")
	s.run(0, "partner join next.invitation --out next.creds")
	s.run(0, "partner verify proof order.json --creds next.creds").prints("signed with its pinned key")
	s.run(0, "partner send order.json --creds next.creds --to seller --pip 3C3 --id I-2")
	for _, name := range []string{"acme.creds", "next.creds"} {
		file := must(credsfile.Read(s.path(name)))
		for _, secret := range []string{file.Connect.Seed(), file.Signing.Seed(), file.Connect.Token()} {
			if s.contains("hub", secret) || strings.Contains(s.read("acme.invitation")+s.read("next.invitation"), secret) {
				t.Errorf("the operator has a secret of %s", name)
			}
		}
	}
	s.run(0, "synservice changes --json"+asOperator).prints("invited until", `"by":"acme"`)
	s.run(0, "synservice audit"+asOperator).prints("mismatches: 0")
}

func TestAnInvitationEndsWhenItExpiresIsReplacedOrIsRevoked(t *testing.T) {
	s := securedSite(t)
	for name, end := range map[string]string{
		"expired":  "synservice party invite expired --data hub --out expired.invitation --expires 1ms",
		"replaced": "synservice party invite replaced --data hub --out later.invitation",
		"revoked":  "synservice party revoke revoked --data hub",
	} {
		if name != "expired" {
			s.run(0, fmt.Sprintf("synservice party invite %s --data hub --out %[1]s.invitation", name))
		}
		s.run(0, end)
		s.run(1, fmt.Sprintf("partner join %s.invitation --out %[1]s.creds", name)).printsErr("used, replaced or expired")
	}
	s.run(1, "synservice party invite revoked --data hub --out again.invitation").printsErr("--again")
	s.run(0, "partner join later.invitation --out later.creds")

	// A party whose file the operator has made can move to keys of its own.
	s.run(0, "synservice party invite buyer --data hub --out buyer.invitation")
	s.run(0, "partner join buyer.invitation --out own.creds")
	s.run(0, "synservice party list --data hub").prints("old key until")
	s.run(0, "partner list --creds buyer.creds")
}

func TestOfTwoWhoRaceForAnInvitationOnlyOneJoins(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice party invite acme --data hub --out acme.invitation")
	first, second := s.start("partner join acme.invitation --out a.creds"), s.start("partner join acme.invitation --out b.creds")
	if codes := first.wait() + second.wait(); codes != 1 {
		t.Errorf("the exit codes add up to %d", codes)
	}
}

func TestAJoinLogsNoErrorAndAFailedLoginDoes(t *testing.T) {
	s := securedSite(t)
	for _, name := range []string{"acme", "bolt", "core"} { // a join may win its race with the reload
		s.run(0, fmt.Sprintf("synservice party invite %s --data hub --out %[1]s.invitation", name))
		s.run(0, fmt.Sprintf("partner join %s.invitation --out %[1]s.creds", name))
	}
	if log := s.hub.stderr.String(); strings.Contains(log, "ERROR") {
		t.Errorf("the hub has logged:\n%s", log)
	}

	// Naming the key of a party that has just joined excuses nobody who cannot sign with it.
	key := string(must(credsfile.Read(s.path("core.creds"))).Connect.Public())
	if _, err := nats.Connect(s.listen, nats.Nkey(key, keys.New().SignNonce)); !errors.Is(err, nats.ErrAuthorization) {
		t.Fatalf("a wrong signature gives %v", err)
	}
	s.hub.printsErr("ERROR", "authentication error", key)

	s.run(0, "synservice party revoke acme --data hub")
	s.run(1, "partner list --creds acme.creds")
	s.hub.printsErr(string(must(credsfile.Read(s.path("acme.creds"))).Connect.Public()))
}
