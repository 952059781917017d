package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/synservice/synservice/examples/internal/sandbox"
)

func TestNoMoneyIsMadeOrLost(t *testing.T) {
	const want = `saga      30.10 to S-1: done    N-1 has 69.90, S-1 has 30.10
saga      20.00 to S-9: failed  N-1 has 69.90, S-1 has 30.10
  since Deposit: there is no account S-9
saga     500.00 to S-1: failed  N-1 has 69.90, S-1 has 30.10
  since Withdraw: account N-1 has too little
twophase  30.10 to S-1: done    N-1 has 39.80, S-1 has 60.20
twophase  20.00 to S-9: failed  N-1 has 39.80, S-1 has 60.20
  since Credit: there is no account S-9
twophase 500.00 to S-1: failed  N-1 has 39.80, S-1 has 60.20
  since Debit: account N-1 has too little
`
	if diff := cmp.Diff(want, sandbox.Output(t, transfer)); diff != "" {
		t.Error(diff)
	}
}
