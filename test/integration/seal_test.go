package integration

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

const (
	sealedOrder    = "partner send order.json --creds buyer.creds --to seller --pip 3A4 --seal --id "
	sellerConfirms = "partner serve --creds seller.creds --dir seller --exec 'cat confirmation.json'"
)

// forms returns a text, and what it is in base64 at each of the three offsets.
func forms(text string) (all [][]byte) {
	for skip := range 3 {
		part := text[skip:]
		all = append(all, base64.StdEncoding.AppendEncode(nil, []byte(part[:len(part)/3*3])))
	}
	return append(all, []byte(text))
}

// readable returns which texts are in the hub's folder, and which are in a backup. It stops the hub.
func (s *site) readable(texts ...string) (inFolder, inBackup []string) {
	s.t.Helper()
	s.run(0, "synservice backup search.backup"+asOperator)
	s.hub.stop()
	folder := []byte(s.hub.stderr.String())
	for _, file := range s.files("hub") {
		folder = append(folder, s.read("hub/"+file)...)
	}
	decoder := must(zstd.NewReader(nil))
	defer decoder.Close()
	backup := must(decoder.DecodeAll([]byte(s.read("search.backup")), nil))
	found := func(data []byte) []string {
		return slices.DeleteFunc(slices.Clone(texts), func(text string) bool {
			return !slices.ContainsFunc(forms(text), func(form []byte) bool { return bytes.Contains(data, form) })
		})
	}
	return found(folder), found(backup)
}

func (s *site) hubCannotRead(texts ...string) {
	s.t.Helper()
	if inFolder, inBackup := s.readable(texts...); len(inFolder)+len(inBackup) > 0 {
		s.t.Errorf("the hub's folder has %q, and a backup has %q", inFolder, inBackup)
	}
}

func (s *site) fingerprint(party string) string {
	shown := strings.Fields(s.run(0, "partner seal show --creds "+party+".creds").stdout.String())[1]
	if !regexp.MustCompile(`^[A-Z2-7]{4}(-[A-Z2-7]{4})+$`).MatchString(shown) {
		s.t.Errorf("%s is not written as the fingerprints of signing keys are", shown)
	}
	return shown
}

// eventuallyPrints repeats a command until it prints a text.
func (s *site) eventuallyPrints(line, text string) {
	s.t.Helper()
	hubtest.Eventually(s.t, line+" prints "+text, func() bool {
		p := s.start(line)
		p.wait()
		return strings.Contains(p.stdout.String(), text)
	})
}

// secretInvoice needs no samples, so that the tests of secrecy are never skipped.
const secretInvoice = `<Invoice xmlns="urn:oasis:names:specification:ubl:schema:xsd:Invoice-2"
    xmlns:cac="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
    xmlns:cbc="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2">
  <cbc:ID>2026-17</cbc:ID>
  <cbc:IssueDate>2026-03-02</cbc:IssueDate>
  <cac:OrderReference><cbc:ID>secret-of-a-reference</cbc:ID></cac:OrderReference>
  <cac:AccountingSupplierParty/><cac:AccountingCustomerParty/>
  <cac:LegalMonetaryTotal>
    <cbc:TaxInclusiveAmount currencyID="EUR">987654321.25</cbc:TaxInclusiveAmount>
    <cbc:PayableAmount currencyID="EUR">987654321.25</cbc:PayableAmount>
  </cac:LegalMonetaryTotal>
  <cac:InvoiceLine>
    <cbc:ID>1</cbc:ID>
    <cbc:LineExtensionAmount currencyID="EUR">987654321.25</cbc:LineExtensionAmount>
    <cac:Item/>
  </cac:InvoiceLine>
</Invoice>`

const secretiveHandler = `case "$SYN_ID" in
*rejected*) echo "secret-of-a-rejection" >&2; exit 3;;
faulty) echo "secret-of-a-fault" >&2; exit 1;;
later) exit 202;;
esac
echo '{"price": "secret-of-a-response"}'
`

