//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/pip"
)

// changingHandler never gives the same response twice, so that a second answer would show as a difference between the sides.
const changingHandler = `cat >/dev/null; case $SYN_ID in reject-*) echo no >&2; exit 3;; esac; printf '{"answer":%s}' $$`

// A market is a cluster with credentials, and partners that trade through folders. Only signed results survive a restore, and
// the proxies of the other test cannot read the encrypted routes of such a cluster.
type market struct {
	*run
	random   *rand.Rand
	url      string
	nodes    []*server
	partners []*server
	files    *collector

	mu      sync.Mutex
	started []conversation.Ref
}

func TestPartnersLoseNothingWhenTheClusterIsRestored(t *testing.T) {
	if *restoreCount <= 0 || testing.Short() {
		t.Skip("takes minutes: run it with go test ./test/faults -v -restores 3, and without -short")
	}
	m := startMarket(newRun(t))
	loading, stopLoad := context.WithCancel(m.ctx)
	defer stopLoad()
	var load sync.WaitGroup
	random := m.run.random(1)
	load.Go(func() {
		pace(loading, 750*time.Millisecond, 1, 1, func() func() {
			expected := []string{"accept", "accept", "reject"}[random.IntN(3)]
			code := []pip.Code{oneAction, twoActions}[random.IntN(2)]
			return func() { m.begin(expected, code) }
		})
	})
	m.Cleanup(func() {
		m.abort()
		load.Wait()
		m.helpers.Wait()
	})

	var waits []time.Duration
	for i := range *restoreCount {
		m.synservice("backup", fmt.Sprint(i, ".backup"), "--server", m.url, "--creds", "operator.creds")
		m.sleep(time.Duration(m.random.Int64N(int64(3 * time.Second))))
		// One in three goes back to before the last restore.
		backup := max(0, i-m.random.IntN(3)/2)
		restarted := m.restore(fmt.Sprint(backup, ".backup"))
		victim := m.killSomething()
		m.awaitEnds(m.begin("accept", twoActions))
		waits = append(waits, time.Since(restarted))
		m.Logf("%3d restored backup %d, and killed %s: trading after %.1f s", i+1, backup+1, victim, waits[i].Seconds())
	}
	stopLoad()
	load.Wait()
	m.check()
	m.Logf("%d restores, %d conversations; seconds from the nodes' start to an agreed order, median / worst: %s",
		len(waits), len(m.started), spread(waits))
}

func startMarket(r *run) *market {
	m := &market{run: r, random: r.random(0), files: startCollector(r, "agreed", "sent", "failed")}
	var clients, routes []string
	for range nodeCount {
		clients, routes = append(clients, hubtest.FreeAddress(r)), append(routes, hubtest.FreeAddress(r))
	}
	m.url = strings.Join(clients, ",")
	for _, name := range []string{string(buyer), string(seller), string(shipper)} {
		m.synservice("party", "add", name, "--data", "keys", "--out", name+".creds")
		m.partners = append(m.partners, r.newServer(name, "partner", "serve", "--server", m.url, "--creds", name+".creds",
			"--dir", name, "--exec", changingHandler))
	}
	for i := range nodeCount {
		name := fmt.Sprint("n", i)
		m.nodes = append(m.nodes, r.newServer(name, "synservice", "serve", "--http", "", "--node", name, "--data", name,
			"--listen", clients[i], "--cluster", routes[i], "--peers", strings.Join(routes, ",")))
	}
	m.synservice("operator", "rotate", "operator", "--data", "keys", "--out", "operator.creds")
	startAll(m.nodes, "--trust-from", "keys")
	startAll(m.partners)
	return m
}

func startAll(servers []*server, flags ...string) {
	for _, s := range servers {
		s.startWith(flags...)
	}
	for _, s := range servers {
		s.awaitReady()
	}
}

