package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// startNATS runs an existing NATS with the configuration in a file.
func (s *site) startNATS(file string) *server.Server {
	options := must(server.ProcessConfigFile(s.path(file)))
	options.NoSigs, options.NoLog = true, true
	broker := must(server.NewServer(options))
	broker.Start()
	s.t.Cleanup(func() {
		broker.Shutdown()
		broker.WaitForShutdown()
	})
	hubtest.Eventually(s.t, "NATS listens", func() bool { return broker.ReadyForConnections(time.Millisecond) })
	return broker
}

// configureNATS writes nats.conf for a server with JetStream at the site's address.
func (s *site) configureNATS(more string) {
	const config = "listen: %s\njetstream {store_dir: %q, sync_interval: always, max_file_store: 1TB}\n%s"
	s.write("nats.conf", fmt.Sprintf(config, s.listen, s.path("nats"), more))
}

// externalSite has an existing NATS, no service yet, and an order that is too large for one message.
func externalSite(t *testing.T, config string) *site {
	s := newSite(t)
	s.write("order.json", `{"pad": "`+strings.Repeat("x", 600<<10)+`"}`)
	s.configureNATS(config)
	s.startNATS("nats.conf")
	return s
}

const (
	serveExternal = "synservice serve --http ''"
	sizedAccount  = `accounts {A {users: [{user: a, password: a}], jetstream {max_bytes_required: true, max_mem: 1GB, %s}}}
		no_auth_user: a`
)

func TestTheServiceStartsOnAStandaloneLeafNode(t *testing.T) {
	leaves := hubtest.FreeAddress(t)
	s := externalSite(t, "server_name: edge\nleafnodes {remotes: [{url: 'nats://"+leaves+"'}]}")
	s.write("centre.conf", "listen: '127.0.0.1:-1'\nleafnodes {listen: "+leaves+"}")
	centre := s.startNATS("centre.conf")
	hubtest.Eventually(t, "the leaf is connected", func() bool { return centre.NumLeafNodes() == 1 })

	s.run(1, serveExternal+" --replicas 3").printsErr("--replicas 1")
	s.serve(serveExternal).stop()
	s.serve(serveExternal)
	s.serve(serveSeller)
	s.run(0, sendInvoice)
}

func TestEveryStreamGetsASizeThatTheAccountAllows(t *testing.T) {
	for limits, size := range map[string]int64{"": 1 << 30, "max_file: 1GB": 16 << 20, "disk_max_stream_bytes: 8MB": 8 << 20} {
		t.Run(limits, func(t *testing.T) {
			s := externalSite(t, fmt.Sprintf(sizedAccount, limits))
			s.serve(serveExternal)
			s.serve(serveSeller)
			s.run(0, sendInvoice)
			s.run(0, "partner object put order 1 {} --party buyer")
			streams := 0
			for info := range must(jetstream.New(s.connect())).ListStreams(t.Context()).Info() {
				streams++
				if info.Config.MaxBytes != size || info.Config.Discard != jetstream.DiscardNew {
					t.Errorf("%s has max_bytes %d and %v", info.Config.Name, info.Config.MaxBytes, info.Config.Discard)
				}
			}
			if streams < 14 { // the hub's 3, each party's 4, and the engine's 3
				t.Errorf("there are %d streams", streams)
			}
		})
	}
}

func TestAFullLogRefusesAndKeepsAllUntilItsSizeIsRaised(t *testing.T) {
	s := externalSite(t, fmt.Sprintf(sizedAccount, "max_file: 1GB"))
	s.run(1, serveExternal+" --max-bytes 2GiB").printsErr("smaller --max-bytes")
	service := s.serve(serveExternal + " --max-bytes 4MiB")
	s.run(4, buyerSuccess+"PO-1 --wait 0")
	js := must(jetstream.New(s.connect()))
	for size := 1 << 19; size > 16; {
		if _, err := js.Publish(t.Context(), "syn.outcome.filler", []byte(strings.Repeat(" ", size))); err != nil {
			size /= 2
		}
	}
	s.run(1, sellerSuccess+"PO-1").printsErr("cannot store")
	service.stop()
	s.serve(serveExternal + " --max-bytes 8MiB")
	s.run(0, sellerSuccess+"PO-1")
	s.run(0, "synservice audit")
}

