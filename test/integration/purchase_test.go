package integration

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/testenv"
)

// sample copies a public sample into the site, and returns its bytes.
func (s *site) sample(name, rel string) string {
	s.t.Helper()
	content := string(must(os.ReadFile(testenv.Sample(s.t, rel))))
	s.write(name, content)
	return content
}

func TestThreeFirmsAgreeOnARealOrderAndInvoiceWithoutBeingOnlineTogether(t *testing.T) {
	s := startSite(t)
	order := s.sample("order.xml", "ubl/oasis/UBL-Order-2.1-Example.xml")
	response := s.sample("response.xml", "ubl/oasis/UBL-OrderResponse-2.1-Example.xml")
	invoice := s.sample("invoice.xml", "ubl/en16931/ubl-tc434-example4.xml")

	const send = "partner send order.xml --party buyer --to seller --pip 3A4 --id 34 --notify shipper --rules answers --out got.xml --json"
	s.run(4, send+" --wait 0").printsErr("until 20", "a manager of buyer must run")
	seller := s.serve(`partner serve --party seller --dir seller --exec 'cat > stdin; mv stdin "$SYN_SENDER-$SYN_PIP-$SYN_ID"; cat response.xml'`)
	s.holds("buyer-3A4-34", order)
	s.holdsOnly("seller/agreed")

	ordered := s.run(0, send)
	s.holds("got.xml", response)
	s.holds("seller/agreed/buyer/3A4/34.xml", order)
	s.holds("seller/sent/buyer/3A4/34.xml", response)

	buyer := s.serve("partner serve --party buyer --dir buyer --rules en16931")
	billed := s.run(0, "partner send invoice.xml --party seller --to buyer --pip 3C3 --id TOSL110 --notify shipper --json")
	s.holds("buyer/agreed/seller/3C3/TOSL110.xml", invoice)
	seller.stop()
	buyer.stop()
	s.hub.kill()
	s.startHub()

	heard := s.run(0, "partner watch --party shipper --count 2 --json").stdout.String()
	added := regexp.MustCompile(`,"number":.*`) // send appends the document's number, where watch has the position
	want := added.ReplaceAllString(ordered.stdout.String(), `,"position":1}`) +
		added.ReplaceAllString(billed.stdout.String(), `,"position":2}`)
	if heard != want {
		t.Errorf("the shipper heard\n%swant\n%s", heard, want)
	}
	if again := s.run(0, send); again.stdout.String() != ordered.stdout.String() {
		t.Errorf("a repeat printed %s", again.stdout.String())
	}
	s.run(0, "partner status 34 --party seller").prints("success", "Ack of attempt 1", "application result: success")
	s.run(0, "partner status 34 --party seller --document request").prints(order)
}

func TestAnInvoiceThatDoesNotAddUpFailsOnBothSides(t *testing.T) {
	s := startSite(t)
	invoice := s.sample("invoice.xml", "ubl/oasis/UBL-Invoice-2.1-Example.xml")
	s.serve("partner serve --party buyer --dir buyer --rules en16931")
	s.run(3, "partner send invoice.xml --party seller --to buyer --pip 3C3 --id I-1").prints("failure", "BR-CO-15")
	s.holds("buyer/failed/seller/3C3/I-1.xml", invoice)
	if reason := s.read("buyer/failed/seller/3C3/I-1.reason.txt"); !strings.Contains(reason, "BR-CO-15") {
		t.Errorf("the reason is %q", reason)
	}
	s.holdsOnly("buyer/agreed")
	s.run(0, "partner status I-1 --party seller").prints("overruled")
}
