package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/synservice/synservice/examples/internal/sandbox"
)

func TestOneTransactionCompletesOneIsLockedOutAndOneIsRolledBack(t *testing.T) {
	const want = `T-1 create         open.notrunning at /wfxml?procid=T-1&target=uid%3Da1%2Co%3Dshop
T-1 edit           {"plan": "fibre", "price": 39.90}
  subscription     Not Found
T-1 run            open.running
T-1 notification   closed.completed SUCCEEDED
  subscription     {"plan":"fibre","price":39.90,"state":"active"}
  line             {"plan":"fibre"}
T-2 create         open.notrunning at /wfxml?procid=T-2&target=uid%3Da1%2Co%3Dshop
T-2 edit           {"plan": "none"}
T-3 create         exception 201.005 (T): Object locked
T-2 terminate      closed.abnormalCompleted.terminated
T-2 notification   closed.abnormalCompleted.terminated
  subscription     {"plan":"fibre","price":39.90,"state":"active"}
`
	if diff := cmp.Diff(want, sandbox.Output(t, subscription)); diff != "" {
		t.Error(diff)
	}
}
