package integration

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/testkit/firm"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/keys"
)

// This file has what release 0.2.0 adds to a fixture. No check may depend on the fixture's age.

const (
	asMaker, asSupplier = " --creds maker.creds", " --creds supplier.creds"
	makerServes         = "partner serve --dir maker --exec 'cat confirmation.json'" + asMaker
	sendSealed          = "partner send secret.json --to maker --pip 3A4 --seal --id sealed" + asSupplier
	billMaker           = "partner send invoice.xml --to maker --pip 3C3 --json" + asSupplier
	sharedWrite         = `{"version":2,"from":"firm`
)

// withBridge starts a supplier and its customer acme, with the keys that the site has. It makes those that are missing.
func (s *site) withBridge(as string) (*supplier, *customer) {
	key := func(name, stem string) smime.Key {
		private, certificate := s.path(stem+".key"), s.path(stem+".crt")
		if _, err := os.Stat(private); err != nil {
			must(0, must(smime.NewKey(name, 2048, 200*365*24*time.Hour)).Write(private, certificate))
		}
		return must(smime.ReadKey(private, certificate))
	}
	p := &supplier{site: s, as: as, bridge: hubtest.FreeAddress(s.t), console: hubtest.FreeAddress(s.t)}
	ours := key("SUPPLIER", "ours").Certificate
	acme := &customer{Firm: must(firm.Start("ACME", s.t.TempDir(), "SUPPLIER", ours, p.bridge)), t: s.t}
	s.t.Cleanup(acme.Close)
	acme.Station.Keys = []smime.Key{key("ACME", "acme")}
	p.firms = map[string]*customer{"acme": acme}
	p.configure(p.as2To("acme", "", "", ""), "  maker: {"+takesAll+"}\n")
	p.open()
	return p, acme
}

// storeSecondFormats returns the rest of its work, which must come after the backup, so that only the partners have it.
func (s *site) storeSecondFormats() (afterBackup func()) {
	s.storePlainBackup()
	s.storeRNIF()
	s.add("hub", "party supplier", "party maker", "party shop --hosted")
	s.run(0, "synservice party add acme --stand-in-for supplier --data hub")
	s.fail("failure.proof")
	s.run(0, "synservice keys rotate --data hub")
	maker := s.serve(makerServes)
	supplier, acme := s.withBridge(asSupplier)

	s.write("secret.json", `{"item": "a secret"}`)
	s.run(0, sendSealed)
	s.write("invoice.xml", invoiceFor("INV-1", "119.00"))
	s.run(0, billMaker)

	s.write("maker/outbox/shop/3A4/hosted.json", order)
	shop := s.trader("shop", s.http)
	shop.awaits("id=hosted")
	shop.post("answers?id=hosted&wait=1m", confirmation).is(http.StatusOK, `"agreed":true`)
	s.read("maker/agreed/shop/3A4/hosted.json")
	s.write("shop.token", s.output("synservice token add ben --role reader --of shop --data hub"))
	s.write("supplier.token", s.ownToken("supplier", "anna", "reader"))

	s.write("count.yaml", "{process: count, incidents: true, tasks: {sum: {set: =input.quantity}}}")
	run := s.start(`partner process run count.yaml --input '{"qty": 3}' --id stuck` + asMaker)
	s.eventually("partner process status stuck"+asMaker, "a repair")
	run.signal(os.Interrupt)
	run.wait()

	s.write("invoice.edi", ourX12(5, invoiceSet("INV-2")))
	send := s.start("partner send invoice.edi --to acme --pip 3C3" + asSupplier)
	acme.answer(acme.gets("INV-2"), true)
	send.exits(0)
	s.run(0, "partner evidence INV-2 --out as2.proof"+asSupplier)
	// From here on the customer loses every message, so the acknowledgements of its orders stay open.
	acme.Behave(func(http.ResponseWriter, *firm.Message) { panic(http.ErrAbortHandler) })
	acme.send(firm.X12("ACME", "SUPPLIER", 71, orderSet("PO-71")))
	acme.gets("AK1*PO*71")
	s.run(0, "synservice backup --for-audit audit.backup"+asOperator)

	return func() {
		message := must(acme.Prepare(firm.X12("ACME", "SUPPLIER", 72, orderSet("PO-72")))).Message
		_, mdn := acme.post(message)
		s.write("as2.header", message.Header)
		s.write("as2.body", string(message.Body))
		s.write("as2.mdn", string(mdn.Body))
		s.read("erp/agreed/acme/3A19/PO-72.edi")
		s.write("erp/outbox/maker/3A4/later.json", order)
		s.read("erp/agreed/maker/3A4/later.json")
		s.read("maker/agreed/supplier/3A4/later.json")
		supplier.running.stop()
		maker.stop()
		must(0, os.RemoveAll(s.path("erp/agreed")))
		must(0, os.RemoveAll(s.path("maker/agreed")))
	}
}

