package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestOneIDWithTwoCounterpartsAndInBothDirections(t *testing.T) {
	s := securedSite(t)
	s.add("hub", "party globex")
	s.serve("partner serve --creds seller.creds --dir seller --exec 'cat confirmation.json'")
	s.serve("partner serve --creds buyer.creds --dir buyer --exec 'cat confirmation.json'")
	send := func(from, to string) string {
		s.write(from+".json", fmt.Sprintf(`{"by": %q}`, from))
		return fmt.Sprintf("partner send %s.json --creds %[1]s.creds --to %s --pip 3A4 --id PO-1", from, to)
	}
	const seller = " --creds seller.creds"
	s.run(0, send("buyer", "seller"))
	s.run(0, send("globex", "seller"))

	reconcile := func(code int, rows, flags string) *process {
		s.write("books.csv", "id,status,party,from\n"+rows)
		return s.run(code, "partner reconcile books.csv --check"+seller+flags)
	}
	reconcile(3, "PO-1,done,\n", "").prints("too few rows", "3A4 from buyer to seller", "3A4 from globex to seller")
	reconcile(3, "PO-1,done,buyer\n", "").prints("not in the file: 3A4 from globex to seller")
	reconcile(0, "PO-1,done,\n", " --with globex")
	reconcile(0, "PO-1,done,\nPO-1,done,buyer\n", "")
	reconcile(0, "PO-1,done,globex\nPO-1,done,buyer\n", " --with buyer").
		printsErr("outside --with, --pip and --from: 1", "compared: 1")
	reconcile(1, "", " --with buyerr").printsErr("select no conversation")
	reconcile(1, "M\xfcller,done\n", " --encoding us-ascii").printsErr("line 2", "not text in the file's encoding")
	s.run(4, outcomeCommand("seller", "success", "PO-1", "globex")+" --wait 0")
	reconcile(0, "PO-1,done,buyer\n", " --pip 3A4 --with buyer")

	s.run(0, send("seller", "buyer"))
	reconcile(3, "PO-1,done,buyer\n", " --with buyer")
	reconcile(0, "PO-1,done,buyer\n", " --with buyer --from seller")
	reconcile(0, "PO-1,done,buyer,buyer\nPO-1,done,buyer,seller\n", " --from seller").
		printsErr("outside --with, --pip and --from: 1")

	const document = "partner status PO-1 --document request" + seller
	s.run(1, document).printsErr("3 conversations", "3A4 from globex to seller", "--with")
	s.run(1, document+" --with buyer --pip 3a4").printsErr("2 conversations", "3A4 from seller to buyer", "--from")
	s.run(1, document+" --with nobody").printsErr("select none of the 4")
	s.run(1, "partner evidence PO-1 --with buyer"+seller).printsErr("3A4 from seller to buyer", "3A4 from buyer to seller")
	token := s.token("seller.creds")
	s.call("/v1/parties/seller/evidence?id=PO-1", "", "Authorization", token).is(http.StatusConflict, "ambiguous", "3A4 from globex")
	for _, from := range []string{"buyer", "globex", "seller"} {
		s.run(0, document+" --from "+from).prints(s.read(from + ".json"))
		proof := s.call("/v1/parties/seller/evidence?id=PO-1&from="+from, "", "Authorization", token).is(http.StatusOK).body
		s.run(0, "partner evidence PO-1 --out proof --from "+from+seller)
		s.holds("proof", proof)
		s.run(0, "partner verify proof confirmation.json "+from+".json"+seller)
		if got := s.run(0, "synservice status PO-1 --json --from "+from+asOperator).lines(); len(got) != 2 {
			t.Errorf("the hub shows %v from %s, want its two syncs", got, from)
		}
	}
	hubtest.Eventually(t, "the seller has filed all three", func() bool {
		return len(s.files("seller/agreed")) == 3 && len(s.files("seller/sent")) == 3
	})
}

func TestEvidenceIsNotGuessedWhileAnotherConversationIsOpen(t *testing.T) {
	s := securedSite(t)
	s.add("hub", "party globex")
	s.serve("partner serve --creds seller.creds --dir seller")
	const send = "partner send order.json --creds buyer.creds --pip 3C3 --id I-1 --to "
	s.run(0, send+"seller")
	s.run(4, send+"globex --wait 0")
	s.run(1, "partner evidence I-1 --creds buyer.creds").printsErr("3C3 from buyer to globex (open)")
	s.run(4, "partner evidence I-1 --creds buyer.creds --with globex --json").prints(`"state":"open"`)
	s.run(0, "partner evidence I-1 --creds buyer.creds --with seller")

	get := func(party, query string) answer {
		return s.call("/v1/parties/"+party+"/evidence?id="+query, "", "Authorization", s.token(party+".creds"))
	}
	get("buyer", "I-1").is(http.StatusConflict, `"ambiguous"`, "3C3 from buyer to globex (open)")
	get("buyer", "I-1&with=globex").is(http.StatusConflict, `"pending"`)
	get("buyer", "I-1&with=seller").is(http.StatusOK, "request_sha256")
	get("shipper", "I-1").is(http.StatusNotFound, `"unknown"`) // a listener has no journal

	s.run(4, "partner send order.json --creds globex.creds --pip 3A4 --id I-1 --to seller --wait 0")
	s.run(4, "partner send order.json --creds globex.creds --pip 3A4 --id I-2 --to seller --wait 0")
	s.run(4, "partner evidence I-2 --creds globex.creds") // makes sure that both requests are sent
	hubtest.Eventually(t, "the seller has both requests", func() bool { return len(s.files("seller/pending")) >= 2 })
	get("seller", "I-1").is(http.StatusConflict, `"ambiguous"`, "3A4 from globex to seller (open)")
	get("seller", "I-2").is(http.StatusConflict, `"pending"`)
}

