package integration

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/retention"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// A note is the input of notes.
type note struct {
	Name   string    `json:"name"`
	Ref    string    `json:"$ref,omitzero"`
	Due    time.Time `json:"due,omitzero"`
	Closed bool      `json:"closed,omitzero"`
	To     string    `json:"to,omitzero"` // a subject to which it is passed on
}

// notes stands in for a process engine, of which the hub knows only the queue. It keeps each note until that is due.
type notes struct{}

func (notes) Step(tx *machine.Tx, in machine.Input) {
	var n note
	if json.Unmarshal(in.Data, &n) != nil {
		return
	}
	tx.Put(machine.Key{Group: n.Name}, machine.Entry{Value: slices.Clone(in.Data), Due: n.Due, Closed: n.Closed})
	if n.To != "" {
		tx.Send(machine.Output{Subject: n.To, Data: must(json.Marshal(note{Name: n.Name, Ref: n.Ref}))})
	}
}

func (notes) Expire(tx *machine.Tx, key machine.Key) { tx.Put(key, machine.Entry{Closed: true}) }

type notesEngine struct {
	*runner.Runner
	t    *testing.T
	stop func()
}

func startEngine(t *testing.T, nc *nats.Conn, party string) notesEngine {
	runner := must(runner.Open(hubtest.Context(t), must(jetstream.New(nc)), runner.Config{
		Queue: subject.Namespace("").EngineQueue(party, 0), Machine: notes{}, Logger: slog.New(slog.DiscardHandler),
	}))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := runner.Run(ctx); err != nil {
			t.Errorf("the engine of %s stopped: %v", party, err)
		}
	})
	e := notesEngine{runner, t, func() { cancel(); running.Wait() }}
	t.Cleanup(e.stop)
	return e
}

func (e notesEngine) await(name string) machine.Entry {
	return must(e.AwaitEntry(hubtest.Context(e.t), machine.Key{Group: name}, func(machine.Entry) bool { return true }))
}

func askForEngine(t *testing.T, nc *nats.Conn, asker, party string) error {
	_, err := rpc.Mailbox.AskWithRetry(hubtest.Context(t), nc, "syn.query."+asker+".mailbox",
		payload.MailboxRequest{Party: party, Engine: true})
	return err
}

func postNote(t *testing.T, nc *nats.Conn, subject string, n note) {
	must(runner.NewWriter(must(jetstream.New(nc)), subject).Append(hubtest.Context(t), must(json.Marshal(n))))
}

func TestOnlyAPartyThatAsksGetsAnEnginesStreamsAndTheyFollowItsLimit(t *testing.T) {
	s := securedSite(t)
	buyer, operator := s.as("buyer.creds"), must(jetstream.New(s.as("hub/operator.creds")))
	must(rpc.Mailbox.AskWithRetry(t.Context(), buyer, "syn.query.buyer.mailbox", payload.MailboxRequest{Party: "seller"}))
	must(0, askForEngine(t, buyer, "buyer", "buyer"))
	for _, name := range []string{"shipper", "nobody"} {
		if err := askForEngine(t, buyer, "buyer", name); !rpc.IsFinal(err) {
			t.Errorf("an engine for %s: %v", name, err)
		}
	}
	limited := func(bytes int64) {
		t.Helper()
		for _, stream := range runner.Streams(subject.Namespace("").EngineQueue("buyer", 0)) {
			if c := must(operator.Stream(t.Context(), stream.Name)).CachedInfo().Config; c.MaxBytes != bytes || c.MaxConsumers != 512 {
				t.Errorf("%s takes %d bytes and %d consumers", c.Name, c.MaxBytes, c.MaxConsumers)
			}
		}
	}
	limited(16 << 30)
	s.run(0, "synservice party set buyer --data hub --max-bytes 8MiB")
	s.run(0, "synservice party set seller --data hub --max-bytes 8MiB")
	limited(8 << 20)
	if _, err := operator.Stream(t.Context(), "syn_engine_seller_input"); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("the seller's engine, for which nobody has asked: %v", err)
	}

	must(0, askForEngine(t, buyer, "buyer", "seller"))
	startEngine(t, buyer, "buyer")
	postNote(t, buyer, "syn.event.buyer", note{Name: "order", To: "syn.link.seller.buyer"})
	startEngine(t, s.as("seller.creds"), "seller").await("order")
}

