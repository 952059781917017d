package processtest_test

import (
	"testing"
	"time"

	"github.com/synservice/synservice/process"
	"github.com/synservice/synservice/syntest"
	"github.com/synservice/synservice/syntest/processtest"
)

func TestLateGoodsAreChased(t *testing.T) {
	hub := syntest.NewHub(t)
	hub.Counterpart("seller").Answer("3A4", `{"confirmed": true}`)
	order := processtest.Open(t, hub, "testdata/order.yaml", process.Config{
		Party:    "buyer",
		Handlers: map[string]process.Handler{"chase": processtest.Returns(`"chased"`)},
	})
	order.Start("PO-1", `{"item": "pump"}`)
	order.Complete("PO-1", "approve", `true`)

	hub.Skip(29 * 24 * time.Hour)
	if calls := order.Calls("chase"); len(calls) != 0 {
		t.Errorf("chased too early: %v", calls)
	}
	if end := order.Wait("PO-1"); string(end.Output) != `"chased"` { // skips the last day
		t.Errorf("%s with %s", end.State, end.Output)
	}
}