func TestLoweringAPartysLimitDiscardsNothing(t *testing.T) {
	s := securedSite(t)
	s.write("order.json", `{"pad": "`+strings.Repeat("x", 6<<20)+`"}`)
	s.run(4, sendInvoice+" --creds buyer.creds --wait 0")
	s.run(0, "synservice party set buyer --data hub --max-bytes 4MiB")
	info := must(must(jetstream.New(s.as("hub/operator.creds"))).Stream(t.Context(), "OBJ_syn_documents_buyer")).CachedInfo()
	if info.State.Bytes < 6<<20 || info.Config.MaxBytes > 10<<20 {
		t.Errorf("the store holds %d bytes, and its limit is %d", info.State.Bytes, info.Config.MaxBytes)
	}
	s.serve("partner serve --creds seller.creds --dir seller")
	s.run(0, sendInvoice+" --creds buyer.creds")
}

func TestAChangeOfMembersSaysThatAnExistingNATSMustReload(t *testing.T) {
	s := newSite(t)
	s.add("hub", "party buyer", "party seller")
	configure := func() { s.configureNATS(s.run(0, "synservice nats-config --data hub").stdout.String()) }
	configure()
	broker := s.startNATS("nats.conf")
	s.serve(serveExternal + " --data hub --server " + s.listen)

	s.run(0, "synservice party set buyer --max-open 5 --data hub").prints("changed")
	for _, change := range []string{
		"party add third --out third.creds", "party set buyer --trades-with seller", "party rotate buyer --out new.creds",
		"topic add news --readers buyer", "party revoke seller",
	} {
		s.run(0, "synservice "+change+" --data hub").prints("not in force until the NATS servers reload").printsErr("nats-config")
	}
	s.run(0, "synservice party revoke seller --data hub --json").prints(`"reload_needed":true`)
	connects := func(file string) bool {
		nc, err := must(agreement.LoadCredentials(s.path(file))).Connect(s.listen)
		nc.Close()
		return err == nil
	}
	if !connects("seller.creds") {
		t.Error("the warning is wrong: the seller is shut out before the reload")
	}
	configure()
	must(0, broker.Reload())
	if connects("seller.creds") || !connects("new.creds") {
		t.Error("the reload has not put the changes in force")
	}
}

func TestConflictingFlagsAreRefusedAndUsedOnesGiveNoWarning(t *testing.T) {
	s := startSite(t)
	server := " --server " + s.listen
	if said := s.run(0, "partner list --party buyer --namespace syn --json"+server).stderr.String(); strings.Contains(said, "no effect") {
		t.Error(said)
	}
	s.run(0, "synservice backup hub.backup")
	s.refuses([]errorCase{
		{2, "synservice restore hub.backup --data new --namespace other", "namespace syn", "leave out"},
		{2, "synservice restore hub.backup --data new --replicas 3", "--replicas", "--server"},
		{2, serveExternal + " --broker-only" + server, "--broker-only", "keep one"},
		{2, serveExternal + " --tls=false --tls-cert a --tls-key b", "--tls-cert", "keep one"},
	})
}

func TestABackupIsRestoredWholeIntoAnAccountThatDemandsSizes(t *testing.T) {
	s := tradingSite(t)
	s.write("order.json", `{"pad": "`+strings.Repeat("x", 6<<20)+`"}`)
	s.run(4, sendInvoice+" --wait 0")
	s.run(0, "synservice backup hub.backup")
	s.hub.stop()
	s.configureNATS(fmt.Sprintf(sizedAccount, "max_file: 256MB")) // which gives each stream less than the document needs
	s.startNATS("nats.conf")
	s.run(0, "synservice restore hub.backup --server "+s.listen)
	s.serve(serveExternal + " --max-bytes 8MiB")
	s.run(0, "synservice resume")
	s.serve(serveSeller)
	s.run(0, sendInvoice)
}