func TestARestoredEngineIsHeldUntilTheHubIsResumed(t *testing.T) {
	s := tradingSite(t)
	nc := s.connect()
	// The buyer has both queues and documents, the seller an engine that has never run, and the loner nothing but an engine.
	s.run(4, sendInvoice+" --wait 0")
	must(0, askForEngine(t, nc, "buyer", "seller"))
	postNote(t, nc, "syn.link.seller.buyer", note{Name: "unread"})
	store := func(nc *nats.Conn, party string) documents.Store {
		return documents.Store{JS: must(jetstream.New(nc)), Bucket: "syn_documents_" + party}
	}
	parties, timers := []string{"buyer", "loner"}, map[string]string{}
	var due time.Time
	for _, party := range parties {
		must(0, store(nc, party).Put(t.Context(), "value/a", []byte(party)))
		e := startEngine(t, nc, party)
		postNote(t, nc, "syn.event."+party, note{Name: "read"})
		e.await("read")
		e.stop()
		// A timer that is stored after it is due expires at once, so a slow machine must try again.
		for attempt := 0; attempt == 0 || !time.Now().Before(due); attempt++ {
			timers[party], due = fmt.Sprint("timer-", attempt), time.Now().Add(time.Second)
			postNote(t, nc, "syn.event."+party, note{Name: timers[party], Due: due})
		}
	}
	s.run(0, "synservice backup hub.backup").prints("parties: 3")
	s.hub.kill()
	must(0, os.RemoveAll(s.path("hub")))
	s.run(0, "synservice restore hub.backup --data hub --json").prints(`"parties":3`)
	s.startHub()

	nc = s.connect()
	startEngine(t, nc, "seller").await("unread")
	hubtest.Receive(t, "the timers' deadline", time.After(time.Until(due)))
	var engines []notesEngine
	for _, party := range parties {
		e := startEngine(t, nc, party)
		must(0, e.Sync(t.Context()))
		e.await("read")
		if e.await(timers[party]).Closed || !e.State().Head().Held {
			t.Errorf("the engine of %s is not held", party)
		}
		if got := must(store(nc, party).Get(t.Context(), "value/a")); string(got) != party {
			t.Errorf("the value of %s is %q", party, got)
		}
		engines = append(engines, e)
	}
	s.run(0, "synservice resume")
	for i, e := range engines {
		timer := machine.Key{Group: timers[parties[i]]}
		must(e.AwaitEntry(hubtest.Context(t), timer, func(entry machine.Entry) bool { return entry.Closed }))
	}
}

func TestABackupUnderLoadLosesNothingBetweenAPartysTwoQueues(t *testing.T) {
	s := startSite(t)
	nc := s.connect()
	must(0, askForEngine(t, nc, "buyer", "buyer"))
	e := startEngine(t, nc, "buyer")
	loading, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	load.Go(func() {
		for n := 0; loading.Err() == nil; n++ {
			postNote(t, nc, "syn.event.buyer", note{Name: fmt.Sprint(n), To: "_queues.syn_party_buyer.self"})
		}
	})
	e.await("50")
	s.run(0, "synservice backup hub.backup")
	stop()
	load.Wait()
	e.stop()
	s.hub.stop()
	must(0, os.RemoveAll(s.path("hub")))
	s.run(0, "synservice restore hub.backup --data hub")
	s.startHub()

	e = startEngine(t, s.connect(), "buyer")
	must(0, errors.Join(e.Sync(t.Context()), e.Flush(hubtest.Context(t))))
	mailbox, passed := link.Stream{Stream: s.stream("syn_party_buyer_input"), Conn: s.connect()}, map[string]bool{}
	must(0, runner.Scan(t.Context(), mailbox, 1, mailbox.CachedInfo().State.LastSeq, func(m *jetstream.RawStreamMsg) error {
		for _, element := range machine.Split(m.Data) {
			if n := new(note); json.Unmarshal(element, n) == nil && n.Name != "" {
				passed[n.Name] = true
			}
		}
		return nil
	}))
	if kept := e.State().OpenCount(); kept <= 50 || kept != len(passed) {
		t.Errorf("the engine has passed on %d notes, and the manager has got %d", kept, len(passed))
	}
}

