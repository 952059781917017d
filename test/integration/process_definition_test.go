package integration

import (
	"fmt"
	"strings"
	"testing"
)

func TestABuyerIsToldOnlyTheRefusalThatTheSellerWrote(t *testing.T) {
	s := securedSite(t)
	s.write("sell.yaml", `process: sell
start: {answer: order}
tasks:
  order:
    answer:
      pip: 3A4
      accept: document.total < 4711.00
      refusal: '="we cannot take an order of %.2f".format([document.total])'
      response: '=document.total == 1 ? "<margin>" : "{}"'
`)
	s.write("buy.yaml", "{process: buy, tasks: {order: {send: {pip: 3A4, to: seller, document: =input}}}}")
	s.write("seller.yaml", "processes: [sell.yaml]")
	seller := s.serve("partner serve --creds seller.creds --dir seller --config seller.yaml")
	for id, c := range map[string]struct{ input, told string }{
		"over":    {`{"total": 5000.5}`, "we cannot take an order of 5000.50"},
		"broken":  {`{}`, "its process does not accept the request"},
		"invalid": {`{"total": 1}`, "seller has no valid response"},
	} {
		s.run(3, fmt.Sprintf("partner process run buy.yaml --creds buyer.creds --id %s --input '%s'", id, c.input))
		text := s.run(0, "partner process status "+id+" --creds buyer.creds").prints(c.told).stdout.String()
		text += s.run(0, "partner list --creds buyer.creds --json").prints(c.told).stdout.String()
		if strings.Contains(text, "document.total") || strings.Contains(text, "margin") {
			t.Errorf("the buyer sees %s", text)
		}
	}
	s.start("partner process status over --creds seller.creds").prints("it is accepted only if document.total < 4711.00")
	seller.printsErr("a process's response is invalid", "margin")
}

func TestCheckWarnsOfARaceAndStillSucceeds(t *testing.T) {
	s := newSite(t)
	const race = `process: race
tasks:
  cancellation: {cancel: ship.done, answer: {pip: 3A9, from: buyer, response: {cancelled: true}}}
  ship: {cancel: cancellation.done, wait: shipped}
  invoice: {when: ship.done, call: invoice}
  refund: {when: cancellation.done, call: refund}
`
	s.write("race.yaml", race)
	s.run(0, "partner process check race.yaml").
		printsErr("warning: race.yaml:3: ", "add && cancellation.failed to the gate of invoice")
	s.run(0, "partner process check race.yaml --json").prints(`"warnings":[{"file":"race.yaml","line":3,`)
	half := strings.Replace(race, "when: ship.done", "when: ship.done && cancellation.failed", 1)
	s.write("half.yaml", half)
	s.run(0, "partner process check half.yaml").printsErr("add a task for cancellation.done && ship.done")
	s.write("safe.yaml", half+"  recall: {when: ship.done && cancellation.done, call: recall, with: =ship.output}\n")
	if said := s.run(0, "partner process check safe.yaml").stderr.String(); said != "" {
		t.Errorf("the safe form gives %s", said)
	}
}
