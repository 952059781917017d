package integration

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func (s *site) connect() *nats.Conn {
	nc := must(nats.Connect(s.listen))
	s.t.Cleanup(nc.Close)
	return nc
}

func (s *site) stream(name string) jetstream.Stream {
	return must(must(jetstream.New(s.connect())).Stream(s.t.Context(), name))
}

// history decides a success, a refusal and a timeout, and returns the buyer's feed.
func (s *site) history() string {
	s.run(4, buyerSuccess+"agreed --wait 0")
	s.run(0, sellerSuccess+"agreed")
	s.run(3, "partner outcome failure --party buyer --with seller --id refused")
	s.run(3, buyerSuccess+"late --timeout 1ms")
	return s.feed(3)
}

func (s *site) feed(count int) string {
	return s.run(0, fmt.Sprint("partner watch --party buyer --json --count ", count)).stdout.String()
}

// forge commits a record that turns a result of failure into success.
func (s *site) forge(id string) {
	ctx, journal := s.t.Context(), s.stream("syn_hub_journal")
	last := must(machine.DecodeRecord(must(journal.GetMsg(ctx, journal.CachedInfo().State.LastSeq)).Data))
	forged := machine.Record{Head: last.Head}
	forged.Sequence++
	for sequence := range last.Sequence {
		for _, c := range must(machine.DecodeRecord(must(journal.GetMsg(ctx, sequence+1)).Data)).Changes {
			if c.Key.Group == id && c.Entry.Closed {
				c.Entry.Value = bytes.Replace(c.Entry.Value, []byte(`"result":"failure"`), []byte(`"result":"success"`), 1)
				forged.Changes = []machine.Change{c}
			}
		}
	}
	must(journal.Info(ctx))
	must(must(jetstream.New(s.connect())).Publish(ctx, "_queues.syn_hub.journal", forged.Encode(), jetstream.WithExpectLastSequence(last.Sequence)))
}

func TestAnAuditCatchesAForgedResultAndARebuildUndoesIt(t *testing.T) {
	s := startSite(t)
	feed := s.history()
	s.run(0, "synservice audit").prints("results recomputed: 3; mismatches: 0")
	s.forge("late")
	s.run(1, "synservice audit").prints("late", "has success (timeout)", "the log gives failure (timeout)", "mismatches: 1")

	s.run(1, "synservice repair --data hub --rebuild").printsErr("in use")
	s.run(1, "synservice repair --rebuild --server "+s.listen).printsErr("the hub is running")
	s.hub.stop()
	s.run(0, "synservice repair --data hub --rebuild").prints("will be rebuilt")
	s.startHub()
	if got := s.feed(3); got != feed {
		t.Errorf("the feed was\n%sand now is\n%s", feed, got)
	}
	s.run(0, "synservice audit")
}

// damage changes a byte of a stopped hub's stream, where it holds some text.
func (s *site) damage(stream, text string) {
	file := must(filepath.Glob(s.path("hub/jetstream/*/streams/" + stream + "/msgs/1.blk")))[0]
	data := must(os.ReadFile(file))
	data[bytes.Index(data, []byte(text))] ^= 1
	must(0, os.WriteFile(file, data, 0o600))
}

func TestADamagedJournalStopsTheHubUntilItIsRepaired(t *testing.T) {
	s := startSite(t)
	feed := s.history()
	s.hub.stop()
	s.damage("syn_hub_journal", "refused")
	s.run(1, "synservice serve --data hub --http '' --listen "+s.listen).printsErr("damaged", "synservice repair")
	s.run(1, buyerSuccess+"next --wait 0")

	s.run(0, "synservice repair --data hub").prints("will be rebuilt")
	s.startHub()
	if got := s.feed(3); got != feed {
		t.Errorf("the feed was\n%sand now is\n%s", feed, got)
	}
	s.run(4, buyerSuccess+"next --wait 0")
}

func TestARepairLeavesAJournalWhoseLogIsDamagedToo(t *testing.T) {
	s := startSite(t)
	s.history()
	s.hub.stop()
	s.damage("syn_hub_input", "refused")
	s.run(1, "synservice repair --data hub --rebuild").printsErr("synservice restore", "was not changed")
}