// tradeSecrets sends a document along every path on which its content could reach the hub, and returns the secrets.
func (s *site) tradeSecrets(seal bool) []string {
	s.write("handler.sh", secretiveHandler)
	s.write("firm.yaml", fmt.Sprintf(`counterparts: {"*": {seal: %t, receive: {"*": {}}}}`, seal))
	s.write("order.json", `{"item": "secret-of-a-request"}`)
	s.write("large.json", `{"item": "secret-of-a-large-one", "pad": "`+strings.Repeat("x", 600<<10)+`"}`)
	s.write("invoice.xml", secretInvoice)
	address := hubtest.FreeAddress(s.t)
	s.serve("partner serve --creds seller.creds --dir seller --exec 'sh handler.sh'")
	s.serve("partner serve --creds buyer.creds --dir buyer --config firm.yaml --http " + address)
	send := fmt.Sprintf("partner send --creds buyer.creds --to seller --seal=%t ", seal)

	s.run(0, send+"order.json --pip 3A4 --id small --out response.json")
	s.holds("seller/agreed/buyer/3A4/small.json", s.read("order.json"))
	s.holds("response.json", `{"price": "secret-of-a-response"}`+"\n")
	s.run(0, "partner send order.json --creds buyer.creds --to seller --pip 3A4 --id small") // a repeat without the flag
	s.run(0, send+"large.json --pip 3A4 --id large")
	s.holds("seller/agreed/buyer/3A4/large.json", s.read("large.json"))
	s.run(0, send+"invoice.xml --pip 3C3 --id invoice")
	s.run(0, "partner evidence small --creds seller.creds --out small.evidence")
	s.run(0, "partner verify small.evidence order.json response.json --creds buyer.creds")
	s.write("books.csv", "id,status,amount\ninvoice,success,1.00\n")
	s.run(3, "partner reconcile books.csv --amount-column amount --partial --check --creds seller.creds").prints("987654321.25")

	for _, code := range []string{"3A4", "3C3"} {
		s.run(3, send+"order.json --id rejected --pip "+code).prints("secret-of-a-rejection")
		for _, folder := range []string{"buyer/failed/seller/", "seller/failed/buyer/"} {
			if got := s.read(folder + code + "/rejected.reason.txt"); !strings.Contains(got, "secret-of-a-rejection") {
				s.t.Errorf("%s has the reason %q", folder, got)
			}
		}
	}
	s.run(3, "partner send order.json --creds buyer.creds --to seller --pip 3C3 --id rejected --retry")
	s.run(0, "partner attention --creds buyer.creds").prints("secret-of-a-rejection")
	s.run(4, send+"order.json --pip 3A4 --id faulty --wait 0")
	s.eventuallyPrints("partner attention --json --creds seller.creds", `"cause":"fault"`)
	s.run(4, send+"order.json --pip 3A4 --id later --wait 0")
	s.read("seller/pending/buyer/3A4/later.json")
	s.start("partner withdraw later --creds buyer.creds --reason secret-of-a-withdrawal").wait()
	s.read("seller/failed/buyer/3A4/later.reason.txt")
	s.run(0, "partner status later --creds seller.creds").prints("secret-of-a-withdrawal")

	s.write("buyer/outbox/seller/3A4/dropped.json", `{"item": "secret-of-the-outbox"}`)
	s.read("buyer/agreed/seller/3A4/dropped.json")
	s.write("buyer/outbox/seller/3C3/broken.xml", `<secret-of-a-finding></other>`)
	s.read("buyer/failed/seller/3C3/broken~not-taken.reason.txt")
	s.trader("buyer", address).post("conversations?to=seller&pip=3C3&id=posted&wait=1m", `{"item": "secret-over-http"}`).
		is(http.StatusOK, `"agreed":true`)
	s.run(0, "synservice audit"+asOperator)
	return []string{
		"secret-of-a-request", "secret-of-a-response", "secret-of-a-large-one", "987654321.25", "secret-of-a-rejection",
		"secret-of-a-fault", "secret-of-a-withdrawal", "secret-of-the-outbox", "secret-of-a-finding", "secret-over-http",
		"secret-of-a-reference",
	}
}

func TestNeitherTheHubsFolderNorABackupHasTheTextOfSealedDocuments(t *testing.T) {
	s := securedSite(t)
	secrets := s.tradeSecrets(true)
	s.hubCannotRead(append(secrets, strings.TrimSpace(s.read("buyer.seal/identities.txt")))...)
	if mode := must(os.Stat(s.path("buyer.seal/identities.txt"))).Mode().Perm(); mode != 0o600 {
		t.Errorf("the identities have mode %o", mode)
	}
}

func TestTheSameSearchFindsEveryTextWithoutSealing(t *testing.T) {
	s := securedSite(t)
	secrets := s.tradeSecrets(false)
	if inFolder, inBackup := s.readable(secrets...); !slices.Equal(inFolder, secrets) || !slices.Equal(inBackup, secrets) {
		t.Errorf("of %q, the hub's folder has only %q, and a backup %q", secrets, inFolder, inBackup)
	}
}

