package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/hubtest"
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

func TestARequestThatDiesIsWithdrawnAndALateAnswerIsKept(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller)
	s.run(4, sendOrder+" --wait 0")
	s.read("seller/pending/buyer/3A4/PO-1.json")
	s.run(3, "partner outcome failure --party buyer --with seller --id PO-1 --scope pip/3A4/buyer/full/application --reason cancelled")
	s.explains("seller/failed/buyer/3A4/PO-1.reason.txt", "cancelled")
	s.holds("seller/failed/buyer/3A4/PO-1.json", order)
	s.holdsOnly("seller/pending")

	s.write("seller/respond/buyer/3A4/PO-1.json", confirmation)
	hubtest.Eventually(t, "the answer is in failed/", func() bool { return len(s.files("seller/failed")) == 4 })
	s.holds("seller/failed/"+s.files("seller/failed")[2], confirmation)
	s.explains("seller/failed/"+s.files("seller/failed")[3], "the conversation has failed")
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
	// Two files in turn take longer than the time for which a finished one must be quiet.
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
		s.holds("buyer/failed/"+name, `{"other": true}`)
		s.explains("buyer/failed/"+strings.TrimSuffix(name, "json")+"reason.txt", want)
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
	s.run(1, serveSeller+" --config wrong.yaml").says("wrong.yaml, line 4", "snyc")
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
	s.serve("partner serve --party buyer --dir buyer")
	s.explains("buyer/agreed/seller/0A1/INV-1.json", `"reason":"the sum is wrong"`)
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
	s.run(3, "partner send large.json --party buyer --to seller --pip 3A4 --id XL").says("64 MiB", "nothing was sent")
}