func TestKeysFromTheHubVerifyOldAndNewEvidence(t *testing.T) {
	s := securedSite(t)
	var proofs []string
	agree := func() {
		id := fmt.Sprint("A-", len(proofs))
		s.run(4, outcomeCommand("seller", "success", id, "buyer")+" --wait 0")
		s.run(0, outcomeCommand("buyer", "success", id, "seller"))
		s.run(0, "partner evidence "+id+" --creds buyer.creds --out "+id)
		proofs = append(proofs, id)
	}
	verify := func() {
		s.write("seller.keys", s.run(0, "partner keys seller --creds buyer.creds").stdout.String())
		for _, proof := range proofs {
			s.run(0, "partner verify --json --keys seller.keys "+proof).prints(`"proven":["seller"]`)
		}
	}
	agree()
	s.run(0, "partner keys --new --creds seller.creds")
	agree()
	s.run(0, "synservice party rotate seller --data hub --out new.creds")
	s.write("seller.creds", s.read("new.creds"))
	agree()
	verify()
	s.run(0, "synservice party revoke seller --data hub")
	verify()
}

func TestTheDeadlinesShownAreTheRealOnes(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller + ` --exec 'echo "$SYN_DEADLINE" > "$SYN_ID.tmp"; mv "$SYN_ID.tmp" "$SYN_ID.deadline"; exit 1'`)
	type times struct {
		Began    time.Time `json:"began"`
		Until    time.Time `json:"until"`
		Deadline time.Time `json:"deadline"`
	}
	read := func(p *process) (got times) {
		must(0, json.Unmarshal([]byte(p.stdout.String()), &got))
		return got
	}
	send := s.run(4, sendOrder+" --time-to-perform 1h --time-to-ack 1m --wait 0 --json")
	buyer := read(send)
	if buyer.Deadline.Before(buyer.Began.Add(4*time.Minute)) || buyer.Deadline.After(time.Now().Add(4*time.Minute)) {
		t.Errorf("the buyer is shown %+v, and a response would wait four minutes for its Ack", buyer)
	}
	send.printsErr("must run before the deadline, " + buyer.Deadline.Format(time.RFC3339))

	told := strings.TrimSpace(s.read("PO-1.deadline"))
	seller := read(s.run(0, "partner list --party seller --json"))
	if due := seller.Began.Add(time.Hour); !seller.Until.Equal(due) || !seller.Deadline.Equal(due) || told != due.Format(time.RFC3339) {
		t.Errorf("the seller is shown %+v, and its handler %s, want %v", seller, told, due)
	}
	s.run(0, "partner list --party seller").prints("until " + told)
	s.run(0, "partner list --party buyer").prints("unless a manager runs")
}

func TestTheHubShowsAConversationsDeadlineAsTheLatest(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller + " --exec 'touch validating; exit 1'")
	s.run(4, "partner outcome success --party buyer --id PLAIN --with seller --wait 0")
	v := visit(t, "http://"+s.http)
	hubtest.Eventually(t, "the hub has the outcome", func() bool { return strings.Contains(v.get("/").body, "PLAIN") })
	plain := s.run(0, "synservice status PLAIN").stdout.String() + s.run(0, "synservice list").stdout.String() + v.get("/").body
	if strings.Contains(plain, "at the latest") {
		t.Errorf("the deadline of a plain agreement is exact, and is shown as:\n%s", plain)
	}

	s.serve("partner serve --party buyer --dir buyer")
	s.run(4, sendInvoice+" --time-to-validate 1h --wait 0")
	s.read("validating")
	s.run(0, "synservice status INV-1").prints("Z at the latest", `"partner status"`)
	s.run(0, "synservice list").prints("Z at the latest").printsErr(`"partner status"`)
	v.get("/").is(http.StatusOK, "at the latest", "partner status")
	lines := s.run(0, "synservice status INV-1 --json").lines()
	open := lines[slices.IndexFunc(lines, func(l line) bool { return l.State == "open" })]
	v.get("/agreement?id=INV-1&key="+open.Key).is(http.StatusOK, "at the latest", "partner status")
}

func TestTheHubCountsAConversationOnceAndNamesWhoRejected(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller + " --exec 'echo no stock >&2; exit 3'")
	for i := range 3 {
		s.run(3, fmt.Sprint(sendOrder, i))
	}
	s.run(3, sendInvoice)
	s.run(0, sendInvoice+"c --sync communication --time-to-validate 1ms")
	const why = "seller rejected the request: no stock (reported by buyer)"
	v := visit(t, "http://"+s.http)
	v.get("/").is(http.StatusOK, `id="failed">4<`, "4 failed", why)
	v.finds("/agreements?state=failure", "INV-1", "PO-12", "PO-11", "PO-10")
	s.run(0, "synservice status PO-10").prints(why, "not final")
	s.run(0, "synservice list").prints(why, "not final: agreed")
	s.run(0, "partner watch --party buyer --count 2").prints("communication (not final): "+why, "application: "+why)
}