func (m *market) synservice(args ...string) string {
	m.Helper()
	out, err := m.command(append([]string{"synservice"}, args...)...).CombinedOutput()
	if err != nil {
		m.Fatalf("synservice %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// begin starts three conversations with one id, two of them with the same responder.
func (m *market) begin(expected string, code pip.Code) (refs []conversation.Ref) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id := fmt.Sprint(expected, "-", len(m.started))
	if len(m.started)%100 == 99 {
		id = fmt.Sprint(expected, "-large-", len(m.started))
	}
	for _, pair := range [][2]party{{buyer, seller}, {shipper, seller}, {buyer, shipper}} {
		refs = append(refs, conversation.Ref{ID: id, PIP: code, Initiator: pair[0], Responder: pair[1]})
		m.drop(refs[len(refs)-1])
	}
	m.started = append(m.started, refs...)
	return refs
}

// restore loses all three nodes and their disks, and follows docs/operating.md while the partners keep running.
// It returns the time at which the restored nodes were started.
func (m *market) restore(backup string) time.Time {
	for _, n := range m.nodes {
		n.signal(syscall.SIGKILL)
	}
	for _, n := range m.nodes {
		<-n.done
		m.must(os.RemoveAll(filepath.Join(m.dir, n.name)))
	}
	startAll(m.nodes, "--broker-only")
	m.synservice("restore", backup, "--server", m.url)
	for _, n := range m.nodes {
		n.stop()
	}
	restarted := time.Now()
	startAll(m.nodes)
	return restarted
}

// killSomething may kill a node or a partner at about the time when the partners hand back.
func (m *market) killSomething() string {
	group := [][]*server{nil, m.nodes, m.partners}[m.random.IntN(3)]
	if group == nil {
		return "nothing"
	}
	victim := group[m.random.IntN(len(group))]
	m.sleep(time.Duration(m.random.Int64N(int64(3 * time.Second))))
	victim.kill()
	victim.start()
	victim.awaitReady()
	return victim.name
}

// ends returns the files that a conversation's end delivers, in pairs that must be equal, with the request first.
func ends(ref conversation.Ref) [][2]string {
	from, to := ref.Initiator, ref.Responder
	switch {
	case strings.HasPrefix(ref.ID, "reject"):
		return [][2]string{{file(from, "failed", to, ref), file(to, "failed", from, ref)}}
	case ref.PIP == oneAction:
		return [][2]string{{file(from, "sent", to, ref), file(to, "agreed", from, ref)}}
	}
	return [][2]string{
		{file(from, "sent", to, ref), file(to, "agreed", from, ref)},
		{file(to, "sent", from, ref), file(from, "agreed", to, ref)},
	}
}

func (m *market) awaitEnds(refs []conversation.Ref) {
	for _, ref := range refs {
		for _, pair := range ends(ref) {
			for _, name := range pair {
				m.await(name+" is delivered", func() error {
					if m.files.content(name) == "" {
						return errors.New("it is missing")
					}
					return nil
				})
			}
		}
	}
}

// check requires every conversation to have ended as expected in both folders, and nothing else to be there, such as a conflict.
func (m *market) check() {
	m.awaitEnds(m.started)
	m.compareResults()
	for _, p := range m.partners {
		p.stop()
	}
	m.files.take()
	want := map[string]string{}
	for _, ref := range m.started {
		for i, pair := range ends(ref) {
			for _, name := range pair {
				want[name] = []string{request(ref.ID), m.files.content(pair[0])}[i]
				if reason := strings.TrimSuffix(name, "json") + "reason.txt"; strings.HasPrefix(ref.ID, "reject") {
					want[reason] = m.files.content(reason)
				}
			}
		}
	}
	m.files.check(want)
	m.Logf("audit: %s", m.synservice("audit", "--server", m.url, "--creds", "operator.creds"))
}

// compareResults requires both sides to have the same signed result.
func (m *market) compareResults() {
	results := newResultLog(m.run)
	for _, name := range []party{buyer, seller, shipper} {
		cmd := new(cobra.Command)
		globals := cli.AddGlobals(cmd)
		m.must(cmd.ParseFlags([]string{"--server", m.url, "--creds", filepath.Join(m.dir, string(name)+".creds")}))
		nc, err := globals.Connect("faults")
		m.must(err)
		m.Cleanup(nc.Close)
		creds, err := globals.Credentials()
		m.must(err)
		config := conversation.Config{Credentials: creds, Logger: slog.New(slog.DiscardHandler)}
		ledger, err := conversation.Read(m.ctx, nc, config)
		m.must(err)
		for _, ref := range m.started {
			if ref.Initiator != name && ref.Responder != name {
				continue
			}
			c, err := ledger.Get(ref)
			if err != nil || c.Result == nil || c.Succeeded() != strings.HasPrefix(ref.ID, "accept") {
				m.Fatalf("%s has %v as %+v: %v", name, ref, c, err)
			}
			results.saw(string(name), *c.Result)
		}
	}
	if results.repeats != len(m.started) {
		m.Errorf("the sides have the same result for %d of %d conversations", results.repeats, len(m.started))
	}
}
