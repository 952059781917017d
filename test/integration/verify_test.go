package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/pip"
)

func TestAFileOfKeysThatSpeaksForYouOrYourHubIsNamed(t *testing.T) {
	s := securedSite(t)
	s.run(4, outcomeCommand("buyer", "success", "PO-1", "seller --wait 0"))
	s.run(0, outcomeCommand("seller", "success", "PO-1", "buyer"))
	s.run(0, "partner evidence PO-1 --creds seller.creds --out PO-1.evidence")
	s.write("theirs.keys", s.run(0, "partner keys buyer seller --creds seller.creds").stdout.String())
	s.run(0, "partner verify PO-1.evidence --creds buyer.creds --keys theirs.keys").
		prints("the hub's key is from buyer.creds", "key, from buyer.creds", "key, from theirs.keys").lacks("warning")

	// The buyer of another hub has never signed this.
	s.run(0, "synservice party add buyer --data elsewhere --out other.creds")
	const pins = " --creds other.creds --keys theirs.keys"
	s.run(0, "partner verify PO-1.evidence"+pins).
		prints("other.creds does not know the key with which buyer has signed this: only theirs.keys pins it", "@hub has signed")
	s.run(0, "partner verify PO-1.evidence --json"+pins).prints(`"buyer":"theirs.keys"`, `"warnings":["other.creds does not know`)
	s.run(0, "partner verify PO-1.evidence PO-1.evidence"+pins).printsErr("valid with a warning: 2")
}

func TestAStolenHubKeyCannotNameTheDocumentOfAFailure(t *testing.T) {
	hub, buyer, seller := keys.New(), keys.New(), keys.New()
	invoice := &evidence.Preimage{
		Terms:   protocol.NewTerms(protocol.Full, pip.Limits{TimeToAck: time.Hour, TimeToValidate: time.Hour}),
		Request: protocol.Sum([]byte("invoice")),
	}
	now, digest := time.Now().UTC(), invoice.Terms.OutcomeDigest(invoice.Request, "")
	r := agreement.Result{Result: agreement.Failure, Reason: agreement.Refused, Deadline: now.Add(time.Hour), DecidedAt: now}
	r.ID, r.Scope, r.Rule = "I-1", "pip/3C3/seller/full/application", agreement.All
	r.Parties = []agreement.Party{"buyer", "seller"}
	r.Key = r.Terms.Key()
	outcome := func(party agreement.Party, key *keys.Secret, o agreement.StoredOutcome) agreement.StoredOutcome {
		o.At, o.Signature = now, must(key.Sign(agreement.Statement(r.Key, party, o.Outcome, o.Digest)))
		return o
	}
	r.Outcomes = map[agreement.Party]agreement.StoredOutcome{
		"buyer":  outcome("buyer", buyer, agreement.StoredOutcome{Outcome: agreement.Failure}),
		"seller": outcome("seller", seller, agreement.StoredOutcome{Outcome: agreement.Success, Digest: digest}),
	}
	r.Signature = must(hub.Sign(must(json.Marshal(&r, json.Deterministic(true)))))
	r = must(agreement.ParseResult(must(json.Marshal(&r, json.Deterministic(true)))))

	s := newSite(t)
	s.write("proof", string(must(evidence.Write(r, invoice))))
	s.write("invoice", "invoice")
	s.write("safe.keys", fmt.Sprintf("@hub %s\nbuyer %s\n", hub, buyer))
	s.write("stolen.keys", fmt.Sprintf("@hub %s %s\nbuyer %s\n", hub, evidence.StolenComment, buyer))
	s.write("seller.keys", fmt.Sprintf("seller %s\n", seller))
	s.run(0, "partner verify proof invoice --keys safe.keys").prints("is invoice")
	s.run(0, "partner verify proof --keys stolen.keys").lacks("digest")
	s.run(3, "partner verify proof invoice --keys stolen.keys").printsErr("no proved signature covers it", "--keys")
	s.run(0, "partner verify proof invoice --keys stolen.keys --keys seller.keys").prints("is invoice", "was stolen")
}

func TestEvidenceThatADocumentHasOnlyArrivedSaysSo(t *testing.T) {
	s := securedSite(t)
	s.add("hub", "party absent")
	s.serve("partner serve --creds seller.creds --dir seller --exec 'cat confirmation.json'")
	s.run(0, sendOrder+" --creds buyer.creds")
	creds := must(agreement.LoadCredentials(s.path("buyer.creds")))
	nc := must(creds.Connect(s.listen))
	defer nc.Close()
	client := must(agreement.NewClient(nc, "buyer", agreement.WithCredentials(creds)))
	defer client.Close()
	arrival := func(id string) string {
		all := must(client.Status(t.Context(), id))
		return string(all[slices.IndexFunc(all, func(a agreement.Status) bool { return !a.Final() })].Key)
	}

	export := "partner evidence PO-1 --creds buyer.creds --out proof --key " + arrival("PO-1")
	s.run(0, export)
	s.run(0, "partner verify proof order.json --creds buyer.creds").prints("not that it was accepted")
	s.run(0, "partner verify proof --json --creds buyer.creds").prints(`"final":false`)
	s.run(1, export+" --attempt 2").printsErr("no attempt 2")

	s.run(3, "partner send order.json --creds buyer.creds --to absent --pip 3C3 --id I-1 --time-to-ack 200ms")
	s.run(0, "partner evidence I-1 --creds buyer.creds --out proof --key "+arrival("I-1"))
	s.run(0, "partner verify proof --creds buyer.creds").prints("failure").lacks("has arrived")
}

func TestARunningProgramTakesUpANewSigningKeyOfItsOwnFileOnly(t *testing.T) {
	s := securedSite(t)
	creds := must(agreement.LoadCredentials(s.path("buyer.creds")))
	nc := must(creds.Connect(s.listen))
	defer nc.Close()
	client := must(agreement.NewClient(nc, "buyer", agreement.WithCredentials(creds)))
	defer client.Close()
	s.write("buyer.keys", s.run(0, "partner keys --new --creds buyer.creds").stdout.String())

	for _, id := range []string{"renewed", "replaced"} {
		must(0, creds.Refresh(t.Context(), nc))
		failure := agreement.Outcome{ID: id, Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Failure}
		must(client.Agree(t.Context(), failure))
		s.run(0, "partner evidence "+id+" --creds seller.creds --out proof")
		s.run(0, "partner verify proof --keys buyer.keys --json").prints(`"proven":["buyer"]`)
		s.write("buyer.creds", s.read("seller.creds"))
	}
}
