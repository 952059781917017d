package integration

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func (s *site) firstBlock(dir, stream string) string {
	return filepath.Join(s.path(dir), "jetstream", "*", "streams", stream, "msgs", "1.blk")
}

// truncate removes bytes from the end of a stream's first block, or all of them if it has fewer.
func (s *site) truncate(dir, stream string, size int64) {
	file := must(filepath.Glob(s.firstBlock(dir, stream)))[0]
	must(0, os.Truncate(file, max(must(os.Stat(file)).Size()-size, 0)))
}

// damageRunningLog changes one byte of a node's outcome log in place, as soon as the node has written some text there.
func (s *site) damageRunningLog(dir, text string) {
	name, at := "", -1
	hubtest.Eventually(s.t, "the node has written "+text, func() bool {
		for _, name = range must(filepath.Glob(s.firstBlock(dir, "syn_hub_input"))) {
			at = strings.Index(string(must(os.ReadFile(name))), text)
		}
		return at >= 0
	})
	file := must(os.OpenFile(name, os.O_WRONLY, 0))
	must(file.WriteAt([]byte{text[0] ^ 1}, int64(at)))
	must(0, file.Close())
}

func TestALogThatIsDamagedUnderARunningHubTakesNothingMoreAndKeepsItsResults(t *testing.T) {
	s := startSite(t)
	feed := s.history()
	s.damageRunningLog("hub", "refused")
	s.hub.printsErr("nothing more is acknowledged", "syn_hub_input", "quarantine", "--accept-loss")
	if code, body := s.get("/readyz"); code != http.StatusServiceUnavailable || !strings.Contains(body, "damaged") {
		t.Errorf("/readyz: %d %s", code, body)
	}
	if _, body := s.get("/metrics"); !strings.Contains(body, "synservice_damaged_streams 1") {
		t.Errorf("/metrics: %s", body)
	}
	outcome := []byte(`{"id": "next", "parties": ["buyer", "seller"], "outcome": "success"}`)
	reply := must(s.connect().RequestWithContext(hubtest.Context(t), "syn.outcome.buyer", outcome))
	if !strings.Contains(string(reply.Data), "damaged") {
		t.Errorf("an outcome was answered with %s", reply.Data)
	}
	s.hub.stop()

	s.run(1, "synservice serve --data hub --http '' --listen "+s.listen).printsErr("is corrupt", "--accept-loss")
	s.run(0, "synservice repair --data hub --accept-loss").printsErr("lost to damage: 1").prints("the journal is whole")
	s.run(1, "synservice repair --data hub --rebuild").printsErr("its log has lost message 3")
	s.startHub()
	if got := s.feed(3); got != feed {
		t.Errorf("the feed was\n%sand now is\n%s", feed, got)
	}
	s.run(3, buyerSuccess+"next --timeout 1ms")
	s.run(0, "synservice audit").prints("mismatches: 0", "damage has destroyed 1")
	s.run(0, "synservice backup hub.backup")
	s.run(0, "synservice restore hub.backup --data restored")
}

func TestAPartyGoesOnWithTheRestOfADamagedMailbox(t *testing.T) {
	s := tradingSite(t)
	s.run(4, sendInvoice+" --wait 0")
	s.run(4, strings.Replace(sendInvoice, "INV-1", "INV-2", 1)+" --wait 0")
	s.awaitMail("seller", 2)
	s.hub.kill()
	s.damage("syn_party_seller_input", "INV-1")
	s.run(1, "synservice repair --data hub").printsErr("syn_party_seller_input", "--accept-loss")
	s.run(0, "synservice repair --data hub --accept-loss")
	s.startHub()
	s.serve(serveSeller)
	s.run(0, strings.Replace(sendInvoice, "INV-1", "INV-2", 1))
}

func (s *site) awaitMail(party string, messages uint64) {
	mailbox := s.stream("syn_party_" + party + "_input")
	hubtest.Eventually(s.t, "the mail is stored", func() bool { return must(mailbox.Info(s.t.Context())).State.Msgs >= messages })
}

func TestLossesOnAnExistingNATSAreReported(t *testing.T) {
	s := newSite(t)
	s.write("order.json", order)
	s.configureNATS("")
	broker := s.startNATS("nats.conf")
	service := s.serve(serveExternal)
	s.history()
	s.run(4, sendInvoice+" --wait 0")
	s.run(4, strings.Replace(sendInvoice, "INV-1", "INV-2", 1)+" --wait 0")
	s.awaitMail("seller", 2)
	s.run(0, "synservice audit")
	service.stop()
	broker.Shutdown()
	broker.WaitForShutdown()

	s.truncate("nats", "syn_party_seller_input", 10)
	s.truncate("nats", "syn_hub_input", 1<<30)
	s.startNATS("nats.conf")
	s.run(1, "synservice audit").printsErr("damaged", "syn_hub_input", "synservice repair")
	service = s.serve(serveExternal)
	s.run(1, serveSeller).printsErr("of stream syn_party_seller_input is missing", "synservice repair")
	service.stop()
	s.run(1, "synservice repair --server "+s.listen).printsErr("syn_party_seller_input is missing", "synservice restore")
}

func TestRepairJudgesAShortJournalAsServeDoes(t *testing.T) {
	s := newSite(t)
	s.hub = s.serve("synservice serve --data hub --http '' --retain 1s --listen " + s.listen)
	s.history()
	log := s.stream("syn_hub_input")
	hubtest.Eventually(t, "retention has run", func() bool { return must(log.Info(t.Context())).State.FirstSeq > 1 })
	s.hub.kill()
	s.truncate("hub", "syn_hub_journal", 1<<30)
	s.run(1, "synservice repair --data hub").printsErr("cannot be rebuilt", "synservice restore")
	s.run(1, "synservice serve --data hub --http '' --listen "+s.listen).printsErr("damaged")
}

func TestAClustersDamagedNodeStopsStoringAndCatchesUpFromNothing(t *testing.T) {
	s := newSite(t)
	lines := s.cluster()
	nodes := s.serveAll(lines, "")
	feed := s.history()
	s.damageRunningLog("n0", "refused")
	nodes[0].printsErr("nothing more is acknowledged", "it catches up")
	s.run(3, "partner outcome failure --party buyer --with seller --id meanwhile")
	nodes[0].stop()

	s.run(1, lines[0]).printsErr("is corrupt", "it catches up")
	s.run(1, "synservice repair --data n0 --accept-loss").printsErr("it catches up")
	must(0, os.Rename(s.path("n0/jetstream"), s.path("away")))
	s.serve(lines[0])
	if got := s.feed(3); got != feed {
		t.Errorf("the feed was\n%sand now is\n%s", feed, got)
	}
	s.run(0, "synservice audit").prints("mismatches: 0")
}
