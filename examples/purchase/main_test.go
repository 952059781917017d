package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/synservice/synservice/examples/internal/sandbox"
)

func TestBuyerAndSellerEndAlike(t *testing.T) {
	const want = `PO-1: an ordinary order
  buyer:  done "paid 492.00"
  seller: done "invoiced"
  the seller's object: {"item":"bearing","state":"open"}
PO-2: cancelled within the period
  buyer:  done "cancelled"
  seller: done "cancelled"
  the seller's object: {"item":"bearing","state":"cancelled"}
PO-3: the shipper cannot carry it
  buyer:  done "not delivered"
  seller: done "not delivered"
  the seller's object: {"item":"turbine","state":"open"}
PO-4: more than the seller accepts
  buyer:  failed order: seller: refused the conversation: we cannot supply this quantity
  seller: failed order: it is accepted only if document.quantity <= 1000
  the seller's object: none
`
	if diff := cmp.Diff(want, sandbox.Output(t, purchase)); diff != "" {
		t.Error(diff)
	}
}
