package integration

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

const (
	takesAll = `receive: {"*": {}}`
	// confirms is the seller's handler, which accepts an invoice or confirms an order, unless it has BAD in its id.
	confirms = `--exec 'case $SYN_ID in *BAD*) echo unwanted >&2; exit 3;; esac; sed "s/NUMBER/$SYN_ID/g" confirmation.xml'`
)

func TestTwoBridgesTradeOverRNIFInBothFormsOfEncryption(t *testing.T) {
	buyer, seller := newGateways(t)
	buyer.connect(seller, "names: {3a4: {version: V02.02, initiator-role: Purchaser}}", takesAll, "")
	seller.connect(buyer, "encrypted-part: container, base64: true, sign: sha-512", takesAll, "")
	buyer.open(rejectsBad)
	seller.open("")
	buyer.run(0, "partner bridge test seller --config partner.yaml").prints("its certificate", "its server answers")

	buyer.write("order.xml", orderFor("PO-1"))
	buyer.write("erp/attach/seller/3A4/PO-1/drawing ä.pdf", "%PDF-1.4\n\x00\r\xff\n")
	send := buyer.start("partner send order.xml --to seller --pip 3A4" + buyer.as)
	seller.holds("erp/pending/buyer/3A4/PO-1.xml", orderFor("PO-1"))
	seller.holds("erp/attachments/buyer/3A4/PO-1/1-drawing_ä.pdf", "%PDF-1.4\n\x00\r\xff\n")
	seller.write("erp/attach/buyer/3A4/PO-1~response/terms.txt", "net 30")
	seller.write("erp/respond/buyer/3A4/PO-1.xml", confirmationFor("PO-1"))
	send.exits(0)
	buyer.holds("erp/agreed/seller/3A4/PO-1.xml", confirmationFor("PO-1"))
	buyer.holds("erp/attachments/seller/3A4/PO-1~response/1-terms.txt", "net 30")
	buyer.holdsText("erp/attachments/seller/3A4/PO-1~response/.content-ids", "1-terms.txt\t")
	seller.holds("erp/agreed/buyer/3A4/PO-1.xml", orderFor("PO-1"))
	request, response := seller.gets(1, "request"), buyer.gets(1, "response")
	if got := fmt.Sprint(request.Encryption, " ", response.Encryption, " ", response.Service.Version, " ",
		response.Service.Message.ToService); got != "payload container V02.02 Purchaser Service" {
		t.Errorf("the messages have %q", got)
	}
	buyer.run(0, "partner status PO-1"+buyer.as).prints(request.Tracking(), request.Instance(), "from the bridge")
	for _, g := range []*gateway{buyer, seller} {
		g.write("order.xml", orderFor("PO-1"))
		g.write("confirmation.xml", confirmationFor("PO-1"))
	}
	buyer.proves("PO-1", "order.xml confirmation.xml").prints("the digest of the request", "has the response in it")
	seller.proves("PO-1", "order.xml confirmation.xml").prints("the digest of the response", "has the request in it")
	seller.run(3, "partner verify PO-1.proof --certificate ours.crt").printsErr("not pinned")

	// A repeat gets its acknowledgment again, and nothing else happens.
	seller.inbound.deliver(request)
	if again := buyer.gets(2, "ack"); !bytes.Equal(again.body, buyer.gets(1, "ack").body) {
		t.Error("a repeat gets another acknowledgment")
	}
	seller.write("invoice.xml", invoiceFor("INV-1", "10.00"))
	seller.run(0, "partner send invoice.xml --to buyer --pip 3C3"+seller.as)
	buyer.read("erp/agreed/seller/3C3/INV-1.xml")
	seller.proves("INV-1", "invoice.xml")
	buyer.proves("INV-1", "")
	buyer.run(0, "partner attention --check"+buyer.as)
	seller.run(0, "partner attention --check"+seller.as)
	seller.holdsOnly("erp/agreed", "buyer/3A4/PO-1.xml")

	request.header.Set("x-RN-Response-Type", "SYNC")
	if status := seller.inbound.deliver(request); status != http.StatusNotImplemented {
		t.Errorf("a synchronous request gets %d", status)
	}
}

