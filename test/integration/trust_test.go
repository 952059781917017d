package integration

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/testenv"
)

const asOperator = " --creds hub/operator.creds"

// add adds members, such as "party buyer --must-sign". Each gets the file NAME.creds.
func (s *site) add(dir string, members ...string) {
	s.t.Helper()
	for _, member := range members {
		s.run(0, fmt.Sprintf("synservice %s --data %s --out %s.creds", strings.Replace(member, " ", " add ", 1), dir, strings.Fields(member)[1]))
	}
}

func securedSite(t *testing.T) *site {
	s := newSite(t)
	s.write("order.json", order)
	s.write("confirmation.json", confirmation)
	s.add("hub", "party buyer", "party seller", "listener shipper")
	s.startHub()
	return s
}

func outcomeCommand(party, verdict, id, with string) string {
	return fmt.Sprintf("partner outcome %s --creds %s.creds --id %s --with %s", verdict, party, id, with)
}

func TestANewPartnerGoesFromItsFileToAnAgreedInvoiceInTwoCommandsOverTLS(t *testing.T) {
	s := newSite(t)
	invoice := s.sample("invoice.xml", "ubl/en16931/ubl-tc434-example4.xml")
	s.add("hub", "party buyer")
	s.hub = s.serve("synservice serve --tls --data hub --listen " + s.listen + " --http " + s.http)
	s.add("hub", "party newcomer")
	s.env = append(s.env, "NATS_URL=")

	s.serve("partner serve --creds buyer.creds --dir buyer --server " + s.listen)
	s.run(0, "partner send invoice.xml --creds newcomer.creds --to buyer --pip 3C3 --id I-1")
	s.holds("buyer/agreed/newcomer/3C3/I-1.xml", invoice)

	if file := s.read("newcomer.creds"); !strings.Contains(file, "server: tls://") {
		t.Errorf("the file does not demand TLS:\n%s", file)
	}
	s.run(1, "partner watch --party buyer --server "+s.listen).printsErr("certificate", "--creds")
	s.run(0, testenv.Tool(t, "curl")+" -fsS --cacert newcomer.creds https://"+s.http+"/readyz").prints("ready")
}

func TestSecretsAreOnlyInFilesThatTheirOwnerAloneCanRead(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice backup hub.backup"+asOperator)
	shown := s.hub.stderr.String() + s.run(0, "synservice party list --data hub --json").stdout.String() + s.run(0, "synservice nats-config --data hub").stdout.String()
	for _, file := range []string{"buyer.creds", "hub/operator.creds", "hub/trust.json", "hub.backup"} {
		if mode := must(os.Stat(s.path(file))).Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has mode %o", file, mode)
		}
	}
	secrets := map[string]bool{}
	for word := range strings.FieldsFuncSeq(s.read("buyer.creds")+s.read("hub/trust.json"), func(r rune) bool { return strings.ContainsRune(" \n\"", r) }) {
		if strings.HasPrefix(word, "SU") && len(word) == 58 || strings.HasPrefix(word, "syn_") {
			secrets[word] = true
			if strings.Contains(shown, word) {
				t.Errorf("a secret is shown in\n%s", shown)
			}
		}
	}
	if len(secrets) != 4 {
		t.Errorf("looked for %d secrets, want two seeds, a token and the hub's seed", len(secrets))
	}
}

func TestARunningHubStartsToDemandCredentialsAndKeepsItsWork(t *testing.T) {
	s := tradingSite(t)
	s.run(4, buyerSuccess+"PO-1 --wait 0")
	s.run(4, sendInvoice+" --wait 0")
	anonymous := s.start("partner watch --party buyer")
	s.add("hub", "party buyer", "party seller")
	anonymous.exits(1)
	s.run(1, buyerSuccess+"PO-2").printsErr("--creds")
	s.run(1, "synservice list").printsErr("--creds")
	s.run(1, "synservice list --creds buyer.creds").printsErr("operator")
	s.run(1, sellerSuccess+"PO-1 --creds buyer.creds").printsErr("cannot act as seller")

	s.run(0, outcomeCommand("seller", "success", "PO-1", "buyer"))
	s.serve(serveSeller + " --creds seller.creds")
	s.run(0, sendInvoice+" --creds buyer.creds")
	s.run(0, "synservice audit"+asOperator)
}

