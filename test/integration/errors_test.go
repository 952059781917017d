package integration

import (
	"testing"
)

type errorCase struct {
	code          int
	line          string
	cause, remedy string
}

func (s *site) refuses(cases []errorCase) {
	s.t.Helper()
	for _, m := range cases {
		if p := s.run(m.code, m.line).printsErr("error: ", m.cause, m.remedy); p.stdout.String() != "" {
			s.t.Errorf("%s printed %q", m.line, p.stdout.String())
		}
	}
}

func TestErrorsNameTheirCauseAndRemedyAndBlockNothing(t *testing.T) {
	s := tradingSite(t)
	s.write("note.txt", "please send bearings")
	s.write("cut.xml", "<Order><ID>")
	s.serve(serveSeller)
	const send = "partner send --party buyer --to seller --pip 3C3 --id INV-1 "
	s.refuses([]errorCase{
		{2, "partner outcome success --id PO-1 --with seller", "no party", "SYN_PARTY"},
		{2, "partner outcome sucess --party buyer --id PO-1 --with seller", `"sucess"`, `"success" or "failure"`},
		{2, "partner outcome success --party buyer --with seller", `"id"`, "--help"},
		{2, "partner outcome success --party buyer --id PO-1 --with buyer", "names 1", "2 to 256"},
		{2, buyerSuccess + "PO-1 --timeout 9000h", "9000h", "366 days"},
		{2, buyerSuccess + "PO-1 --timeout 0", "timeout", "above zero"},
		{2, buyerSuccess + "PO-1 --timeout soon", "not a duration", "PT2H"},
		{2, buyerSuccess + "PO-1 --deadline tomorrow", "not a time", "2026-03-02T11:00:00Z"},
		{2, buyerSuccess + "PO-1 --timout 1h", "--timout", "--help"},
		{2, "partner sned", "sned", "send"},
		{2, "synservice list --state done", "done", "open, success or failure"},
		{3, send + "note.txt", "please send", "nothing was sent"},
		{3, send + "cut.xml", "well-formed", "nothing was sent"},
		{1, send + "missing.xml", "missing.xml", "no such file"},
		{2, send + "order.json --pip 9Z9", "9Z9", "3A4"},
		{2, send + "order.json --sync half", "half", "communication"},
		{1, sendOrder + " --out nowhere/got.json", "nowhere", "create the folder"},
		{1, "partner status PO-9 --party buyer", "PO-9", "--party"},
		{1, "synservice serve --data hub --listen 127.0.0.1:0 --http ''", "in use", "--data"},
		{1, "synservice serve --data other --http '' --listen " + s.listen, "in use", "--listen"},
		{1, "synservice serve --data other --listen 127.0.0.1:0 --http " + s.http, "in use", "--http"},
		{2, "synservice serve --data other --listen 0.0.0.0:0", "anyone", "127.0.0.1"},
		{1, serveSeller, "in use", "--dir"},
	})
	s.run(0, sendInvoice)
}

func TestEveryCommandSaysWhenThereIsNoServer(t *testing.T) {
	s := newSite(t)
	s.write("order.json", order)
	var cases []errorCase
	for _, line := range []string{
		buyerSuccess + "PO-1", sendOrder, serveSeller, "partner watch --party buyer", "partner status PO-1 --party buyer",
		"synservice status PO-1", "synservice list", "synservice serve --server nats://" + s.listen,
	} {
		cases = append(cases, errorCase{1, line, "no SynService at nats://" + s.listen, "synservice serve"})
	}
	s.refuses(cases)
}
