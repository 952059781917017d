package hub_test

import (
	"os"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub"
)

func TestTemporaryHubDecidesAndLeavesNothingBehind(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	h, err := hub.StartTemporary(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	nc, err := nats.Connect(h.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	buyer, err := agreement.NewClient(nc, "buyer")
	if err != nil {
		t.Fatal(err)
	}
	defer buyer.Close()
	result, err := buyer.Agree(t.Context(), agreement.Outcome{ID: "PO-1", Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Failure})
	if err != nil || result.Reason != agreement.Refused {
		t.Errorf("got %s, %v; want a result with the reason refused", result.Bytes(), err)
	}

	if err := h.Close(); err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