// backUpWhileOpen writes hub.backup between some outcomes and their deadline. No margin is enough on every machine,
// so if the deadline comes first, it lets those agreements fail and tries again with new ones and twice the time.
func (s *site) backUpWhileOpen(backupFlags string, outcomes func(attempt int) []string) (attempt int, deadline time.Time) {
	s.t.Helper()
	for margin := 3 * time.Second; margin < hubtest.Timeout; margin *= 2 {
		attempt, deadline = attempt+1, time.Now().Add(margin)
		var stored []*process
		for _, outcome := range outcomes(attempt) {
			p := s.start(outcome + " --wait 0 --deadline " + deadline.Format(time.RFC3339Nano))
			p.wait()
			stored = append(stored, p)
		}
		s.run(0, "synservice backup hub.backup"+backupFlags)
		if time.Now().Before(deadline) {
			for _, p := range stored {
				p.exits(4)
			}
			return attempt, deadline
		}
		for _, outcome := range outcomes(attempt) {
			s.run(3, outcome)
		}
	}
	s.t.Fatal("no backup ended before the deadline")
	return attempt, deadline
}

func TestARestoredHubExpiresNothingUntilItIsResumed(t *testing.T) {
	s := tradingSite(t)
	feed := s.history()
	large := `{"pad": "` + strings.Repeat("x", 1<<20) + `"}`
	s.write("large.json", large)
	const sendLarge = "partner send large.json --party buyer --to seller --pip 3C3 --id large"
	s.run(4, sendLarge+" --wait 0")
	var finished, abandoned string
	s.backUpWhileOpen("", func(attempt int) []string {
		finished, abandoned = fmt.Sprint("finished-", attempt), fmt.Sprint("abandoned-", attempt)
		return []string{buyerSuccess + finished, buyerSuccess + abandoned}
	})
	s.run(3, buyerSuccess+abandoned) // the deadline has passed
	s.hub.kill()

	s.run(1, "synservice restore hub.backup --data hub").printsErr("already holds a hub")
	must(0, os.RemoveAll(s.path("hub")))
	s.run(0, "synservice restore hub.backup --data hub").prints("Open agreements: 2, of which overdue: 2", "is lost", "synservice resume")
	s.startHub()
	s.hub.printsErr("nothing expires")
	if got := s.feed(3); got != feed {
		t.Errorf("the feed was\n%sand now is\n%s", feed, got)
	}
	s.run(0, "synservice status "+abandoned).prints("open until", "held")
	s.run(0, sellerSuccess+finished)
	s.serve(serveSeller)
	s.run(0, sendLarge)
	s.holds("seller/agreed/buyer/3C3/large.json", large)

	s.run(0, "synservice resume")
	s.run(3, buyerSuccess+abandoned).prints("timeout")
	s.run(0, "synservice audit")
}

func TestABackupUnderLoadIsOneThatTheHubCouldHaveCrashedIn(t *testing.T) {
	s := tradingSite(t)
	ctx := hubtest.Context(t)
	seller := s.serve("partner rehearse --party seller")
	buyer := must(conversation.Open(ctx, s.connect(), conversation.Config{Party: "buyer"}))
	var sent atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	for range 8 {
		load.Go(func() {
			for !stop.Load() {
				must(buyer.Send(ctx, conversation.Request{ID: fmt.Sprint(sent.Add(1)), To: "seller", PIP: "3A4", Document: []byte(order)}))
			}
		})
	}
	hubtest.Eventually(t, "the load runs", func() bool { return sent.Load() > 50 })
	s.run(0, "synservice backup hub.backup")
	stop.Store(true)
	load.Wait()
	must(0, buyer.Close())
	seller.stop()
	s.hub.stop()

	must(0, os.RemoveAll(s.path("hub")))
	s.run(0, "synservice restore hub.backup --data hub")
	s.startHub()
	// A verdict that had been lost while its effect was kept would now be made again, and differently.
	s.serve("partner rehearse --party seller --response confirmation.json")
	s.serve("partner serve --party buyer --dir buyer")
	var ends [2][]line
	hubtest.Eventually(t, "every conversation in the backup ends", func() bool {
		ends[0], ends[1] = s.run(0, "partner list --party buyer --json").lines(), s.run(0, "partner list --party seller --json --state success").lines()
		return len(ends[0]) == len(ends[1]) && len(s.run(0, "partner list --party buyer --json --state success").lines()) == len(ends[0])
	})
	if len(ends[0]) < 40 {
		t.Errorf("only %d conversations are in the backup", len(ends[0]))
	}
	s.run(0, "synservice audit")
	s.run(0, "synservice refused").printsErr("none")
}