// storePlainBackup keeps a hub without credentials, since only its backup has version 2. Its log has a shared write.
func (s *site) storePlainBackup() {
	plain := anotherSite(s.t)
	plain.startHub()
	supplier, acme := plain.withBridge(" --party supplier")
	acme.send(acme.interchange(orderSet("PO-1")))
	acme.gets("AK9*A")
	supplier.running.stop()
	nc, round := plain.connect(), 0
	hubtest.Eventually(s.t, "a write is shared", func() bool {
		round++
		var senders sync.WaitGroup
		for i := range 24 {
			name := fmt.Sprint("firm", i)
			body := outcome(fmt.Sprint("shared-", round), "failure", name, "buyer")
			senders.Go(func() { must(nc.Request("syn.outcome."+name, body, hubtest.Timeout)) })
		}
		senders.Wait()
		return plain.contains("hub/jetstream", sharedWrite)
	})
	plain.run(0, fmt.Sprint("partner watch --party buyer --count ", 24*round))
	plain.run(0, "synservice backup "+s.path("plain.backup"))
}

func (s *site) storeRNIF() {
	buyer := newGateway(anotherSite(s.t), "buyer", "000000001", "seller")
	seller := newGateway(anotherSite(s.t), "seller", "000000002", "buyer")
	buyer.connect(seller, "", takesAll, "")
	seller.connect(buyer, "", takesAll, "")
	seller.write("confirmation.xml", confirmationFor("NUMBER"))
	buyer.open(rejectsBad)
	seller.open(confirms)
	buyer.write("order.xml", orderFor("PO-1"))
	buyer.run(0, "partner send order.xml --to seller --pip 3A4 --out confirmation.xml"+buyer.as)
	buyer.proves("PO-1", "order.xml confirmation.xml")
	buyer.run(0, "synservice backup hub.backup"+asOperator)
	for _, name := range []string{"PO-1.proof", "order.xml", "confirmation.xml", "theirs.crt", "buyer.creds", "hub.backup"} {
		s.write("rnif/"+name, buyer.read(name))
	}
}

// openSecondFormats needs the fixture's hub to run, and to be on hold.
func (s *site) openSecondFormats() {
	s.run(0, "synservice audit audit.backup").prints("mismatches: 0")
	s.run(0, "partner verify failure.proof"+asBuyer).prints("failure")
	s.run(0, "partner verify as2.proof invoice.edi --certificate acme.crt"+asSupplier).prints(`a 997 that says "accepted"`)

	maker := s.serve(makerServes)
	supplier, acme := s.withBridge(asSupplier)
	s.run(0, "partner status later"+asMaker).prints("success")
	_, mdn := acme.post(smime.Entity{Header: s.read("as2.header"), Body: []byte(s.read("as2.body"))})
	if !bytes.Equal(mdn.Body, []byte(s.read("as2.mdn"))) {
		s.t.Error("a repeat gets another MDN")
	}
	// A bridge tries an acknowledgement for five days. Once the fixture is older, it tells a person instead.
	hubtest.Eventually(s.t, "the open acknowledgement has ended", func() bool {
		if len(acme.Messages) > 0 && strings.Contains(acme.gets("AK9*A").Document, "AK1*PO*71") {
			return true
		}
		return strings.Contains(s.output("partner attention"+asSupplier), "of its group 71 has not been confirmed")
	})

	s.run(0, sendSealed+" --out opened.json")
	s.holds("opened.json", confirmation)
	s.run(0, billMaker+" --id again").prints(`"duplicate_of":"INV-1"`)
	result := s.run(3, outcomeCommand("maker", "failure", "new", "supplier --json")).stdout.String()
	unsigned, signature := keys.Detach([]byte(strings.TrimSpace(result)))
	if must(keys.Verify(signature, unsigned)) != s.keyring("hub").Chain[1].Signing {
		s.t.Error("the hub does not sign with its second key")
	}

	s.run(0, "partner process list --state incident"+asMaker).prints("stuck")
	s.run(0, "partner process skip stuck sum"+asMaker)
	s.eventually("partner process status stuck"+asMaker, "(count): done")

	s.call("/v1/parties/shop/documents?id=hosted", "", "Authorization", "Bearer "+s.read("shop.token")).is(http.StatusOK, order)
	visit(s.t, "http://"+supplier.console).logIn(s.read("supplier.token"), "/").is(http.StatusOK, "anna")

	s.read("maker/agreed/supplier/3C3/again.xml")
	supplier.running.stop()
	maker.stop()
	s.holdsOnly("maker/agreed", "supplier/3C3/again.xml")
	s.holdsOnly("erp/agreed")

	plain := s.serveBackup("plain.backup")
	plain.run(0, "partner status PO-1 --party supplier").prints("success", "inferred")
	plain.run(0, "synservice audit").prints("mismatches: 0")
	if !plain.contains("hub/jetstream", sharedWrite) {
		s.t.Error("the log has no shared write")
	}

	rnif := s.serveBackup("rnif/hub.backup")
	must(0, os.CopyFS(rnif.dir, os.DirFS(s.path("rnif"))))
	rnif.run(0, "partner evidence PO-1 --out again.proof"+asBuyer)
	for _, proof := range []string{"PO-1.proof", "again.proof"} {
		rnif.run(0, "partner verify "+proof+" order.xml confirmation.xml --certificate theirs.crt"+asBuyer).
			prints("the digest of the request", "has the response in it")
	}
}

// serveBackup returns a new site whose hub is restored from a file of this one.
func (s *site) serveBackup(name string) *site {
	other := anotherSite(s.t)
	other.run(0, "synservice restore --data hub "+s.path(name))
	other.startHub()
	return other
}