func TestAReceiverCanDemandSealingAndStillKnowsDuplicates(t *testing.T) {
	s := securedSite(t)
	s.write("invoice.xml", secretInvoice)
	s.write("seller.yaml", `counterparts: {buyer: {seal: true, receive: {3C3: {duplicates: refuse}}}}`)
	s.serve(sellerConfirms + " --config seller.yaml")
	const send = "partner send invoice.xml --creds buyer.creds --to seller --pip 3C3 "
	s.run(3, send+"--id I-1").prints("accepts only sealed documents", "--seal")
	s.run(0, send+"--id I-1 --retry --seal")
	s.run(3, send+"--id I-2 --seal").prints("duplicate")
	s.run(0, "partner status I-1 --creds seller.creds").prints("sealed:")
}

func TestAChangedKeyStopsTheExchangeUntilAPersonAcceptsIt(t *testing.T) {
	s := securedSite(t)
	s.run(1, sealedOrder+"PO-1").printsErr("seller has published no sealing key", "partner serve")
	s.serve(sellerConfirms)
	first := s.fingerprint("seller")
	s.run(0, "partner seal show seller --creds buyer.creds").prints(first + " unpinned")
	s.run(0, sealedOrder+"PO-1")

	// The operator has a copy of the credentials, and publishes a key of its own.
	s.write("operator/seller.creds", s.read("seller.creds"))
	s.run(0, "partner seal new --lost --creds operator/seller.creds")
	s.run(1, sealedOrder+"PO-2").printsErr("key of seller has changed", "partner seal accept")
	s.run(0, sealedOrder+"PO-1")
	s.run(3, "partner attention --check --creds buyer.creds").prints("key-changed", "seller")
	s.run(1, "partner seal accept seller "+first+" --creds buyer.creds").printsErr("nothing is pinned")
	s.run(0, "partner seal show seller --creds buyer.creds").prints(first+" pinned", "changed")
	s.run(1, sealedOrder+"PO-2")

	s.run(0, "partner seal new --lost --creds seller.creds")
	s.run(0, "partner seal accept seller "+s.fingerprint("seller")+" --creds buyer.creds")
	s.run(0, "partner attention --check --creds buyer.creds")
	s.run(0, sealedOrder+"PO-2")

	// A receiver holds the document of a sender with a new key, and says so.
	s.run(0, "partner seal new --creds buyer.creds")
	waiting := s.start(sealedOrder + "PO-3")
	s.eventuallyPrints("partner status PO-3 --creds buyer.creds", "yet to accept the new sealing key")
	s.run(3, "partner attention --check --creds seller.creds").prints("key-changed", "buyer")
	s.run(0, "partner seal accept buyer "+s.fingerprint("buyer")+" --creds seller.creds")
	waiting.exits(0)
	s.run(0, sealedOrder+"PO-1 --out old.json")
	s.holds("old.json", confirmation)
}

func TestASecondMachineDoesNotReplaceThePublishedKey(t *testing.T) {
	s := securedSite(t)
	first := s.fingerprint("seller")
	s.write("second/seller.creds", s.read("seller.creds"))
	s.serve("partner serve --creds second/seller.creds --dir second/seller --exec 'cat confirmation.json'").
		printsErr("lacks the sealing key")
	s.run(1, "partner seal new --creds second/seller.creds").printsErr("copy the folder", "--lost")
	s.run(0, "partner seal show seller --creds buyer.creds").prints(first)

	waiting := s.start(sealedOrder + "PO-1")
	s.eventuallyPrints("partner attention --creds seller.creds", "lacks the sealing key")
	s.write("second/seller.seal/identities.txt", s.read("seller.seal/identities.txt"))
	waiting.exits(0)
}

func TestALostKeyCostsTheHubsCopiesAndFailsWhatWasOnItsWay(t *testing.T) {
	s := securedSite(t)
	seller := s.serve(sellerConfirms)
	s.run(0, sealedOrder+"PO-1")
	s.holds("seller/agreed/buyer/3A4/PO-1.json", order)
	seller.stop()
	s.run(4, sealedOrder+"PO-2 --wait 0")
	must(0, os.Remove(s.path("seller.seal/identities.txt")))
	s.run(0, "partner seal new --lost --creds seller.creds")
	s.serve(sellerConfirms)
	s.run(3, sealedOrder+"PO-2").prints("sealed for a key that seller does not have")
	s.read("seller/failed/buyer/3A4/PO-2.reason.txt")
	s.run(0, "partner evidence PO-1 --creds seller.creds --out PO-1.evidence")
	s.run(0, "partner verify PO-1.evidence order.json confirmation.json --creds seller.creds")
	s.run(0, "partner seal accept seller "+s.fingerprint("seller")+" --creds buyer.creds")
	s.run(0, sealedOrder+"PO-2 --retry")
}