func TestAFailureOverRNIFReachesTheOtherSideAsAnExceptionOrANotification(t *testing.T) {
	buyer, seller := newGateways(t)
	buyer.connect(seller, "", `receive: {3C3: {approval: true}}`, "")
	seller.connect(buyer, "", takesAll, "")
	seller.write("confirmation.xml", confirmationFor("NUMBER"))
	buyer.open("")
	seller.open(confirms)

	// The buyer still waits, so it gets an Exception, and no resend or correction follows.
	buyer.write("bad.xml", orderFor("PO-BAD"))
	buyer.run(3, "partner send bad.xml --to seller --pip 3A4"+buyer.as).prints("PRF.ACTN.GENERR", "unwanted").lacks("unanswered")
	buyer.run(0, "partner evidence PO-BAD --out proof"+buyer.as)
	buyer.run(0, "partner verify proof --certificate theirs.crt"+buyer.as).prints("an Exception that says")
	if got := buyer.gets(1, "exception"); got.Encryption == "" || !got.Signed {
		t.Error("the Exception is not protected as its action was")
	}
	seller.inbound.deliver(seller.gets(1, "request")) // as if both signals were lost
	buyer.gets(2, "exception")
	seller.write("note.xml", ubl("DespatchAdvice", "DN-1", "2026-03-03", ""))
	seller.run(3, "partner send note.xml --to buyer --pip 3B2"+seller.as).prints("UNP.MESG.SEQERR", "not accepted")
	buyer.attention("UNP.MESG.SEQERR")

	// The seller has finished by the time that the clerk rejects its invoice.
	seller.write("invoice.xml", invoiceFor("INV-1", "999.00"))
	seller.run(0, "partner send invoice.xml --to buyer --pip 3C3"+seller.as)
	buyer.read("erp/pending/seller/3C3/INV-1.xml")
	buyer.write("erp/reject/seller/3C3/INV-1.txt", "wrong <price> & more")
	seller.attention("wrong <price> & more")
	seller.run(0, "partner status INV-1"+seller.as).prints("success")
	buyer.gets(3, "ack") // two of the order, and one of the notification

	// Nothing of a test is booked in production.
	seller.running.stop()
	seller.connect(buyer, "usage: test", takesAll, "")
	seller.open(confirms)
	seller.write("invoice.xml", invoiceFor("INV-2", "1.00"))
	seller.run(3, "partner send invoice.xml --to buyer --pip 3C3"+seller.as).prints("only the usage Production")
	if sent, reported := len(seller.inbound.all("request")), len(buyer.inbound.all("0A1")); sent != 1 || reported != 0 {
		t.Errorf("%d requests and %d notifications have followed Exceptions", sent-1, reported)
	}
}

func TestALostAcknowledgmentOverRNIFIsShownAsDoubtOnBothSides(t *testing.T) {
	buyer, seller := newGateways(t)
	buyer.connect(seller, "", `receive: {3C3: {approval: true}}`, "")
	seller.connect(buyer, "", takesAll,
		"pips: [{code: 3A4, time-to-ack: 1s, retries: 1}, {code: 3C3, time-to-ack: 1s, retries: 1}]")
	seller.write("confirmation.xml", confirmationFor("NUMBER"))
	buyer.open(`--exec true`)
	seller.open(confirms)
	seller.inbound.filter(func(p posted) bool { return p.kind() != "ack" || p.PIP() == "0A1" })
	agreed := make(chan struct{})
	buyer.inbound.filter(func(p posted) bool {
		if p.kind() == "0A1" {
			select {
			case <-agreed:
			case <-t.Context().Done():
			}
		}
		return true
	})
	buyer.write("order.xml", orderFor("PO-1"))
	buyer.run(0, "partner send order.xml --to seller --pip 3A4"+buyer.as)
	close(agreed)
	seller.attention(`"cause":"unanswered"`)
	buyer.attention("too late for the success here")
	if first, second := buyer.gets(1, "response"), buyer.gets(2, "response"); !bytes.Equal(first.body, second.body) {
		t.Error("a resend has other bytes")
	}

	// A notification ends what still waits for a person. The same invoice can then come again, and is booked once.
	seller.write("invoice.xml", invoiceFor("INV-1", "10.00"))
	const bill = "partner send invoice.xml --to buyer --pip 3C3 --config partner.yaml"
	seller.run(3, bill+seller.as).prints("unanswered")
	buyer.holdsText("erp/failed/seller/3C3/INV-1.reason.txt", "notification of failure")
	seller.inbound.filter(nil)
	seller.run(1, bill+" --retry"+seller.as).printsErr("may have it already")
	seller.run(0, bill+" --retry --anyway --time-to-ack 1m"+seller.as)
	buyer.eventually("partner status INV-1"+buyer.as, "to accept or reject")
}

