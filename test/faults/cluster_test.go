//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

const (
	nodeCount  = 3
	hubInput   = "syn_hub_input"
	hubJournal = "syn_hub_journal"
)

type cluster struct {
	*run
	network *network
	nodes   []*node
	streams []string // those that the load writes to
}

type node struct {
	*server
	index int
	url   string
	// js is the test's own view of the node, on a connection that never moves to another.
	js jetstream.JetStream
}

func startCluster(r *run) *cluster {
	c := &cluster{run: r, network: newNetwork(r), streams: []string{hubInput, hubJournal}}
	for i := range nodeCount {
		name, listen := fmt.Sprint("n", i), hubtest.FreeAddress(r)
		peers := slices.Delete(slices.Clone(c.network.fronts[:]), i, i+1)
		s := r.newServer(name, "synservice", "serve", "--http", "", "--node", name, "--data", name,
			"--listen", listen, "--cluster", c.network.routes[i], "--peers", strings.Join(peers, ","))
		s.start()
		c.nodes = append(c.nodes, &node{server: s, index: i, url: "nats://" + listen})
	}
	for _, n := range c.nodes {
		n.awaitReady()
		nc, err := nats.Connect(n.url, nats.IgnoreDiscoveredServers(), nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond), nats.ReconnectBufSize(-1))
		r.must(err)
		r.Cleanup(nc.Close)
		n.js, err = jetstream.New(nc)
		r.must(err)
	}
	return c
}

func (c *cluster) url() string {
	var urls []string
	for _, n := range c.nodes {
		urls = append(urls, n.url)
	}
	return strings.Join(urls, ",")
}

// connect connects as the programs do, to a random node, until it gets this one.
func (c *cluster) connect(n *node) (nc *nats.Conn) {
	globals := cli.AddGlobals(new(cobra.Command))
	globals.Server = c.url()
	c.await("a client is connected to "+n.name, func() (err error) {
		nc, err = globals.Connect("faults")
		if err == nil && nc.ConnectedServerName() != n.name {
			nc.Close()
			return errors.New("it reached another")
		}
		return err
	})
	n.Cleanup(nc.Close)
	return nc
}

// next is another node.
func (c *cluster) next(n *node) *node { return c.nodes[(n.index+1)%nodeCount] }

// info gets a stream's state from its leader, through this node.
func (n *node) info(stream string) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(n.ctx, 500*time.Millisecond)
	defer cancel()
	s, err := n.js.Stream(ctx, stream)
	if err != nil {
		return nil, fmt.Errorf("%s through %s: %w", stream, n.name, err)
	}
	if info := s.CachedInfo(); info.Cluster != nil && info.Cluster.Leader != "" {
		return info, nil
	}
	return nil, fmt.Errorf("%s has no leader", stream)
}

func (c *cluster) leader(stream string) (leader *node) {
	c.await(stream+" has a leader", func() error {
		info, err := c.nodes[0].info(stream)
		if err == nil {
			leader = c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == info.Cluster.Leader })]
		}
		return err
	})
	return leader
}

// lead makes a node the leader of streams, and returns what it holds of each.
func (n *node) lead(streams ...string) (held []string) {
	n.await(n.name+" leads "+strings.Join(streams, ", "), func() error {
		held = make([]string, len(streams))
		var moves errgroup.Group
		for i, stream := range streams {
			moves.Go(func() error {
				info, err := n.info(stream)
				if err != nil {
					return err
				}
				if s := info.State; info.Cluster.Leader == n.name {
					held[i] = fmt.Sprintf("%s: %d of %d messages, %d bytes", stream, s.Msgs, s.LastSeq, s.Bytes)
					return nil
				}
				_, err = n.js.Conn().Request("$JS.API.STREAM.LEADER.STEPDOWN."+stream, fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, n.name), time.Second)
				return errors.Join(err, errors.New(info.Cluster.Leader+" leads "+stream))
			})
		}
		return moves.Wait()
	})
	return held
}

// serviceLeader returns the node whose service is the leader.
func (c *cluster) serviceLeader() *node {
	var deciding []*node
	c.await("one service works", func() error {
		deciding = slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool {
			return n.lastIndex("deciding agreements") <= n.lastIndex("standing by")
		})
		if len(deciding) != 1 {
			return fmt.Errorf("%d do", len(deciding))
		}
		return nil
	})
	return deciding[0]
}

// awaitHealthy returns once every node is ready, reaches the others, and has caught up.
func (c *cluster) awaitHealthy() {
	for _, n := range c.nodes {
		n.awaitReady()
		c.await(n.name+" reaches "+c.next(n).name, func() error { return n.reaches(c.next(n)) })
	}
	// Streams take writes while the cluster elects its own leader, but refuse to be read. Only that leader lists them.
	c.await("the cluster has a leader", func() error {
		ctx, cancel := context.WithTimeout(c.ctx, 500*time.Millisecond)
		defer cancel()
		_, err := c.nodes[0].js.StreamNameBySubject(ctx, "syn.outcome.alice")
		return err
	})
	for _, stream := range c.streams {
		c.awaitWithin(catchUpLimit, "every replica is current", func() error {
			info, err := c.nodes[0].info(stream)
			if err != nil {
				return err
			}
			for _, peer := range info.Cluster.Replicas {
				if !peer.Current || peer.Offline {
					return fmt.Errorf("%s is behind in %s", peer.Name, stream)
				}
			}
			return nil
		})
	}
}

// reaches sends a plain message from one node to another.
func (n *node) reaches(other *node) error {
	subject := "faults.echo." + other.name
	sub, err := other.js.Conn().Subscribe(subject, func(msg *nats.Msg) { _ = msg.Respond(nil) })
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }()
	for range 3 { // the subscription takes a moment to spread
		time.Sleep(10 * time.Millisecond)
		_, err = n.js.Conn().Request(subject, nil, 100*time.Millisecond)
		if err == nil {
			break
		}
	}
	return err
}

// check lets each node lead each stream in turn, to find a replica that has silently diverged.
func (c *cluster) check() {
	streams := append([]string{"syn_hub_checkpoints"}, c.streams...)
	c.await("the replicas are alike", func() error {
		first := c.nodes[0].lead(streams...)
		for _, n := range c.nodes[1:] {
			if held := n.lead(streams...); !slices.Equal(held, first) {
				return fmt.Errorf("%s holds %q, and %s holds %q", c.nodes[0].name, first, n.name, held)
			}
		}
		return nil
	})
	out, err := c.command("synservice", "audit", "--server", c.url()).CombinedOutput()
	c.Logf("audit: %s", out)
	if err != nil {
		c.Errorf("the audit failed: %v", err)
	}
}
