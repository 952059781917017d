package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/synservice/synservice/examples/internal/sandbox"
)

func TestAnOrderIsSuppliedThroughALostMDNAndARejection(t *testing.T) {
	const want = `acme sends an 850, and has its signed MDN
  -> agreed/acme/3A19/PO-1.edi
acme gets a 997: AK9*A*1*1*1

the ERP drops an 855 as outbox/acme/3A20/PO-1.edi
acme answers with a 997 that accepts it
  -> sent/acme/3A20/PO-1.edi
the ERP drops an 856 as outbox/acme/3B2/DN-1.edi
its MDN is lost, so it comes again: same Message-ID true, same bytes true
acme answers with a 997 that accepts it
  -> sent/acme/3B2/DN-1.edi
the ERP drops an 810 as outbox/acme/3C3/INV-1.edi
acme answers with a 997 that rejects it
  -> failed/acme/3C3/INV-1.reason.txt
  acme: rejected the request: its 997 says AK3*TDS*3**3 AK5*R*5
the ERP drops an 810 as retry/acme/3C3/INV-1.edi
acme answers with a 997 that accepts it
  -> sent/acme/3C3/INV-1.edi
`
	if diff := cmp.Diff(want, sandbox.Output(t, supply)); diff != "" {
		t.Error(diff)
	}
}