func (s *site) holdsText(name, text string) {
	s.t.Helper()
	if got := s.read(name); !strings.Contains(got, text) {
		s.t.Errorf("%s holds %q, which lacks %q", name, got, text)
	}
}

func TestAResponseAfterTheTimeToPerformGetsAnExceptionAndChangesNothing(t *testing.T) {
	buyer, seller := newGateways(t)
	buyer.connect(seller, "", "", "")
	seller.connect(buyer, "", takesAll, "")
	buyer.open("--exec true")
	seller.open("")
	seller.inbound.filter(func(p posted) bool { return p.kind() != "0A1" })
	buyer.write("order.xml", orderFor("PO-1"))
	const order = "partner send order.xml --to seller --pip 3A4"
	buyer.run(3, order+" --time-to-perform 8s"+buyer.as).prints("unanswered")
	buyer.run(1, order+" --retry"+buyer.as).printsErr("may have it already")
	seller.gets(1, "0A1")
	seller.write("erp/respond/buyer/3A4/PO-1.xml", confirmationFor("PO-1"))
	seller.holdsText("erp/failed/buyer/3A4/PO-1.reason.txt", "the instance has failed already")
	buyer.attention("has responded too late")
	buyer.holdsOnly("erp/agreed")
}

// Each kill comes when a number of the documents are through, so that the others are at every stage.
func TestTwoBridgesAgreeOnEverythingUnderLossDelayAndKills(t *testing.T) {
	buyer, seller := newGateways(t)
	const limits = "pips: [{code: 3A4, time-to-ack: 2s, retries: 15}, {code: 3C3, time-to-ack: 2s, retries: 15}]"
	buyer.connect(seller, "", takesAll, limits)
	seller.connect(buyer, "encrypted-part: container", takesAll, limits)
	seller.write("confirmation.xml", confirmationFor("NUMBER"))
	flags := map[*gateway]string{buyer: "--exec true", seller: confirms}
	var late sync.WaitGroup
	t.Cleanup(late.Wait)
	for g, flags := range flags {
		g.open(flags)
		// Each message is lost or held back once at most, so that the retries always suffice.
		var disturbed sync.Map
		g.inbound.filter(func(p posted) bool {
			if _, before := disturbed.LoadOrStore(p.Tracking(), true); before || rand.N(2) == 0 {
				return true
			}
			if rand.N(2) == 0 && t.Context().Err() == nil {
				late.Go(func() {
					time.Sleep(rand.N(3 * time.Second))
					g.inbound.deliver(p)
				})
			}
			return false
		})
	}
	const rounds, each = 6, 6
	taken := map[string]bool{}
	take := func(count int) {
		t.Helper()
		hubtest.Eventually(t, fmt.Sprint(count, " files are delivered"), func() bool {
			for g := range flags {
				for _, name := range g.files("erp/agreed") {
					if taken[name] {
						t.Fatalf("%s is delivered twice", name)
					}
					taken[name] = true
					must(0, os.Remove(g.path("erp/agreed/"+name)))
				}
				for _, name := range g.files("erp/failed") {
					t.Fatalf("%s has failed: %s", name, g.read("erp/failed/"+name))
				}
			}
			return len(taken) >= count
		})
	}
	for round := range rounds {
		for i := round * each; i < (round+1)*each; i++ {
			buyer.write(fmt.Sprint("erp/outbox/seller/3A4/N-", i, ".xml"), orderFor(fmt.Sprint("N-", i)))
			seller.write(fmt.Sprint("erp/outbox/buyer/3C3/N-", i, ".xml"), invoiceFor(fmt.Sprint("N-", i), "1.00"))
		}
		take(2*round*each + round%3)
		g := []*gateway{buyer, seller}[round%2]
		if round >= 4 {
			g.hub.kill()
			g.startHub()
		}
		g.running.kill()
		g.open(flags[g])
	}
	take(3 * rounds * each)
	hubtest.Eventually(t, "all invoices are sent", func() bool { return len(seller.files("erp/sent/buyer/3C3")) == rounds*each })
	for g := range flags {
		g.run(0, "partner attention --check"+g.as)
	}
}