func TestRepairRebuildsAnEnginesJournal(t *testing.T) {
	s := startSite(t)
	nc := s.connect()
	e := startEngine(t, nc, "buyer")
	postNote(t, nc, "syn.event.buyer", note{Name: "precious"})
	e.await("precious")
	s.run(1, "synservice repair --server "+s.listen).printsErr("the engine of party buyer is running")
	e.stop()
	s.hub.stop()
	s.damage("syn_engine_buyer_journal", "precious")
	s.run(0, "synservice repair --data hub").prints("the engine of party buyer: the journal will be rebuilt")
	s.startHub()
	startEngine(t, s.connect(), "buyer").await("precious")
}

func TestRetentionKeepsTheDocumentsThatEitherQueueOfAPartyNeeds(t *testing.T) {
	s := startSite(t)
	ctx, nc := hubtest.Context(t), s.connect()
	all := inventory.New(nc, "")
	large := `{"pad": "` + strings.Repeat("x", 1<<20) + `"}`
	s.write("large.json", large)
	s.run(4, "partner send large.json --party buyer --to seller --pip 3C3 --id large --wait 0")
	// The sender may have left its own receipt unread, which would rightly hold back all of the buyer's documents.
	hubtest.Eventually(t, "the buyer's manager has read its input", func() bool {
		s.run(0, "partner status large --party buyer")
		read := must(runner.Read(ctx, all.Hub().JS, all.Party("buyer").Queue)).State().Head().Cursor.Sequence
		return read > s.stream("syn_party_buyer_input").CachedInfo().State.LastSeq
	})
	// Only the clock is faked: an hour from now, the grace for uploads is over.
	sweep := func() { must(0, retention.Sweep(ctx, all, machine.NewState(nil), time.Now().Add(time.Hour))) }
	must(0, askForEngine(t, nc, "buyer", "idle")) // whose manager never runs

	for _, party := range []string{"buyer", "idle", "loner"} {
		store := documents.Store{JS: all.Hub().JS, Bucket: "syn_documents_" + party}
		digest := func(name string) string { return string(protocol.Sum([]byte(name))) }
		holds := func(want ...string) {
			t.Helper()
			got := slices.DeleteFunc([]string{"open", "closed", "sent", "unread"}, func(name string) bool {
				_, err := store.Get(ctx, documents.Name("value/"+digest(name)))
				return err != nil
			})
			if !slices.Equal(got, want) {
				t.Errorf("%s has the values %q, want %q", party, got, want)
			}
		}
		refer := func(n note) {
			must(0, store.Put(ctx, documents.Name("value/"+digest(n.Name)), []byte(n.Name)))
			n.Ref = digest(n.Name) + "@" + party
			postNote(t, nc, "syn.event."+party, n)
		}
		e := startEngine(t, nc, party)
		refer(note{Name: "open"})
		refer(note{Name: "closed", Closed: true})
		refer(note{Name: "sent", Closed: true, To: "syn.link.absent." + party})
		e.await("sent")
		e.stop()
		refer(note{Name: "unread"})
		sweep()
		holds("open", "closed", "sent", "unread")
		if input := s.stream("syn_engine_" + party + "_input").CachedInfo().State; input.FirstSeq != 4 || input.Msgs != 1 {
			t.Errorf("the input of %s has %d messages from %d on, want only the unread one", party, input.Msgs, input.FirstSeq)
		}

		e = startEngine(t, nc, party)
		e.await("unread")
		e.stop()
		sweep()
		holds("open", "sent", "unread")
	}
	must(all.Party("buyer").Documents(0).Get(ctx, documents.Outgoing("seller", string(protocol.Sum([]byte(large))))))
}
