package hubtest_test

import (
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestServiceDecidesOnAClusterThroughALink(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped: a cluster's election is too slow for -short")
	}
	hub := hubtest.Cluster(t)
	hub.StartService()
	link := hub.Link()
	buyer, err := agreement.NewClient(link.Connect(), "buyer")
	if err != nil {
		t.Fatal(err)
	}
	defer buyer.Close()
	dropped := link.At(hubtest.Drop, func(m hubtest.Message) bool { return m.Subject == "syn.result.buyer" })

	result, err := buyer.Agree(hubtest.Context(t), agreement.Outcome{ID: "PO-1", Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Failure})
	if err != nil || result.Reason != agreement.Refused {
		t.Errorf("got %s, %v; want a result with the reason refused", result.Bytes(), err)
	}
	hubtest.Receive(t, "the live result to be dropped", dropped)
}
