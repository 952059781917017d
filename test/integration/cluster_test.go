package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// cluster returns the command lines of three nodes, and points the site's programs at all of them.
func (s *site) cluster() (lines []string) {
	var clients, routes []string
	for range 3 {
		clients, routes = append(clients, hubtest.FreeAddress(s.t)), append(routes, hubtest.FreeAddress(s.t))
	}
	for i := range 3 {
		lines = append(lines, fmt.Sprintf("synservice serve --http '' --node n%d --data n%[1]d --listen %s --cluster %s --peers %s", i, clients[i], routes[i], strings.Join(routes, ",")))
	}
	s.listen = strings.Join(clients, ",")
	s.env = append(s.env, "NATS_URL="+s.listen)
	return lines
}

func (s *site) serveAll(lines []string, flags string) (nodes []*process) {
	for _, line := range lines {
		nodes = append(nodes, s.start(line+flags))
	}
	for _, node := range nodes {
		node.printsErr("msg=ready")
	}
	return nodes
}

// stores reports whether a stopped node has any message of the stream on its disk.
func (s *site) stores(node, stream string) bool {
	blocks, _ := filepath.Glob(filepath.Join(broker.Store(filepath.Join(s.dir, node)), "*", "streams", stream, "msgs", "*.blk"))
	return slices.ContainsFunc(blocks, func(block string) bool {
		info, err := os.Stat(block)
		return err == nil && info.Size() > 0
	})
}

func TestASingleHubMovesToAClusterThatSurvivesTheLossOfANode(t *testing.T) {
	s := tradingSite(t)
	feed := s.history()
	s.run(4, sendInvoice+" --wait 0")
	s.run(0, "synservice backup hub.backup")
	s.hub.stop()

	lines := s.cluster()
	nodes := s.serveAll(lines, " --broker-only")
	s.run(0, "synservice restore hub.backup --server "+s.listen)
	for _, node := range nodes {
		node.kill()
	}
	for _, node := range []string{"n0", "n1", "n2"} {
		for _, stream := range []string{"syn_hub_input", "syn_hub_journal", "syn_party_buyer_input", "syn_party_buyer_journal"} {
			if !s.stores(node, stream) {
				t.Errorf("restore has returned, and node %s has nothing of %s", node, stream)
			}
		}
	}
	nodes = s.serveAll(lines, "")
	s.run(0, "synservice resume")
	if info := s.stream("syn_hub_journal").CachedInfo(); info.Config.Replicas != 3 {
		t.Errorf("the journal has %d replicas", info.Config.Replicas)
	}

	nodes[0].kill()
	s.serve(serveSeller)
	s.run(0, sendInvoice)
	if got := s.feed(3); got != feed {
		t.Errorf("the feed was\n%sand now is\n%s", feed, got)
	}
	s.run(0, "synservice audit")
}

func TestANodesMetricsShowWhileItsReplicasAreBehind(t *testing.T) {
	s := newSite(t)
	lines := s.cluster()
	lines[0] += " --http " + s.http
	nodes := s.serveAll(lines, "")
	shows := func(behind bool) {
		hubtest.Eventually(t, fmt.Sprint("replicas are behind: ", behind), func() bool {
			_, body := s.get("/metrics")
			_, value, found := strings.Cut(body, "\nsynservice_replicas_behind ")
			return found && strings.HasPrefix(value, "0\n") != behind
		})
	}
	shows(false)
	nodes[1].kill()
	nodes[2].kill()
	shows(true)
	s.serveAll(lines[1:], "")
	shows(false)
}

func TestARestoreThatFindsAnUnfinishedOneSaysHowToBeginAgain(t *testing.T) {
	s := tradingSite(t)
	s.run(0, "synservice backup hub.backup")
	s.hub.stop()
	s.serve("synservice serve --broker-only --data new --http " + s.http + " --listen " + s.listen)
	if code, body := s.get("/readyz"); code != http.StatusServiceUnavailable || !strings.Contains(body, "--broker-only") {
		t.Errorf("/readyz: %d %s", code, body)
	}
	must(must(jetstream.New(s.connect())).CreateStream(t.Context(), jetstream.StreamConfig{Name: "syn_hub_journal"}))
	s.run(1, "synservice restore hub.backup --server "+s.listen).
		printsErr("syn_hub_journal", "cannot follow an unfinished one", "empty folders")
}