func TestABrokenBackupRestoresNothing(t *testing.T) {
	s := startSite(t)
	s.history()
	s.run(0, "synservice backup whole")
	whole := s.read("whole")
	s.write("short", whole[:len(whole)-3])
	s.write("flipped", whole[:len(whole)/2]+string(whole[len(whole)/2]^1)+whole[len(whole)/2+1:])
	s.write("text", "id,status")

	// A hub stops storing when its log vanishes, so a broker without one replaces the log.
	input := s.stream("syn_hub_input")
	s.hub.stop()
	config := broker.Config{Dir: s.path("hub"), Listen: s.listen, Logger: slog.New(slog.DiscardHandler)}
	b := must(broker.Start(t.Context(), config))
	stopBroker := sync.OnceFunc(b.Close)
	defer stopBroker()
	js := must(jetstream.New(b.Conn))
	must(0, js.DeleteStream(t.Context(), "syn_hub_input"))
	must(js.CreateStream(t.Context(), input.CachedInfo().Config))
	s.run(0, "synservice backup ahead")
	stopBroker()
	for file, cause := range map[string]string{"short": "cut short", "flipped": "damaged", "text": "not a file", "ahead": "ahead of its log"} {
		s.run(1, "synservice restore --data new "+file).printsErr(cause, "nothing was restored")
	}
	s.holdsOnly("new")
	s.run(1, "synservice serve --data hub --http '' --listen "+s.listen).printsErr("syn_hub_input: messages 1 to", "are missing")
}

func TestRetentionNeverTouchesOpenWorkAndNeverForgetsAResult(t *testing.T) {
	s := newSite(t)
	s.write("order.json", order)
	s.hub = s.serve("synservice serve --retain 1ms --data hub --http '' --listen " + s.listen)
	feed := s.history()
	seller := s.serve(serveSeller)
	s.run(0, sendInvoice)
	s.run(4, sendOrder+" --wait 0")
	s.read("seller/pending/buyer/3A4/PO-1.json")
	s.run(4, buyerSuccess+"open --wait 0")
	s.run(3, "partner outcome failure --party buyer --with seller --id after")
	hubtest.Eventually(t, "the closed conversation's document is removed", func() bool {
		p := s.start("partner status INV-1 --party seller --document request")
		return p.wait() == 1 && strings.Contains(p.stderr.String(), "retention")
	})
	log := s.stream("syn_hub_input")
	hubtest.Eventually(t, "the log begins with the open agreement", func() bool {
		first, err := log.GetMsg(t.Context(), must(log.Info(t.Context())).State.FirstSeq)
		return err == nil && bytes.Contains(first.Data, []byte(`"open"`))
	})
	s.run(0, "synservice audit").prints("results recomputed: 1;", "not covered", "with 5 results")
	seller.stop()
	s.hub.kill()
	s.startHub()

	if replayed := s.run(0, sellerSuccess+"agreed --json").stdout.String(); !strings.HasPrefix(feed,
		strings.TrimSuffix(replayed, "}\n")) || s.feed(3) != feed {
		t.Errorf("the replay got %s, and the feed was %s", replayed, feed)
	}
	s.run(0, sellerSuccess+"open")
	s.run(0, sendInvoice)
	s.run(0, "partner status PO-1 --party seller --document request").prints(order)
	s.run(0, "synservice backup pruned")
	s.run(0, "synservice restore pruned --data new")
}

func TestUnsafeStreamsAreRefusedAtStart(t *testing.T) {
	s := newSite(t)
	s.serve("synservice serve --broker-only --data hub --http '' --listen " + s.listen)
	js := must(jetstream.New(s.connect()))
	must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "syn_hub_input", Subjects: []string{"syn.outcome.>"}, MaxAge: agreement.DefaultTimeout}))
	s.run(1, "synservice serve --http ''").printsErr("unsafe", "max_age")
	s.serve("synservice serve --http '' --namespace other")
}

func TestAPartnerThatRanThroughARestoreAnswersARepeatedSendAsBefore(t *testing.T) {
	s := startSite(t)
	s.write("order.json", order)
	s.write("confirmation.json", confirmation)
	const serve = "partner serve --party seller --dir seller --exec 'cat confirmation.json'"
	seller := s.serve(serve)
	s.run(0, "synservice backup hub.backup")
	s.run(0, sendOrder)
	s.hub.kill()
	must(0, os.RemoveAll(s.path("hub")))
	s.run(0, "synservice restore hub.backup --data hub")
	s.startHub()
	s.write("confirmation.json", `{"confirmed": "again"}`)
	seller.printsErr("handed back")
	s.run(0, sendOrder+" --out got.json")
	s.holds("got.json", confirmation)
}
