package hubtest

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/testkit/shaper"
)

// Shape returns a slow link to an address. It ends with the test.
func Shape(t testing.TB, address string, shape shaper.Shape) *shaper.Proxy {
	t.Helper()
	proxy, err := shaper.Start(address, shape)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	return proxy
}

// ConnectSlowly returns a connection to the hub's first node through a slow link of its own.
func (h *Hub) ConnectSlowly(shape shaper.Shape, options ...nats.Option) (*nats.Conn, *shaper.Proxy) {
	h.t.Helper()
	proxy := Shape(h.t, h.nodes[0].config.Listen, shape)
	return connect(h.t, proxy.URL(), append(options, nats.IgnoreDiscoveredServers())...), proxy
}