func TestAFolderThatCannotBeWrittenStopsOnlySealing(t *testing.T) {
	s := securedSite(t)
	const unwritable = " --seal-keys order.json/keys" // permissions would not stop root
	s.serve(sellerConfirms + unwritable).printsErr("cannot receive sealed documents")
	s.run(0, "partner send order.json --creds buyer.creds --to seller --pip 3A4 --id PO-1"+unwritable)
	s.run(1, sealedOrder+"PO-2"+unwritable).printsErr("order.json/keys")
	s.run(1, sealedOrder+"PO-2").printsErr("seller has published no sealing key")
}

func TestSealedConversationsWithTheSameIdsKeepTheirBooksThroughRestores(t *testing.T) {
	m := &market{site: newSite(t), secured: true, firms: map[string]*process{}, taken: map[string]string{}}
	m.write("handler.sh", handlerScript)
	m.write("firm.yaml", strings.Replace(firmConfig, "{receive:", "{seal: true, receive:", 1))
	m.add("hub", "party buyer", "party rival", "party seller")
	m.startHub()
	m.write("operator.creds", m.read("hub/operator.creds"))
	m.backUp("keyless")
	m.open("buyer", "rival", "seller")
	ended, clerk := deals("buyer", "ended"), deal{"buyer", "seller", "3A9", "pending-at-backup"}
	m.send(append(ended, clerk)...)
	m.awaitEnds(ended...)
	m.read(clerk.atReceiver("pending"))
	m.backUp("later")

	lost := slices.Concat(deals("buyer", "lost"), deals("rival", "lost"), []deal{{"buyer", "seller", "3A4", "large"}})
	waiting := deal{"rival", "seller", "3A9", "large-and-pending"}
	m.write(clerk.atReceiver("respond"), confirmation)
	m.send(append(lost, waiting)...)
	m.awaitEnds(append(lost, clerk)...)
	m.read(waiting.atReceiver("pending"))

	m.restore("later")
	m.awaitHandBack(1, "buyer", "rival", "seller")
	m.restore("keyless")
	m.awaitHandBack(2, "buyer", "rival", "seller")
	m.write(waiting.atReceiver("respond"), confirmation)
	after := deals("rival", "after")
	m.send(after...)
	m.sameBooks(slices.Concat(ended, lost, after, []deal{clerk, waiting})...)
	m.run(0, "partner status lost-bad --pip 3C3 --creds rival.creds").prints("unwanted")
	m.write("hub/operator.creds", m.read("operator.creds"))
	m.hubCannotRead("padding", `"confirmation"`, "unwanted")
}

func TestAReceiverOfTheFirstReleaseFailsASealedDocumentAndIsHandedNothing(t *testing.T) {
	s := securedSite(t)
	s.write("large.json", `{"pad": "`+strings.Repeat("x", 600<<10)+`"}`)
	s.withFirstRelease().serve("partner serve --creds seller.creds --dir seller --exec 'touch called'")
	s.run(1, sealedOrder+"PO-1").printsErr("published no sealing key", "0.1.0")
	s.fingerprint("seller") // a newer command publishes a key, and the server stays behind
	s.run(3, sealedOrder+"PO-1").prints("seller runs release 0.1.0")
	s.run(3, strings.Replace(sealedOrder, "order.json", "large.json", 1)+"PO-2").prints("seller runs release 0.1.0")
	s.holdsOnly("seller/agreed")
	if _, err := os.Stat(s.path("called")); err == nil {
		t.Error("the handler has been called")
	}
}

func TestAHubOfTheFirstReleaseCarriesPlainDocumentsAndRefusesSealedOnes(t *testing.T) {
	s := newSite(t)
	s.write("order.json", order)
	s.write("confirmation.json", confirmation)
	old := s.withFirstRelease()
	old.add("hub", "party buyer", "party seller")
	old.startHub()
	s.serve(sellerConfirms)
	s.run(1, sealedOrder+"PO-1").printsErr("the hub is too old")
	s.run(0, sealedOrder+"PO-1 --seal=false")
}