func TestUnknownAndBarredRecipientsAreRefusedAtOnce(t *testing.T) {
	s := securedSite(t)
	s.add("hub", "party rival --trades-with seller")
	const send = "partner send order.json --creds buyer.creds --pip 3C3 --id I-1 --to "
	s.refuses([]errorCase{
		{1, outcomeCommand("buyer", "success", "A", "sellr"), "does not know sellr", "operator"},
		{1, outcomeCommand("buyer", "success", "A", "seller --notify shiper"), "does not know shiper", "operator"},
		{1, outcomeCommand("buyer", "success", "A", "shipper"), "no say", "notify"},
		{1, outcomeCommand("buyer", "success", "A", "rival"), "may not trade", "operator"},
		{1, outcomeCommand("shipper", "success", "A", "buyer"), "no say", "partner watch"},
		{1, send + "sellr", "does not know sellr", "operator"},
		{1, send + "rival", "may not trade", "operator"},
		{1, send + "seller --notify shiper", "does not know shiper", "operator"},
		{1, "synservice party add buyer --data hub --out other.creds", "exists", "rotate"},
		{1, "synservice party add other --data hub --out buyer.creds", "exists", "--out"},
		{1, "synservice party revoke shipper --data hub", "kind listener", ""},
		{1, "synservice party list --data elsewhere", "no members", "--data"},
	})
	s.run(0, "synservice party set rival --data hub --trades-with ''")
	s.run(4, outcomeCommand("buyer", "success", "A", "rival --wait 0"))
	s.run(0, "partner status A --creds rival.creds").prints("awaited")
	s.run(1, "partner status A --creds seller.creds").printsErr("no conversation or agreement")
}

func TestKeysOverlapAndOldEvidenceStillVerifies(t *testing.T) {
	s := securedSite(t)
	s.run(4, outcomeCommand("buyer", "success", "PO-1", "seller --wait 0"))
	s.run(0, "synservice party rotate buyer --data hub --out new.creds")
	s.run(0, outcomeCommand("seller", "success", "PO-1", "buyer"))
	s.run(0, outcomeCommand("buyer", "success", "PO-1", "seller"))
	s.run(0, outcomeCommand("new", "success", "PO-1", "seller"))
	s.run(0, "partner evidence PO-1 --creds new.creds --out proof")

	watch := s.start("partner watch --creds buyer.creds").prints("PO-1")
	s.run(0, "synservice party rotate buyer --data hub --out newest.creds --overlap 300ms")
	watch.exits(1)
	s.run(1, outcomeCommand("new", "success", "PO-1", "seller")).printsErr("does not accept")
	s.run(0, "partner verify proof --creds newest.creds").prints("buyer    success", "signed with its pinned key")

	s.run(0, "synservice party revoke buyer --data hub")
	s.run(1, outcomeCommand("newest", "success", "PO-1", "seller")).printsErr("revoked")
	s.run(0, "synservice party list --data hub").prints("revoked")
	s.run(1, "synservice party add buyer --data hub --out back.creds").printsErr("--again")
	s.run(0, "synservice party add buyer --data hub --out back.creds --again")
	s.run(0, outcomeCommand("back", "success", "PO-1", "seller"))
}

func TestEvidenceProvesWhoAgreedToWhichBytesOffline(t *testing.T) {
	s := securedSite(t)
	s.write("seller.keys", s.run(0, "partner keys --new --creds seller.creds").stdout.String())
	s.write("buyer.keys", s.run(0, "partner keys --creds buyer.creds").stdout.String())
	s.write("large.json", `{"pad": "`+strings.Repeat("x", 600<<10)+`"}`)
	s.serve("partner serve --creds seller.creds --dir seller --exec 'cat large.json'")
	s.run(0, sendOrder+" --creds buyer.creds --notify shipper")
	s.run(0, "partner evidence PO-1 --creds buyer.creds --out proof")
	if theirs := s.run(0, "partner evidence PO-1 --creds seller.creds").stdout.String(); theirs != s.read("proof") {
		t.Errorf("the seller's evidence is\n%sand the buyer's\n%s", theirs, s.read("proof"))
	}
	s.run(0, "partner evidence PO-1 --creds shipper.creds --out heard")
	s.hub.stop()

	const verify = "partner verify --keys buyer.keys --keys seller.keys "
	if out := s.run(0, verify+"proof order.json large.json").prints("valid: success", "is order.json", "is large.json").stdout.String(); strings.Count(out, "signed with its pinned key") != 2 {
		t.Errorf("want both signatures in\n%s", out)
	}
	s.run(0, verify+"heard")
	s.run(0, "partner verify proof --creds buyer.creds").prints("pin its key")
	s.run(3, verify+"proof confirmation.json").printsErr("confirmation.json")
	s.run(3, verify+"proof confirmation.json --json").prints(`{"valid":false,"reason":"proof does not prove`)
	s.run(3, verify+"order.json --json").prints(`{"valid":false,"reason":"order.json proves nothing`)
	s.run(2, "partner verify proof").printsErr("no key of the hub")
	s.write("wrong.keys", strings.Replace(s.read("buyer.keys"), "buyer", "seller", 1))
	s.run(3, "partner verify proof --keys wrong.keys").printsErr("not a pinned key of seller")
}

