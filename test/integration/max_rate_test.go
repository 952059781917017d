package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAnOutboxKeepsToTheRateAndFailsNothing(t *testing.T) {
	const invoices, rate = 12, 2
	s := securedSite(t)
	s.run(0, fmt.Sprint("synservice party set buyer --data hub --max-rate ", rate))
	s.serve("partner serve --creds seller.creds --dir seller")
	for i := range invoices {
		s.write(fmt.Sprintf("buyer/outbox/seller/3C3/I-%d.json", i), order)
	}
	began := time.Now()
	s.serve("partner serve --creds buyer.creds --dir buyer").printsErr("--max-rate lets this party start 2 a second")
	for i := range invoices {
		s.holds(fmt.Sprintf("buyer/sent/seller/3C3/I-%d.json", i), order)
	}
	// This is a lower bound, so a slow machine cannot fail it.
	if took := time.Since(began); took < (invoices-rate)*time.Second/rate {
		t.Errorf("%d invoices took only %s", invoices, took)
	}
	s.write("buyer/outbox/seller/3C3/late.json", order)
	s.holds("buyer/sent/seller/3C3/late.json", order)
	s.holdsOnly("buyer/failed")
}

func TestSeparateCommandsShareTheirPartysRate(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice party set buyer --data hub --max-rate 1")
	s.serve("partner serve --creds seller.creds --dir seller")
	s.serve("partner serve --creds buyer.creds --dir buyer")
	var sends []*process
	for i := range 5 {
		sends = append(sends, s.start(fmt.Sprint("partner send order.json --creds buyer.creds --to seller --pip 3C3 --id I-", i)))
	}
	printed := ""
	for _, send := range sends {
		printed += send.exits(0).stderr.String()
	}
	if !strings.Contains(printed, "--max-rate") {
		t.Errorf("no command has waited before its start: %s", printed)
	}
}
