package backup_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/hub/backup"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/keys"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func noProgress(int64, int64) {}

func write(t *testing.T, inv *inventory.Inventory) []byte {
	var file bytes.Buffer
	must(backup.Write(t.Context(), inv, &file, noProgress))
	return file.Bytes()
}

func messages(t *testing.T, stream link.Stream) (list []string) {
	must(0, runner.Scan(t.Context(), stream, 1, stream.CachedInfo().State.LastSeq, func(m *jetstream.RawStreamMsg) error {
		list = append(list, fmt.Sprint(m.Sequence, m.Time.UnixNano(), m.Subject, m.Header, string(m.Data)))
		return nil
	}))
	return list
}

// journalAt creates a queue with one message in its input, and a journal that has read up to a sequence.
func journalAt(t *testing.T, owner inventory.Owner, cursor uint64) {
	for _, config := range runner.Streams(owner.Queue) {
		must(owner.JS.CreateStream(t.Context(), config))
	}
	record := machine.Record{Head: machine.Head{Sequence: 1, Cursor: machine.Position{Sequence: cursor}}}
	must(owner.JS.Publish(t.Context(), owner.Queue.Self(), []byte("{}")))
	must(owner.JS.Publish(t.Context(), owner.Queue.Subject("journal"), record.Encode()))
}

func TestARestoreKeepsSequencesTimesAndDocumentsAndEndsInAHold(t *testing.T) {
	t.Parallel()
	ctx, hub := hubtest.Context(t), hubtest.Broker(t)
	stop, nc := hub.StartService(), hub.Connect()
	from, decided := inventory.New(nc, ""), must(nc.SubscribeSync("syn.result.buyer"))
	for _, outcome := range []string{`"id": "open", "outcome": "success"`, `"id": "decided", "outcome": "failure"`} {
		data := []byte(`{"parties": ["buyer", "seller"], ` + outcome + `}`)
		msg := nats.Msg{Subject: "syn.outcome.buyer", Header: nats.Header{"Note": {"kept"}}, Data: data}
		must(nc.RequestMsgWithContext(ctx, &msg))
	}
	must(decided.NextMsg(hubtest.Timeout))
	stop()
	journalAt(t, from.Engine("buyer"), 2)
	must(0, from.Party("buyer").Documents(1).Put(ctx, "value/x", []byte("document")))

	plan := must(backup.Check(bytes.NewReader(write(t, from))))
	if plan.Parties != 1 || plan.Open != 1 || plan.Overdue != 0 || plan.Damaged != nil {
		t.Errorf("got %+v", plan.Summary)
	}
	if err := plan.Restore(ctx, nc, 1, noProgress); err == nil || !strings.Contains(err.Error(), "already has the streams") {
		t.Errorf("a restore over a hub gives %v", err)
	}
	target := hubtest.Broker(t).Connect()
	must(0, plan.Restore(ctx, target, 1, noProgress))
	to := inventory.New(target, "")
	for _, owners := range [][2]inventory.Owner{{from.Hub(), to.Hub()}, {from.Engine("buyer"), to.Engine("buyer")}} {
		log, restored := messages(t, must(owners[0].Input(ctx))), messages(t, must(owners[1].Input(ctx)))
		added := 1
		if owners[0].Party == "" { // the outcome log also gets an epoch
			added = 2
		}
		if len(restored) != len(log)+added || !slices.Equal(restored[:len(log)], log) ||
			!strings.HasSuffix(restored[len(log)], "hold") {
			t.Errorf("%s: the log %q has become %q", owners[0], log, restored)
		}
		if !slices.Equal(messages(t, must(owners[0].Journal(ctx))), messages(t, must(owners[1].Journal(ctx)))) {
			t.Errorf("%s: the journals differ", owners[0])
		}
	}
	if got := must(to.Party("buyer").Documents(1).Get(ctx, "value/x")); string(got) != "document" {
		t.Errorf("the document is %q", got)
	}
}

func TestAFileThatIsNotWholeIsRefused(t *testing.T) {
	t.Parallel()
	inv := inventory.New(hubtest.Broker(t).Connect(), "")
	journalAt(t, inv.Hub(), 2)
	file := write(t, inv)
	must(backup.Check(bytes.NewReader(file)))
	flipped := bytes.Clone(file)
	flipped[len(file)/2] ^= 1
	for name, bad := range map[string][]byte{
		"empty": nil, "other": []byte("no backup"), "cut": file[:len(file)-1], "flipped": flipped,
		"doubled": slices.Concat(file, file),
	} {
		if _, err := backup.Check(bytes.NewReader(bad)); err == nil {
			t.Errorf("the %s file is accepted", name)
		}
	}
}

func TestAJournalAheadOfItsLogSpoilsTheBackupOnlyIfItIsTheHubs(t *testing.T) {
	t.Parallel()
	inv := inventory.New(hubtest.Broker(t).Connect(), "")
	journalAt(t, inv.Hub(), 2)
	journalAt(t, inv.Party("ahead"), 3)
	journalAt(t, inv.Party("sound"), 2)
	if plan := must(backup.Check(bytes.NewReader(write(t, inv)))); fmt.Sprint(plan.Damaged) != "[ahead]" || plan.Parties != 2 {
		t.Errorf("got %+v", plan.Summary)
	}
	ahead := machine.Record{Head: machine.Head{Sequence: 2, Cursor: machine.Position{Sequence: 2, Element: 1}}}
	must(inv.Hub().JS.Publish(t.Context(), inv.Hub().Queue.Subject("journal"), ahead.Encode()))
	if _, err := backup.Check(bytes.NewReader(write(t, inv))); err == nil || !strings.Contains(err.Error(), "the hub is ahead") {
		t.Errorf("got %v", err)
	}
}

