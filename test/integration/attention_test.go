package integration

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/testenv"
)

const approvals = `counterparts: {"*": {receive: {3C3: {approval: true}, "*": {}}}}`

func TestAnInvoiceWaitsForAPerson(t *testing.T) {
	s := securedSite(t)
	s.write("buyer.yaml", approvals)
	s.serve(buyerServes + " --config buyer.yaml --exec 'cat > /dev/null; test $SYN_PIP = 3C3 || exit 202'")
	large := s.writePadded("large.json", 400<<10)
	accepted := s.start(billBuyer + "large.json --id INV-1")
	rejected := s.start("partner send large.json --to buyer --pip 3B2 --id D-1 --time-to-validate 30m" + asSeller)
	s.holds("buyer/pending/seller/3C3/INV-1.json", large)
	s.holds("buyer/pending/seller/3B2/D-1.json", large)
	s.eventually("partner attention"+asBuyer, "Invoice INV-1")
	s.eventually("partner attention"+asBuyer, "nearly due: accept or reject it")
	s.eventually("partner attention"+asSeller, "nearly-due")
	s.run(1, "partner withdraw INV-1 --with buyer --pip 3C3"+asSeller).printsErr("said success when buyer acknowledged")

	s.write("buyer/respond/seller/3C3/INV-1.txt", "")
	s.write("buyer/reject/seller/3B2/D-1.txt", "nothing has come")
	accepted.exits(0)
	rejected.exits(3).prints("nothing has come")
	s.holds("buyer/agreed/seller/3C3/INV-1.json", large)
	s.read("buyer/failed/seller/3B2/D-1.json")
	s.holdsOnly("buyer/pending")
}

func TestARejectionIsSentOnceAndAnOrderCanBeWithdrawn(t *testing.T) {
	s := securedSite(t)
	s.serve(sellerServes + " --notify shipper")
	const send = "partner send order.json --to seller --pip 3A4" + asBuyer
	rejected, withdrawn := s.start(send+" --id PO-1"), s.start(send+" --id PO-2")
	s.read("seller/pending/buyer/3A4/PO-1.json")
	s.read("seller/pending/buyer/3A4/PO-2.json")
	s.write("seller/reject/buyer/3A4/PO-1.txt", "no stock")
	rejected.exits(3)
	s.run(0, "partner status PO-1"+asSeller).prints("NAck of attempt 1", "by a file in reject/").lacks("attempt 2")

	for range 2 {
		s.run(0, "partner withdraw PO-2 --with seller --pip 3A4 --reason 'by mistake'"+asBuyer).prints("failure", "by mistake")
	}
	withdrawn.exits(3)
	s.explains("seller/failed/buyer/3A4/PO-2.reason.txt", "withdrew the conversation: by mistake")
	s.holdsOnly("seller/pending")
	s.run(0, "partner watch --count 2 --creds shipper.creds").prints("failure: PO-1", "failure: PO-2")
	s.run(0, "partner status PO-2"+asBuyer).prints("withdrawn", "(command line)")
	s.run(1, "partner withdraw PO-3 --with seller --pip 3A4"+asBuyer).printsErr("no such conversation")
}

func TestAHookIsRepeatedWithOneKeyAndItsFaultsNeedAttention(t *testing.T) {
	s := securedSite(t)
	var mu sync.Mutex
	keys, status := map[string]int{}, http.StatusUnprocessableEntity
	erp := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		keys[r.Header.Get("Idempotency-Key")+r.Header.Get("Syn-Number")]++
		w.WriteHeader(status)
	}))
	defer erp.Close()
	console := *s
	console.http = hubtest.FreeAddress(t)
	serve := buyerServes + " --on-agreed " + erp.URL + " --http " + console.http
	buyer := s.serve(serve)
	s.write("invoice.xml", invoiceFor("INV-1", "10"))
	s.run(0, billBuyer+"invoice.xml")
	s.eventually("partner attention"+asBuyer, "--on-agreed: the handler answered 422")

	console.call("/metrics", "").is(http.StatusUnauthorized)
	metrics := console.call("/metrics", "", "Authorization", s.token("buyer.creds"))
	metrics.is(http.StatusOK, `synservice_partner_attention{cause="fault",party="buyer"} 1`, `{cause="failed",party="buyer"} 0`)
	rules := string(must(os.ReadFile("../../docs/partner-alerts.yaml")))
	metrics.is(http.StatusOK, regexp.MustCompile(`synservice_\w+|cause="[\w-]+"`).FindAllString(rules, -1)...)

	buyer.kill()
	mu.Lock()
	status = http.StatusAccepted
	mu.Unlock()
	s.serve(serve)
	s.eventually("partner attention --check"+asBuyer, "")
	mu.Lock()
	defer mu.Unlock()
	if len(keys) != 1 {
		t.Errorf("the ERP got %v", keys)
	}
}

func TestAStuckProcessNeedsAttention(t *testing.T) {
	s := securedSite(t)
	s.write("stuck.yaml", `process: pay
input: {sum: int}
tasks:
  approve: {when: input.sum > 0, ask: "Pay?"}
done: approve.done`)
	s.run(4, "partner process run stuck.yaml --id P-1 --input '{\"sum\": 0}'"+asBuyer)
	s.run(3, "partner attention --check"+asBuyer).prints("stuck", "Process P-1")
	s.run(0, "partner process cancel P-1"+asBuyer)
	s.run(0, "partner attention --check"+asBuyer)
	s.run(4, `partner process run stuck.yaml --id P-2 --input '{"sum": 1}' --wait 0`+asBuyer)
	s.eventually("partner attention"+asBuyer, "Process P-2")
}

func TestPrometheusLoadsTheAlertRules(t *testing.T) {
	check := exec.CommandContext(t.Context(), testenv.Tool(t, "promtool"), "check", "rules",
		"../../docs/alerts.yaml", "../../docs/partner-alerts.yaml")
	if out, err := check.CombinedOutput(); err != nil || strings.Count(string(out), "SUCCESS") != 2 {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestTheConsoleRefusesForgedForms(t *testing.T) {
	s := tradingSite(t)
	s.write("buyer.yaml", approvals)
	console := *s
	console.http = hubtest.FreeAddress(t)
	s.serve("partner serve --party buyer --dir buyer --config buyer.yaml --http " + console.http)
	sender := s.start("partner send order.json --party seller --to buyer --pip 3C3 --id INV-1")
	s.eventually("partner attention --party buyer", "INV-1")
	const page = "/conversation?id=INV-1&pip=3C3&initiator=seller&responder=buyer"
	form := "do=accept&name=a+clerk"
	hidden := regexp.MustCompile(`name="(form|seen)" value="(\w+)"`)
	for _, field := range hidden.FindAllStringSubmatch(console.call(page, "").body, -1) {
		form += "&" + field[1] + "=" + field[2]
	}
	console.call(page, strings.Replace(form, "form=", "form=0", 1)).is(http.StatusForbidden, "out of date")
	console.call(page, form, "Sec-Fetch-Site", "cross-site").is(http.StatusForbidden)
	console.call(page, strings.Replace(form, "seen=", "seen=0", 1)).is(http.StatusConflict, "replaced")
	console.call(page, form).is(http.StatusOK, "accepted, by a clerk (console)")
	sender.exits(0)
}