func TestARestoreForgetsNoInstance(t *testing.T) {
	buyer, seller := newGateways(t)
	buyer.connect(seller, "", "", "")
	seller.connect(buyer, "", takesAll, "")
	buyer.open("--exec true")
	seller.open("")
	order := func(number string) {
		buyer.write("erp/outbox/seller/3A4/"+number+".xml", orderFor(number))
		seller.read("erp/pending/buyer/3A4/" + number + ".xml")
	}
	confirm := func(number string) {
		seller.write("erp/respond/buyer/3A4/"+number+".xml", confirmationFor(number))
		seller.read("erp/agreed/buyer/3A4/" + number + ".xml")
		buyer.read("erp/agreed/seller/3A4/" + number + ".xml")
	}
	for _, g := range []*gateway{buyer, seller} {
		g.run(0, "synservice backup backup --creds hub/operator.creds")
	}
	order("PO-1")
	confirm("PO-1")
	order("PO-2")
	buyer.restore()
	seller.restore()
	confirm("PO-2")
	instances := map[string]bool{}
	for _, p := range seller.inbound.all("request") {
		instances[p.Instance()] = true
	}
	if len(instances) != 2 {
		t.Errorf("two orders have had the instances %v", instances)
	}
	for _, g := range []*gateway{buyer, seller} {
		g.proves("PO-1", "")
		g.run(0, "partner attention --check"+g.as)
	}
}

func TestOnlyADocumentWithANumberIsBookedOnceAndOtherAttachmentsAreKept(t *testing.T) {
	buyer, seller := newGateways(t)
	buyer.connect(seller, "", takesAll, "")
	seller.connect(buyer, "", "", "")
	buyer.open("")
	seller.open("")
	seller.write("plain.json", `{"total": 100}`)
	seller.write("invoice.xml", invoiceFor("INV-1", "10.00"))
	seller.write("erp/attach/buyer/3C3/second try/hours.txt", "8")
	for id, file := range map[string]string{"M-1": "plain.json", "M-2": "plain.json", "INV-1": "invoice.xml"} {
		seller.run(0, "partner send "+file+" --to buyer --pip 3C3 --id "+id+seller.as)
	}
	hubtest.Eventually(t, "three are booked", func() bool { return len(buyer.files("erp/agreed")) == 3 })
	seller.run(0, "partner send invoice.xml --to buyer --pip 3C3 --id 'second try'"+seller.as)
	buyer.attention("with other attachments")
	if booked := buyer.files("erp/agreed"); len(booked) != 3 {
		t.Errorf("booked are %v", booked)
	}
	must(0, os.MkdirAll(seller.path("erp/attach/buyer/3C3/M-3/scans"), 0o700))
	seller.run(3, "partner send plain.json --to buyer --pip 3C3 --id M-3"+seller.as).prints("is no file")
}

func TestARestoreRevivesNoInstanceThatHasFailed(t *testing.T) {
	buyer, seller := newGateways(t)
	buyer.connect(seller, "", `receive: {3C3: {approval: true}}`, "")
	seller.connect(buyer, "", "", "")
	buyer.open("")
	seller.open("")
	buyer.run(0, "synservice backup backup --creds hub/operator.creds")
	bill := func(number, id string) {
		seller.write("invoice.xml", invoiceFor(number, "10.00"))
		seller.run(0, "partner send invoice.xml --to buyer --pip 3C3 --id "+id+seller.as)
		buyer.read("erp/pending/seller/3C3/" + number + ".xml")
	}
	bill("INV-1", "first")
	seller.write("erp/attach/buyer/3C3/second/hours.txt", "8")
	bill("INV-1", "second")
	buyer.attention("with other attachments") // so the second has been read
	buyer.write("erp/reject/seller/3C3/INV-1.txt", "not ours")
	seller.attention(`"id":"first"`)
	seller.attention(`"id":"second"`)
	buyer.restore()
	bill("INV-3", "last")
	buyer.run(0, "partner list"+buyer.as).prints("INV-3").lacks("attempt-2")
}