func TestResultsThatAreHandedBackAreReinstatedBeforeAnythingExpires(t *testing.T) {
	s := securedSite(t)
	var id string
	attempts, deadline := s.backUpWhileOpen(asOperator, func(attempt int) []string {
		id = "PO-1-" + strconv.Itoa(attempt)
		return []string{outcomeCommand("buyer", "success", id, "seller --notify shipper")}
	})
	first := s.start(outcomeCommand("seller", "success", id, "buyer --json"))
	code := first.wait() // success, unless the machine is very slow; whichever it is must come back
	s.write("kept", first.stdout.String())
	s.run(3, outcomeCommand("buyer", "failure", "PO-2", "seller"))
	s.run(0, "partner evidence PO-2 --creds seller.creds --out proof")
	s.hub.kill()
	hubtest.Eventually(t, "the deadline has passed", func() bool { return time.Now().After(deadline) })

	must(0, os.Rename(s.path("hub"), s.path("lost")))
	s.run(0, "synservice restore hub.backup --data hub")
	s.startHub()
	s.run(1, "synservice resume").printsErr("--creds")
	s.write("forged", strings.Replace(s.read("kept"), strconv.Quote(id), `"PO-3"`, 1))
	s.run(1, "partner reinstate forged --creds seller.creds").printsErr("not signed by this hub")
	s.run(0, "partner reinstate kept proof --creds seller.creds")
	s.run(0, "synservice resume --creds lost/operator.creds")

	if again := s.run(code, outcomeCommand("buyer", "success", id, "seller --json")); again.stdout.String() != s.read("kept") {
		t.Errorf("the buyer gets %s, and the seller had %s", again.stdout.String(), s.read("kept"))
	}
	s.write("feed", s.run(0, "partner watch --creds shipper.creds --json --count "+strconv.Itoa(attempts)).prints(id).stdout.String())
	s.run(0, "partner reinstate feed --creds shipper.creds")
	s.run(3, outcomeCommand("buyer", "failure", "PO-2", "seller"))
	s.run(0, "synservice audit --creds lost/operator.creds")
}

func TestOnlyItsReadersReadATopic(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice topic add orders --data hub --readers shipper")
	s.run(3, outcomeCommand("buyer", "failure", "PO-1", "seller --notify orders"))
	s.run(0, "partner watch --creds shipper.creds --topic orders --count 1").prints("PO-1")
	s.run(1, "partner watch --creds seller.creds --topic orders").printsErr("may not read")
	s.run(1, "partner watch --creds shipper.creds --topic buyer").printsErr("may not read")
	s.call("/v1/parties/seller/results?topic=orders", "", "Authorization", s.token("seller.creds")).is(http.StatusForbidden, `"forbidden"`, "may not read")
}

