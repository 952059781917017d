package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/synservice/synservice/examples/internal/sandbox"
)

func TestALostAcknowledgmentSplitsTheBooksOnlyWithoutAHub(t *testing.T) {
	const want = `Over plain RNIF, with a hub at each firm:
  the buyer books success
  the seller books failure
  the buyer's list for attention has "answered-late": the seller's 0A1 has come after its success
  the seller's list for attention has "unanswered": the buyer may or may not have the confirmation

With both firms on one hub, and the same loss:
  the buyer books failure
  the seller books failure
`
	if diff := cmp.Diff(want, sandbox.Output(t, compare)); diff != "" {
		t.Error(diff)
	}
}
