//go:build unix

package faults

import (
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/shaper"
)

// padding makes the requests with these words in their ids large: one fits into a message, and the other does not.
var padding = map[string]int{"medium": 200 << 10, "large": 700 << 10}

// connectShaped connects as the programs do, through a proxy before each node. Those are fast until they are reshaped.
func (cs *conversations) connectShaped() *nats.Conn {
	var urls []string
	for _, n := range cs.nodes {
		proxy := hubtest.Shape(cs.T, strings.TrimPrefix(n.url, "nats://"), shaper.Shape{})
		cs.links, urls = append(cs.links, proxy), append(urls, proxy.URL())
	}
	globals := cli.AddGlobals(new(cobra.Command))
	globals.Server = strings.Join(urls, ",")
	nc, err := globals.Connect("faults", nats.IgnoreDiscoveredServers())
	cs.must(err)
	cs.Cleanup(nc.Close)
	return nc
}

// slowLink has the buyer send large documents at 1 Mbit/s beside its load, and cuts its connection meanwhile.
func (in *injector) slowLink() {
	for _, proxy := range in.trade.links {
		proxy.Reshape(shaper.Shape{Rate: 125_000, RoundTrip: 300 * time.Millisecond})
		defer proxy.Reshape(shaper.Shape{})
	}
	var sends sync.WaitGroup
	for word := range padding {
		ref := in.trade.begin("accept-"+word, twoActions, buyer, seller)
		sends.Go(func() { in.trade.send(ref, conversation.Request{}) })
	}
	in.sleep(time.Duration(in.random.Int64N(int64(8 * time.Second))))
	for _, proxy := range in.trade.links {
		proxy.Cut()
	}
	sends.Wait()
}