func TestTheNATSConfigurationComesAsJSONToo(t *testing.T) {
	s := newSite(t)
	s.add("hub", "party buyer")
	var got map[string]string
	must(0, json.Unmarshal([]byte(s.run(0, "synservice nats-config --data hub --json").stdout.String()), &got))
	if want := s.run(0, "synservice nats-config --data hub").stdout.String(); got["config"] != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAListenerSaysWhichPartiesAndRuleItMeans(t *testing.T) {
	s := startSite(t)
	s.run(2, buyerSuccess+"PO-1 --rule any").printsErr("absolute deadline")
	terms := " --id PO-1 --notify shipper --deadline " + time.Now().Add(time.Hour).Format(time.RFC3339)
	s.run(0, "partner outcome success --party forger --with buyer,seller --rule any"+terms)
	s.run(4, "partner outcome success --party buyer --with a,b,c --wait 0 --rule 'Buyer and 2 of (c, b, a)'"+terms)
	s.run(4, "partner outcome failure --party a --with buyer,b,c --wait 0 --rule '2 of (a,b,c) and buyer'"+terms)
	s.run(3, "partner outcome failure --party b --with buyer,a,c --rule '2 of (a,b,c) and buyer'"+terms)
	s.run(3, "partner outcome failure --party buyer --with seller"+terms)
	for flags, want := range map[string]int{"": 3, "--rule any": 1, "--rule '*' --parties a,b,c,buyer": 2, "--rule 'buyer and 2 of (b,a,c)'": 2} {
		if got := s.run(0, "partner watch --party shipper --count 1 --json "+flags).lines(); got[0].Position != want {
			t.Errorf("%q shows %v, want position %d", flags, got, want)
		}
	}
	s.run(0, "synservice audit")
}

func TestAnExistingNATSWorksWithThePrintedConfiguration(t *testing.T) {
	s := newSite(t)
	s.write("order.json", `{"pad": "`+base64.StdEncoding.EncodeToString(make([]byte, 500<<10))+`"}`)
	s.add("hub", "party buyer", "party seller")
	s.write("nats.conf", fmt.Sprintf("listen: %s\njetstream {store_dir: %q, sync_interval: always, max_file_store: 1TB}\n%s", s.listen, s.path("nats"), s.run(0, "synservice nats-config --data hub").stdout.String()))
	options := must(server.ProcessConfigFile(s.path("nats.conf")))
	options.NoSigs, options.NoLog = true, true
	nats := must(server.NewServer(options))
	nats.Start()
	defer nats.WaitForShutdown()
	defer nats.Shutdown()
	hubtest.Eventually(t, "NATS listens", func() bool { return nats.ReadyForConnections(time.Millisecond) })

	s.serve("synservice serve --http '' --data hub --server " + s.listen)
	s.serve("partner serve --creds seller.creds --dir seller")
	s.run(0, sendInvoice+" --creds buyer.creds")
	s.run(0, "partner evidence INV-1 --creds buyer.creds --out proof")
	s.run(0, "partner verify proof order.json --creds seller.creds")
}

func TestAfterARestoreOnlyTheAgreedBytesSucceedAgain(t *testing.T) {
	s := securedSite(t)
	const serve, send = "partner serve --creds seller.creds --dir seller", "partner send --creds buyer.creds --to seller --pip 3C3 --json --id "
	seller := s.serve(serve)
	s.run(0, send+"before order.json")
	s.run(0, "synservice backup hub.backup"+asOperator)
	s.write("kept", s.run(0, send+"same order.json").stdout.String()+s.run(0, send+"other order.json").stdout.String())
	seller.stop()
	s.hub.stop()
	must(0, errors.Join(os.RemoveAll(s.path("hub")), os.RemoveAll(s.path("seller"))))
	s.run(0, "synservice restore hub.backup --data hub")
	s.run(0, "synservice operator rotate operator --data hub --out new.creds")
	s.startHub()

	s.run(0, "partner reinstate kept --done --party buyer --creds new.creds")
	s.serve(serve)
	s.run(0, send+"same order.json")
	s.run(1, send+"other confirmation.json").printsErr("conflict", "before a restore")
	s.holds("seller/agreed/buyer/3C3/same.json", order)
	s.explains("seller/failed/buyer/3C3/other.reason.txt", "before a restore")
	if _, err := os.Stat(s.path("seller/agreed/buyer/3C3/other.json")); err == nil {
		t.Error("bytes that nobody agreed on were handed over")
	}
}

func TestAServerThatIsDownDoesNotHideTheTLSOfTheOthers(t *testing.T) {
	s := tlsSite(t)
	creds, down := must(agreement.LoadCredentials(s.path("buyer.creds"))), hubtest.FreeAddress(t)
	for _, servers := range []string{s.listen + "," + down, down + "," + s.listen} {
		nc, err := creds.Connect(servers, nats.DontRandomize())
		if err != nil {
			t.Fatalf("%s: %v", servers, err)
		}
		if _, err := nc.TLSConnectionState(); err != nil {
			t.Errorf("%s: %v", servers, err)
		}
		nc.Close()
	}
}
