package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func (s *site) awaitEmpty(dir string) {
	s.t.Helper()
	hubtest.Eventually(s.t, dir+" is empty", func() bool { return len(s.files(dir)) == 0 })
}

func (s *site) explains(file, want string) {
	s.t.Helper()
	if got := s.read(file); !strings.Contains(got, want) {
		s.t.Errorf("%s holds %q, want %q", file, got, want)
	}
}

func TestAClerkAnswersOrRejectsAfterARestart(t *testing.T) {
	s := tradingSite(t)
	seller := s.serve(serveSeller)
	long := strings.Repeat("ü", 200)
	answered, rejected := s.start(sendOrder+long+" --out got.json"), s.start(sendOrder)
	hubtest.Eventually(t, "both orders are pending", func() bool { return len(s.files("seller/pending")) == 2 })
	seller.stop()
	s.serve(serveSeller)

	s.write("seller/reject/buyer/3A4/PO-1.txt", "\xff\xfen\x00o\x00 \x00s\x00t\x00o\x00c\x00k\x00") // as Notepad saves it
	s.write("seller/respond/"+s.files("seller/pending")[1], confirmation)
	rejected.exits(3).prints("no stock")
	answered.exits(0)
	s.holds("got.json", confirmation)
	s.awaitEmpty("seller/pending")
}

func TestARequestThatFailsIsWithdrawnAndALateAnswerIsKept(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller)
	s.run(4, sendOrder+" --wait 0")
	s.read("seller/pending/buyer/3A4/PO-1.json")
	s.run(3, "partner outcome failure --party buyer --with seller --id PO-1 --scope pip/3A4/buyer/full/application --reason cancelled")
	s.explains("seller/failed/buyer/3A4/PO-1.reason.txt", "cancelled")
	s.holds("seller/failed/buyer/3A4/PO-1.json", order)
	s.holdsOnly("seller/pending")

	s.write("seller/respond/buyer/3A4/PO-1.json", confirmation)
	s.holds("seller/failed/buyer/3A4/PO-1~not-taken.json", confirmation)
	s.explains("seller/failed/buyer/3A4/PO-1~not-taken.reason.txt", "the conversation has failed")
}

func TestAFileThatIsStillBeingWrittenIsNotPickedUp(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller)
	s.serve("partner serve --party buyer --dir buyer")
	const outbox = "buyer/outbox/seller/3C3/"
	s.write(outbox+"upload.json.part", order)
	s.write(outbox+"paused.json", `{"item": `)
	held := must(os.Create(s.path(outbox + "held.json")))
	must(held.WriteString(order))
	// Sending two files in turn takes longer than a file must stay unchanged before it is picked up.
	for _, name := range []string{"first.json", "second.json"} {
		s.write(outbox+name, order)
		s.read("seller/agreed/buyer/3C3/" + name)
	}
	s.holdsOnly("buyer/outbox", "seller/3C3/held.json", "seller/3C3/paused.json", "seller/3C3/upload.json.part")

	must(held.WriteString("\n"))
	must(0, held.Close())
	must(0, os.WriteFile(s.path(outbox+"paused.json"), []byte(order), 0o666))
	s.holds("seller/agreed/buyer/3C3/held.json", order+"\n")
	s.holds("seller/agreed/buyer/3C3/paused.json", order)
}

func TestWhatCannotBeSentGoesToFailedWithItsReason(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller)
	s.run(0, sendInvoice)
	s.serve("partner serve --party buyer --dir buyer")
	drops := map[string]string{
		"loose.json": "<party>/<pip>/<id>", "seller/9Z9/a.json": "unknown PIP", "the seller/3C3/a.json": "not a name",
		"buyer/3C3/a.json": "the other party", "seller/3C3/INV-1.json": "conflict",
	}
	for name := range drops {
		s.write("buyer/outbox/"+name, `{"other": true}`)
	}
	for name, want := range drops {
		stem := "buyer/failed/" + strings.NewReplacer("loose", "~misplaced/loose", ".json", "~not-taken").Replace(name)
		s.holds(stem+".json", `{"other": true}`)
		s.explains(stem+".reason.txt", want)
	}
}