func TestAFolderIsRestoredOnceAndWithItsCredentials(t *testing.T) {
	t.Parallel()
	ctx, nc, seed := hubtest.Context(t), hubtest.Start(t).Connect(), keys.New().Seed()
	refused := must(nc.SubscribeSync("syn.refused.buyer"))
	must(nc.RequestWithContext(ctx, "syn.trust", []byte(`[{"member": {"name": "buyer"}}, {"secret": {"seed": "`+seed+`"}}]`)))
	must(nc.RequestWithContext(ctx, "syn.outcome.buyer", nil)) // its refusal shows that the records before it are committed
	must(refused.NextMsg(hubtest.Timeout))

	plan, dir := must(backup.Check(bytes.NewReader(write(t, inventory.New(nc, ""))))), t.TempDir()
	must(0, plan.RestoreFolder(ctx, dir, noProgress))
	if r := must(datadir.Folder(dir).Load()); r == nil || r.Secrets[0].Seed != seed || r.Find("buyer") == nil {
		t.Error("the folder lacks the registry")
	}
	if err := plan.RestoreFolder(ctx, dir, noProgress); err == nil || !strings.Contains(err.Error(), "already holds a hub") {
		t.Errorf("a second restore gives %v", err)
	}
}

// refuseRename makes the server fail to rename the folder of a new stream, as Windows does by chance.
// The obstacle goes when the stream is deleted.
func refuseRename(dir, stream string) {
	obstacle := filepath.Join(broker.Store(dir), "SYN", "streams", stream, "__msgs__")
	must(0, os.MkdirAll(filepath.Dir(obstacle), 0o700))
	must(0, os.Symlink("nowhere", obstacle))
}

func TestAStreamWhoseRenameIsRefusedIsSentAgain(t *testing.T) {
	t.Parallel()
	from := inventory.New(hubtest.Broker(t).Connect(), "")
	journalAt(t, from.Hub(), 2)
	journalAt(t, from.Party("buyer"), 2)
	plan := must(backup.Check(bytes.NewReader(write(t, from))))

	// restore calls run with a function that obstructs two streams when the first is under way.
	restore := func(t *testing.T, dirs []string, run func(backup.Progress) error) {
		var once sync.Once
		var last int64
		err := run(func(done, _ int64) {
			last = done
			once.Do(func() {
				for _, dir := range dirs {
					refuseRename(dir, from.Party("buyer").Queue.JournalStream())
					refuseRename(dir, from.Hub().Queue.InputStream())
				}
			})
		})
		if err != nil || last != int64(plan.Messages) {
			t.Fatalf("restored %d of %d messages: %v", last, plan.Messages, err)
		}
	}
	check := func(t *testing.T, to *inventory.Inventory) {
		ctx := hubtest.Context(t)
		journal := messages(t, must(to.Party("buyer").Journal(ctx)))
		if !slices.Equal(journal, messages(t, must(from.Party("buyer").Journal(ctx)))) {
			t.Errorf("the journal has become %q", journal)
		}
		if log := messages(t, must(to.Hub().Input(ctx))); len(log) != 3 {
			t.Errorf("the log has become %q", log)
		}
	}

	t.Run("into a folder", func(t *testing.T) {
		dir := t.TempDir()
		restore(t, []string{dir}, func(progress backup.Progress) error {
			return plan.Inspect(hubtest.Context(t), dir, progress, func(to *inventory.Inventory) error {
				check(t, to)
				return nil
			})
		})
	})
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprintf("into %d running nodes", nodes), func(t *testing.T) {
			dirs, brokers := startNodes(t, nodes)
			restore(t, dirs, func(progress backup.Progress) error {
				return plan.Restore(hubtest.Context(t), brokers[0].Conn, nodes, progress)
			})
			check(t, inventory.New(brokers[0].Conn, ""))
			for _, b := range brokers {
				if len(b.Unwritable()) > 0 {
					t.Errorf("the hub would restart its broker: %v", <-b.Unwritable())
				}
			}
		})
	}
}

func startNodes(t *testing.T, n int) (dirs []string, brokers []*broker.Broker) {
	var routes []string
	for range n {
		routes = append(routes, hubtest.FreeAddress(t))
	}
	for i, route := range routes {
		config := broker.Config{Dir: t.TempDir(), Listen: hubtest.FreeAddress(t), Logger: slog.New(slog.DiscardHandler)}
		if n > 1 {
			config.Name, config.ClusterListen, config.Peers = fmt.Sprint("node", i), route, routes
		}
		b := must(broker.Start(t.Context(), config))
		t.Cleanup(b.Close)
		dirs, brokers = append(dirs, config.Dir), append(brokers, b)
	}
	hubtest.Eventually(t, "JetStream has a leader", func() bool {
		return n == 1 || slices.ContainsFunc(brokers, func(b *broker.Broker) bool { return b.IsMetaLeader(n) })
	})
	return dirs, brokers
}
