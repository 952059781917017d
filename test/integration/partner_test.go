package integration

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestTheRehearsalPartnerMisbehavesOnRequest(t *testing.T) {
	s := tradingSite(t)
	s.serve("partner rehearse --party seller")
	trials := []struct {
		flags    string
		code     int
		timeline string
		*process
	}{
		{flags: "plain --pip 3A4", timeline: "response, attempt 1"},
		{flags: "drop-ack --time-to-ack 2s", timeline: "Ack of attempt 2"},
		{flags: "drop-acks --time-to-ack 100ms", code: 3, timeline: "request, attempt 4"},
		{flags: "drop-ack-order --pip 3A4 --time-to-ack 2s", timeline: "request, attempt 2"},
		{flags: "drop-acks-order --pip 3A4 --time-to-ack 100ms", code: 3, timeline: "request, attempt 4"},
		{flags: "repeat --pip 3A4", timeline: "application result: success"},
		{flags: "too-late --pip 3A4 --time-to-perform 300ms", code: 3, timeline: "time to perform"},
		{flags: "reject", code: 3, timeline: "as the id asks"},
	}
	for i, trial := range trials {
		trials[i].process = s.start("partner send order.json --party buyer --to seller --pip 3C3 --json --id " + trial.flags)
	}
	for _, trial := range trials {
		s.run(0, "partner status --party buyer "+trial.exits(trial.code).lines()[0].ID).prints(trial.timeline)
	}
}

func TestListRetryAndReconcile(t *testing.T) {
	s := tradingSite(t)
	seller := s.serve("partner rehearse --party seller")
	const send = "partner send order.json --party buyer --to seller --pip 3C3 --id "
	s.run(3, send+"reject-1")
	s.run(0, send+"again-1 --retry-of reject-1")
	s.run(1, send+"again-2 --retry-of again-1").printsErr("has succeeded")
	s.run(1, send+"again-2 --retry-of reject-1").printsErr("tried again as again-1")
	s.run(0, "partner status reject-1 --party buyer").prints("retried as:", "again-1")
	s.run(4, buyerSuccess+"plain-1 --wait 0")
	s.run(0, "partner status again-1 --party seller").prints("retry of:", "reject-1")
	seller.stop()
	s.run(4, send+"open-1 --wait 0")
	s.run(0, "partner list --party buyer").prints("overruled: ", "waiting for seller to acknowledge attempt 1 of the request until 20")
	if open := s.run(0, "partner list --party buyer --state open --json").lines(); len(open) != 1 || open[0].ID != "open-1" {
		t.Errorf("open are %v", open)
	}

	s.write("books.csv", "\ufeffID;Status\r\nreject-1;done\r\nopen-1;pending\r\nplain-1;open\r\nnever;done\r\n")
	got := s.run(0, "partner reconcile books.csv --party buyer --json").lines()
	if len(got) != 1 || got[0].ID != "never" { // the first row stands for the retry too
		t.Errorf("the differences are %v", got)
	}
	s.write("books.csv", "ID;Status\nreject-1;done\nagain-1;done\n")
	s.run(3, "partner reconcile books.csv --party buyer --check").prints("as the id asks")

	s.write("legacy.csv", "Report\nid,status\nM\xfcller,done\nTotal,\n")
	s.run(0, "partner reconcile legacy.csv --party buyer --encoding latin1").prints("Müller").printsErr("empty id or status: 1")
	s.run(2, "partner reconcile legacy.csv --party buyer --encoding latin99").printsErr("unknown --encoding")
}

func TestRefusedMailIsLoggedAndListed(t *testing.T) {
	s := tradingSite(t)
	seller := s.serve(serveSeller)
	s.run(0, sendInvoice)
	nc := must(nats.Connect(s.listen))
	defer nc.Close()
	must(nc.Request("syn.mail.seller.buyer", []byte("junk"), hubtest.Timeout))
	seller.printsErr("mail is refused")
	s.run(0, "partner refused --party seller").prints("buyer", "malformed")
}

func TestASenderWithoutFoldersIsToldWhereTheResponseIs(t *testing.T) {
	s := tradingSite(t)
	s.serve("partner rehearse --party seller")
	s.run(0, sendOrder).printsErr("partner status PO-1 --document response")
	quiet := []*process{s.run(0, sendOrder+"b --json"), s.run(0, sendOrder+"c --out got.json"), s.run(0, sendInvoice)}
	s.serve("partner serve --party buyer --dir buyer")
	for _, p := range append(quiet, s.run(0, sendOrder+"d")) {
		if strings.Contains(p.stderr.String(), "--document") {
			t.Errorf("%s said %s", p.line, p.stderr.String())
		}
	}
}