func TestTheConfigurationPicksWhatIsAcceptedAndWhoHandlesIt(t *testing.T) {
	s := tradingSite(t)
	erp := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		must(fmt.Fprintf(w, `{"confirms": %q, "order": %s}`, r.Header.Get("Syn-Id"), must(io.ReadAll(r.Body))))
	}))
	defer erp.Close()
	config := `counterparts:
  buyer:
    receive:
      3A4: {sync: [full], url: "` + erp.URL + `"}
      3C3: {command: "echo no invoices today >&2; exit 3", time-to-ack: {min: 1m}}
`
	s.write("wrong.yaml", strings.Replace(config, "sync:", "snyc:", 1))
	s.run(1, serveSeller+" --config wrong.yaml").printsErr("wrong.yaml, line 4", "snyc")
	s.write("seller.yaml", config)
	s.serve(serveSeller + " --config seller.yaml")

	s.run(0, sendOrder+" --out got.json")
	s.holds("got.json", `{"confirms": "PO-1", "order": `+order+`}`)
	s.run(3, sendInvoice).prints("no invoices today")
	s.run(3, sendOrder+"b --sync none").prints("sync none is not accepted")
	s.run(3, sendInvoice+"b --time-to-ack 59s").prints("at least 1m")
	s.run(3, sendOrder+"c --pip 3A1").prints("PIP 3A1 is not accepted")
	s.run(3, sendOrder+" --party stranger").prints("not among the counterparts")
}

func TestBothSidesSeeANotificationOfFailure(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller + " --exec 'echo the sum is wrong >&2; exit 3'")
	s.run(0, sendInvoice+" --sync communication")
	s.explains("seller/failed/buyer/3C3/INV-1.reason.txt", "the sum is wrong")
	hubtest.Eventually(t, "the buyer's status shows it", func() bool {
		return strings.Contains(s.run(0, "partner status INV-1 --party buyer").stdout.String(), "PIP 0A1 (the sum is wrong)")
	})
	s.serve("partner serve --party buyer --dir buyer --exec 'exit 1'")
	s.explains("buyer/agreed/seller/0A1/INV-1.json", `"reason":"the sum is wrong"`)
	s.write("books.csv", "id,status\nINV-1,booked\n")
	s.run(3, "partner reconcile books.csv --party buyer --check").prints("reported with 0A1: the sum is wrong")
	s.run(0, "partner list --party seller").prints("reported with 0A1: the sum is wrong")
}

func TestALargeDocumentGoesThroughAndATooLargeOneIsRefusedAtOnce(t *testing.T) {
	s := tradingSite(t)
	large := `{"pad": "` + strings.Repeat("x", 5<<20) + `"}`
	s.write("large.json", large)
	seller := s.serve(serveSeller + " --exec cat")
	s.run(0, "partner send large.json --party buyer --to seller --pip 3A4 --id L --out got.json")
	seller.stop() // while it may be reading the document for agreed/
	s.serve(serveSeller)
	s.holds("got.json", large)
	s.holds("seller/agreed/buyer/3A4/L.json", large)

	must(0, os.Truncate(s.path("large.json"), 64<<20+1))
	s.hub.stop()
	s.run(3, "partner send large.json --party buyer --to seller --pip 3A4 --id XL").printsErr("64 MiB", "nothing was sent")
}

func TestALinkedFolderSendsAndARepeatIsAlreadyAgreed(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller)
	buyer := s.serve("partner serve --party buyer --dir buyer")
	s.write("erp/3C3/INV-2026.001", order)
	must(0, os.Symlink("../../erp", s.path("buyer/outbox/seller")))
	s.holds("buyer/sent/seller/3C3/INV-2026.001.json", order)
	s.write("erp/3C3/INV-2026.001", order)
	buyer.printsErr("already agreed")
	s.holdsOnly("buyer/failed")
}

func TestTheSendersRulesKeepAnInvalidDocumentFromBeingSent(t *testing.T) {
	s := startSite(t)
	invoice := s.sample("invoice.xml", "ubl/oasis/UBL-Invoice-2.1-Example.xml")
	s.run(3, "partner send invoice.xml --party seller --to buyer --pip 3C3 --id I-1 --rules en16931").
		printsErr("BR-CO-15", "nothing was sent")
	s.write("seller.yaml", "counterparts: {buyer: {send: {3C3: {rules: [en16931]}}}}")
	s.serve(serveSeller + " --config seller.yaml")
	s.write("seller/outbox/buyer/3C3/I-1.xml", invoice)
	s.explains("seller/failed/buyer/3C3/I-1~not-taken.reason.txt", "BR-CO-15")
	s.run(1, "partner status I-1 --party seller").printsErr("no conversation")
}
