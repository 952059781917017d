package integration

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/epoch"
)

// loseHubAndRestore replaces the hub by what hub.backup has. The operator's file is then lost/operator.creds.
func (s *site) loseHubAndRestore() {
	s.hub.kill()
	must(0, os.Rename(s.path("hub"), s.path("lost")))
	s.run(0, "synservice restore hub.backup --data hub")
	s.startHub()
}

func (s *site) handBack(party string) {
	ctx, nc := hubtest.Context(s.t), s.as(party+".creds")
	current := must(epoch.Current(ctx, nc, "", party))
	if current.HandedBack || !current.Held || !current.Reinstates || current.Awaited != nil {
		s.t.Errorf("%s sees %+v", party, current)
	}
	must(0, epoch.HandBack(ctx, nc, "", party, current.ID))
}

func TestTheFirstPartyBackCannotUndoItsSuccessAndTheHoldEndsByItself(t *testing.T) {
	const operator = " --creds lost/operator.creds"
	s := securedSite(t)
	s.run(0, "synservice epoch"+asOperator).prints("no restore", "nothing is held")
	must(s.as("buyer.creds").Request("syn.query.buyer.mailbox", []byte(`{"party": "buyer"}`), hubtest.Timeout))
	s.run(0, "synservice backup hub.backup"+asOperator)
	s.run(4, outcomeCommand("buyer", "success", "PO-1", "seller --wait 0"))
	s.write("kept", s.run(0, outcomeCommand("seller", "success", "PO-1", "buyer --json")).stdout.String())
	s.loseHubAndRestore()

	s.handBack("buyer")
	s.run(4, outcomeCommand("buyer", "failure", "PO-1", "seller --wait 0"))
	s.run(4, outcomeCommand("buyer", "failure", "PO-2", "seller --wait 0"))
	s.run(0, "synservice status PO-1"+operator).prints("held:")
	s.run(0, "synservice epoch"+operator).prints("\nhanded back: buyer\n", "not handed back: ", "seller")
	s.call("/metrics", "", "Authorization", s.token("lost/operator.creds")).
		is(http.StatusOK, "synservice_held 1", "synservice_parties_handed_back 1")

	s.run(0, "partner reinstate kept --creds seller.creds --party seller")
	ctx, nc := hubtest.Context(t), s.as("lost/operator.creds")
	current := must(epoch.Current(ctx, nc, "", ""))
	for _, party := range current.Awaited {
		must(0, epoch.HandBack(ctx, nc, "", party, current.ID))
	}
	s.hub.printsErr("the hold has ended")
	s.run(0, "synservice epoch"+operator).prints("nothing is held")
	s.run(0, "partner watch --count 2 --creds buyer.creds").prints("success: PO-1", "failure: PO-2")
	for _, stream := range []string{"syn_hub_input", "syn_party_buyer_input"} {
		log := must(must(jetstream.New(nc)).Stream(ctx, stream))
		if last := must(log.GetMsg(ctx, log.CachedInfo().State.LastSeq)); string(last.Data) != "resume" {
			t.Errorf("%s ends in %q", stream, last.Data)
		}
	}
	s.run(0, "synservice audit"+operator)
}

func TestResumeSaysWhomItOverrides(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice backup hub.backup"+asOperator)
	s.loseHubAndRestore()
	s.handBack("buyer")
	waiting := s.start(outcomeCommand("buyer", "failure", "PO-1", "seller"))
	s.eventually("synservice list --creds lost/operator.creds", "PO-1")
	report := s.run(0, "synservice resume --creds lost/operator.creds").prints("overridden: ", "seller").stdout.String()
	if strings.Contains(report, "buyer") {
		t.Errorf("the buyer has handed back, and resume says\n%s", report)
	}
	waiting.exits(3)
}

func TestAFeedReaderMissesNothingAfterARestoreAndIsTold(t *testing.T) {
	s := startSite(t)
	fail := func(ids ...string) {
		for _, id := range ids {
			s.run(3, "partner outcome failure --party buyer --with seller --id "+id)
		}
	}
	fail("kept")
	s.run(0, "synservice backup hub.backup")
	fail("lost-1", "lost-2")
	s.loseHubAndRestore()
	fail("new-1", "new-2", "new-3")
	current := must(epoch.Current(hubtest.Context(t), s.connect(), "", "buyer")).ID

	s.run(0, "partner watch --party buyer --after 3 --count 3").
		prints(fmt.Sprint(current+1, "  failure: new-1"), "new-3").printsErr("was restored")
	page := s.call("/v1/parties/buyer/results?after=3&limit=1", "")
	page.is(http.StatusOK, "new-1", `"after_restore":true`, fmt.Sprintf(`"after":%d,"epoch":%d}`, current+1, current))
	s.fits(page, "Feed")
	next := s.run(0, fmt.Sprint("partner watch --party buyer --count 1 --after ", current+1)).prints("new-2")
	if next.stderr.String() != "" {
		t.Errorf("the reader is told again: %s", next.stderr.String())
	}
	// A client that counts positions itself gets them without gaps.
	dense := string(must(s.connect().Request("syn.query.buyer.feed", []byte(`{"after": 3}`), hubtest.Timeout)).Data)
	if !strings.Contains(dense, "new-3") || strings.Contains(dense, "new-2") || !strings.HasSuffix(dense, `"last":4}}`) {
		t.Errorf("got %s", dense)
	}
}

func TestARestoredClusterNeverAdmitsAnonymousClients(t *testing.T) {
	s := securedSite(t)
	s.run(3, outcomeCommand("buyer", "failure", "PO-1", "seller"))
	s.run(0, "synservice backup hub.backup"+asOperator)
	s.hub.stop()
	lines := s.cluster()
	nodes, addresses := s.serveAll(lines, " --broker-only"), strings.Split(s.listen, ",")
	early := must(nats.Connect(addresses[0], nats.NoReconnect()))
	defer early.Close()
	s.run(0, "synservice restore hub.backup --server "+s.listen)
	hubtest.Eventually(t, "an anonymous client that came early is disconnected", early.IsClosed)
	for i, node := range nodes {
		if s.lets(addresses[i], "") {
			t.Errorf("restore has returned, and node %d admits anyone", i)
		}
		node.kill()
	}

	// Alone, a node cannot read the log.
	alone := s.start(lines[0])
	hubtest.Eventually(t, "the node listens", func() bool { return s.lets(addresses[0], "hub/operator.creds") })
	if s.lets(addresses[0], "") {
		t.Error("a node that was started again admits anyone")
	}
	s.serveAll(lines[1:], "")
	alone.printsErr("msg=ready")
	s.run(0, "synservice status PO-1 --server "+s.listen+asOperator).prints("failure")
}
