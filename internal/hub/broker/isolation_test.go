package broker_test

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestAnIsolatedNodeDisconnectsItsClients(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for a cluster's election, and then for a second")
	}
	hub := hubtest.Cluster(t)
	hub.StopNode(1)
	hub.StopNode(2)
	closed := make(chan struct{})
	nc, err := nats.Connect(hub.URL(), nats.NoReconnect(), nats.ClosedHandler(func(*nats.Conn) { close(closed) }))
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	hubtest.Receive(t, "the disconnection", closed)
}