func TestNothingIsSealedForAHostedPartyOrThroughABridge(t *testing.T) {
	s := hostedSite(t, "shop")
	s.run(1, ordersFromShop+" --id PO-1 --seal").printsErr("shop is a hosted party", "seal: false")
	s.fingerprint("buyer")
	s.trader("shop", s.http).post("conversations?to=buyer&pip=3C3&id=I-1&seal=true", order).is(http.StatusForbidden, "hosted")
	s.write("buyer.yaml", `counterparts: {"*": {seal: true}, shop: {seal: false}}`)
	s.run(4, ordersFromShop+" --id PO-1 --config buyer.yaml --wait 0")

	s.run(0, "synservice party add retailer --data hub --stand-in-for buyer")
	s.run(1, "partner send order.json --creds buyer.creds --to retailer --pip 3C3 --id I-1 --seal").printsErr("through a bridge")
	s.write("bridge.yaml", `counterparts: {retailer: {seal: true, bridge: {}}}`)
	s.run(1, "partner serve --creds buyer.creds --dir buyer --config bridge.yaml").printsErr("cannot be sealed")
}

const (
	answeringProcess = `process: sell
start: {answer: confirm}
tasks:
  confirm:
    answer:
      pip: 3A4
      response: {confirmed: true}
`
	orderingProcess = `process: buy
tasks:
  order:
    send: {pip: 3A4, to: seller, document: {item: bearing}}
`
)

func TestProcessesAndObjectsMixWithSealedDocumentsOnlyIfTheConfigurationSaysSo(t *testing.T) {
	s := securedSite(t)
	s.write("order.json", `{"item": "secret-of-an-order"}`)
	s.write("invoice.json", `{"item": "secret-of-an-invoice"}`)
	s.write("sell.yaml", answeringProcess)
	s.write("buy.yaml", orderingProcess)
	const counterparts = `counterparts: {"*": {seal: true, mix-with-processes: %t, receive: {"*": {}}}}` + "\n"
	configure := func(mix bool) {
		s.write("buyer.yaml", fmt.Sprintf(counterparts, mix))
		s.write("seller.yaml", fmt.Sprintf(counterparts, mix)+"processes: [sell.yaml]\n")
	}
	const (
		serve = "partner serve --creds seller.creds --dir seller --config seller.yaml"
		run   = "partner process run buy.yaml --creds buyer.creds --config buyer.yaml --id "
		tie   = "partner object tie T --creds buyer.creds --pip 3C3 --to seller --id "
	)
	configure(false)
	seller := s.serve(serve)
	s.run(3, sealedOrder+"PO-1").prints("mix-with-processes")
	s.run(3, run+"PO-2").printsErr("mix-with-processes")
	// No process takes the invoice, and its end still goes to the engine.
	s.run(0, "partner send invoice.json --creds buyer.creds --to seller --pip 3C3 --id I-1 --seal")
	s.read("seller/agreed/buyer/3C3/I-1.json")
	s.run(1, tie+"I-1").printsErr("mix-with-processes")
	s.run(1, tie+"I-2 --config buyer.yaml").printsErr("mix-with-processes")
	seller.stop()
	s.hubCannotRead("secret-of-an-order", "secret-of-an-invoice")

	configure(true)
	s.startHub()
	s.serve(serve)
	s.run(0, sealedOrder+"PO-3")
	s.run(0, run+"PO-4").prints("confirmed")
	s.run(0, tie+"I-2 --config buyer.yaml")
}

func TestAKeyThatHasReplacedALostOneOutlastsARestoreAndAnEditor(t *testing.T) {
	s := securedSite(t)
	s.fingerprint("seller")
	s.run(0, "synservice backup hub.backup"+asOperator)
	must(0, os.RemoveAll(s.path("seller.seal")))
	s.run(0, "partner seal new --lost --creds seller.creds")
	second := s.fingerprint("seller")
	s.run(0, "partner seal accept seller "+second+" --creds buyer.creds")
	s.hub.stop()
	s.run(0, "synservice restore hub.backup --data restored")
	s.serve("synservice serve --data restored --http '' --listen " + s.listen)
	s.run(0, "synservice resume"+asOperator)

	for _, name := range []string{"seller.seal/identities.txt", "buyer.seal/seller.pin"} {
		s.write(name, "\ufeff"+strings.ReplaceAll(s.read(name), "\n", "\r\n"))
	}
	s.run(1, "partner seal show --creds seller.creds").printsErr("partner seal publish")
	s.run(0, "partner seal publish --creds seller.creds").prints(second)
	s.serve(sellerConfirms)
	s.run(0, sealedOrder+"PO-1")
	s.run(0, "synservice changes"+asOperator).prints("sealing key")
}
