package integration

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

const (
	order        = `{"item": "bearing"}`
	confirmation = `{"confirmed": true}`
	sendOrder    = "partner send order.json --party buyer --to seller --pip 3A4 --id PO-1"
	sendInvoice  = "partner send order.json --party buyer --to seller --pip 3C3 --id INV-1"
	serveSeller  = "partner serve --party seller --dir seller"
)

func tradingSite(t *testing.T) *site {
	s := startSite(t)
	s.write("order.json", order)
	s.write("confirmation.json", confirmation)
	return s
}

func TestEveryModeDelivers(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller + " --exec 'cat confirmation.json'")
	for mode, agreements := range map[string]int{"full": 2, "communication": 1, "none": 0} {
		got := s.run(0, sendOrder+mode+" --json --out "+mode+" --sync "+mode).lines()
		s.holds(mode, confirmation)
		s.holds("seller/agreed/buyer/3A4/PO-1"+mode+".json", order)
		status := s.start("synservice status --json PO-1" + mode)
		status.wait()
		if len(got) != 1 || got[0].Result != "success" || len(status.lines()) != agreements {
			t.Errorf("mode %s printed %v, and made the agreements %v", mode, got, status.lines())
		}
	}
}

func TestExit3RejectsWithStderrAsTheReason(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller + " --exec 'echo out of stock >&2; exit 3'")
	s.run(3, sendOrder).prints("out of stock")
	if timeline := s.run(0, "partner status PO-1 --party buyer").stdout.String(); strings.Count(timeline, "NAck of attempt") != 4 {
		t.Errorf("want four NAcks in\n%s", timeline)
	}
	s.holds("seller/failed/buyer/3A4/PO-1.json", order)
	s.run(0, sendInvoice+" --sync communication")
	s.run(3, strings.Replace(sendInvoice, "INV-1", "INV-2", 1)).prints("out of stock")
}

func TestAnyOtherExitOrAnInvalidResponseIsTriedAgain(t *testing.T) {
	s := tradingSite(t)
	s.write("handler", `echo >> runs; case $(wc -l < runs) in *1) exit 1;; *2) kill -9 $$;; *3) echo yes;; *) cat confirmation.json;; esac`)
	s.serve(serveSeller + " --exec '. ./handler'")
	s.run(0, sendOrder)
	s.holds("runs", "\n\n\n\n")
}

func TestAKilledSenderMakesFourSendsAndTheReceiverIgnoresTheStaleOrder(t *testing.T) {
	s := tradingSite(t)
	// If the sender is slow to start again, the hub's deadline comes before the fourth send. Then it gets more time.
	var id string
	for ack := 1500; ; ack *= 2 {
		id = "PO-" + strconv.Itoa(ack)
		send := sendOrder + " --id " + id + " --time-to-ack " + strconv.Itoa(ack) + "ms"
		s.start(send).printsErr("waiting for seller").kill()
		if again := s.run(3, send); ack == 6000 || !strings.Contains(again.stdout.String(), "timeout") {
			again.prints("4 sent")
			break
		}
	}
	hubtest.AwaitResultMail(t, s.listen, "seller")
	s.serve(serveSeller + " --exec 'touch handled'")
	s.holds("seller/failed/buyer/3A4/"+id+".json", order)
	s.holdsOnly("seller/agreed")
	if _, err := os.Stat(s.path("handled")); err == nil {
		t.Error("the handler ran")
	}
}

func TestAConversationSurvivesTheKillOfEveryProcess(t *testing.T) {
	s := tradingSite(t)
	seller := s.serve(serveSeller + " --exec 'touch began; until [ -e go ]; do sleep 0.05; done'")
	buyer := s.start(sendInvoice)
	s.read("began")
	s.hub.kill()
	buyer.kill()
	seller.signal(os.Kill)
	s.write("go", "")
	seller.wait()

	s.startHub()
	s.run(0, "partner status INV-1 --party buyer").prints("in doubt")
	s.serve(serveSeller)
	s.holds("seller/agreed/buyer/3C3/INV-1.json", order)
	s.run(0, "partner status INV-1 --party buyer").prints(": success")
	s.run(0, sendInvoice)
}

func TestAnotherDocumentUnderTheSameIDIsAConflictUnlessItCorrects(t *testing.T) {
	s := tradingSite(t)
	s.write("wrong.json", `{"item": "unobtainium"}`)
	s.serve(serveSeller + " --exec 'grep -q bearing || { echo no such item >&2; exit 3; }; cat confirmation.json'")
	wrong := strings.Replace(sendOrder, "order.json", "wrong.json", 1)
	s.run(4, wrong+" --await-correction").printsErr("no such item", "corrected document")
	s.run(0, sendOrder)
	s.run(1, wrong).printsErr("conflict", "hint:")
	s.holds("seller/agreed/buyer/3A4/PO-1.json", order)
}

func TestAnIDStaysText(t *testing.T) {
	s := tradingSite(t)
	s.serve(serveSeller + ` --exec 'printf %s "$SYN_ID" > id'`)
	s.run(0, `partner send order.json --party buyer --to seller --pip 3C3 --id '../$(touch x) *.>'`)
	s.holds("id", "../$(touch x) *.>")
	s.holds("seller/agreed/buyer/3C3/%2E.%2F%24%28touch%20x%29%20%2A.%3E.json", order)
}
