package filestore_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/filestore"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/subject"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	hub   = runner.Streams(subject.Namespace("").HubQueue(1))
	party = runner.Streams(subject.Namespace("").PartyQueue("seller", 1))

	outcomes, hubJournal, hubCheckpoints, mailbox = hub[0], hub[1], hub[2], party[0]

	documents = jetstream.StreamConfig{Name: "OBJ_syn_documents_seller", Subjects: []string{"$O.syn_documents_seller.>"}}
)

const everything = 1 << 30

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A store is a data folder with one stream, written by a real server.
type store struct {
	filestore.Folder
	t      *testing.T
	config jetstream.StreamConfig
	broker *broker.Broker
	js     jetstream.JetStream
}

// newStore returns a running store. With its size limit, a block holds three messages of 10,000 bytes.
func newStore(t *testing.T, config jetstream.StreamConfig, messages, size int) *store {
	if config.MaxBytes <= 0 {
		config.MaxBytes = 120_000
	}
	s := &store{Folder: broker.Config{Dir: t.TempDir()}.Folder(), t: t, config: config}
	t.Cleanup(s.stop)
	s.start()
	must(s.js.CreateStream(t.Context(), config))
	for i := range messages {
		s.publish(fmt.Sprintf("%-*d", size, i+1))
	}
	return s
}

func (s *store) start() {
	s.broker = must(broker.Start(s.t.Context(), broker.Config{Dir: s.Dir, Unsynced: true, Logger: quiet}))
	s.js = must(jetstream.New(s.broker.Conn))
}

func (s *store) stop() {
	if s.broker != nil {
		s.broker.Close()
		s.broker = nil
	}
}

// kill leaves the files as a server does that is killed before it has written an index.
func (s *store) kill() {
	s.stop()
	must(0, os.Remove(s.path("msgs/index.db")))
}

func (s *store) publish(data string, options ...jetstream.PublishOpt) {
	to := strings.NewReplacer("*", "x", ">", "x").Replace(s.config.Subjects[len(s.config.Subjects)-1])
	must(s.js.Publish(s.t.Context(), to, []byte(data), options...))
}

func (s *store) stream() jetstream.Stream { return must(s.js.Stream(s.t.Context(), s.config.Name)) }

func (s *store) path(name string) string {
	return filepath.Join(must(filepath.Glob(filepath.Join(s.Dir, "jetstream/*/streams", s.config.Name)))[0], name)
}

func (s *store) block(n int) string { return s.path(fmt.Sprintf("msgs/%d.blk", n)) }

// edit changes a file, and returns its new content.
func edit(name string, change func([]byte) []byte) []byte {
	data := change(must(os.ReadFile(name)))
	must(0, os.WriteFile(name, data, 0o600))
	return data
}

// flip changes a bit, counting from the end if at is negative.
func flip(at int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[(at+len(data))%len(data)] ^= 1
		return data
	}
}

func cut(n int) func([]byte) []byte { return func(data []byte) []byte { return data[:len(data)-n] } }

func (s *store) wantDamage(err error, words ...string) {
	s.t.Helper()
	text := fmt.Sprint(err, hint.Of(err))
	absent := func(word string) bool { return !strings.Contains(text, word) }
	if !errors.Is(err, machine.ErrDamaged) || slices.ContainsFunc(append(words, s.config.Name, "quarantine"), absent) {
		s.t.Fatalf("got %q, want damage with %q", text, words)
	}
}

func (s *store) wantCopy(data []byte) {
	s.t.Helper()
	same := func(name string) bool { return bytes.Equal(must(os.ReadFile(name)), data) }
	if !slices.ContainsFunc(must(filepath.Glob(filepath.Join(s.Dir, "quarantine", s.config.Name, "*"))), same) {
		s.t.Error("no copy was kept")
	}
}

// wantMessages starts the server, and compares what it serves. A missing message is "-".
func (s *store) wantMessages(want string) {
	s.t.Helper()
	if s.broker == nil {
		s.start()
	}
	stream := s.stream()
	var got []string
	for sequence := range stream.CachedInfo().State.LastSeq {
		if m, err := stream.GetMsg(s.t.Context(), sequence+1); err == nil {
			got = append(got, strings.TrimSpace(string(m.Data)))
		} else {
			got = append(got, "-")
		}
	}
	if got := strings.Join(got, " "); got != want {
		s.t.Errorf("the stream holds %q, want %q", got, want)
	}
}

func TestAFlippedBitInAnyByteOfABlockIsFound(t *testing.T) {
	if testing.Short() {
		t.Skip("it syncs a copy for each byte")
	}
	t.Parallel()
	s := newStore(t, outcomes, 2, 1)
	s.stop()
	for at := range must(os.ReadFile(s.block(1))) {
		edit(s.block(1), flip(at))
		if err := s.Prepare(quiet, everything); !errors.Is(err, machine.ErrDamaged) {
			t.Errorf("byte %d: got %v", at, err)
		}
		edit(s.block(1), flip(at))
	}
	s.wantMessages("1 2")
}

func TestDamageStopsTheStartAndARepairLosesOnlyTheDamagedMessages(t *testing.T) {
	change := func(block int, how func([]byte) []byte) func(*store) []byte {
		return func(s *store) []byte { return edit(s.block(block), how) }
	}
	lose := func(blocks ...int) func(*store) []byte {
		return func(s *store) []byte {
			for _, block := range blocks {
				must(0, os.Remove(s.block(block)))
			}
			return nil
		}
	}
	lengthenLast := func(data []byte) []byte { return flip(2*int(binary.LittleEndian.Uint32(data)) + 2)(data) }
	for name, c := range map[string]struct {
		damage     func(*store) []byte
		needsIndex bool
		says, left string
	}{
		"data":               {change(2, flip(100)), false, "byte 0 of", "1 2 3 lost 5 6 7 8 9"},
		"first message":      {change(1, flip(100)), false, "byte 0 of", "lost 2 3 4 5 6 7 8 9"},
		"last message":       {change(3, flip(-100)), false, "3.blk is corrupt", "1 2 3 4 5 6 7 8 lost"},
		"sequence":           {change(2, flip(8)), false, "2.blk is corrupt", "1 2 3 lost 5 6 7 8 9"},
		"length":             {change(3, flip(2)), false, "3.blk is corrupt", "1 2 3 4 5 6 lost 8 9"},
		"length of the last": {change(3, lengthenLast), false, "3.blk is corrupt", "1 2 3 4 5 6 7 8 lost"},
		"short block":        {change(1, cut(10)), false, "message 3 is missing", "1 2 lost 4 5 6 7 8 9"},
		"middle block":       {lose(2), false, "messages 4 to 6", "1 2 3 lost lost lost 7 8 9"},
		"short end":          {change(3, cut(10)), true, "message 9 is missing", "1 2 3 4 5 6 7 8 lost"},
		"first block":        {lose(1), true, "messages 1 to 3", "lost lost lost 4 5 6 7 8 9"},
		"last block":         {lose(3), true, "messages 7 to 9", "1 2 3 4 5 6 lost lost lost"},
		"all blocks":         {lose(1, 2, 3), true, "messages 1 to 9", "lost lost lost lost lost lost lost lost lost"},
	} {
		for how, end := range map[string]func(*store){"stopped": (*store).stop, "killed": (*store).kill} {
			if how == "killed" && c.needsIndex {
				continue
			}
			t.Run(name+" "+how, func(t *testing.T) {
				t.Parallel()
				s := newStore(t, mailbox, 9, 10_000)
				end(s)
				damaged := c.damage(s)
				_, err := broker.Start(t.Context(), broker.Config{Dir: s.Dir, Logger: quiet})
				s.wantDamage(err, c.says, "--accept-loss", "synservice restore")
				_, err = s.Repair(quiet, false)
				s.wantDamage(err, c.says, "was not changed")
				if damaged != nil {
					s.wantCopy(damaged)
				}
				count := fmt.Sprintf("damage: %d;", strings.Count(c.left, "lost"))
				if changes := must(s.Repair(quiet, true)); len(changes) != 1 || !strings.Contains(changes[0], count) {
					t.Errorf("the repair reports %q", changes)
				}
				s.wantMessages(c.left)
				s.publish("10")
				s.stop()
				s.wantMessages(c.left + " 10")
			})
		}
	}
}

func TestAnInterruptedWriteIsNoDamage(t *testing.T) {
	for name, tear := range map[string]func([]byte) []byte{
		"a kill":      cut(10),
		"a power cut": func(data []byte) []byte { return append(data[:len(data)-600], make([]byte, 600)...) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, outcomes, 2, 1000)
			s.stop()
			index, whole := must(os.ReadFile(s.path("msgs/index.db"))), len(must(os.ReadFile(s.block(1))))
			s.start()
			s.publish(strings.Repeat("3", 1000), jetstream.WithExpectLastSequence(2))
			s.stop()
			must(0, os.WriteFile(s.path("msgs/index.db"), index, 0o600))
			torn := edit(s.block(1), tear)
			s.wantMessages("1 2")
			s.wantCopy(torn[whole:])
		})
	}
}

func TestAPurgeIsNoDamageAndSurvivesARepair(t *testing.T) {
	for keep, want := range map[uint64]string{5: "- - - - 5 6 7 8", 8: "- - - - - - - 8", 9: "- - - - - - - -"} {
		t.Run(fmt.Sprint(keep), func(t *testing.T) {
			t.Parallel()
			s := newStore(t, outcomes, 8, 10_000)
			must(0, s.stream().Purge(t.Context(), jetstream.WithPurgeSequence(keep)))
			s.stop()
			s.wantMessages(want)
			s.publish("9")
			s.publish("10")
			s.kill()
			s.wantMessages(want + " 9 10")
			s.stop()
			blocks := must(filepath.Glob(s.path("msgs/*.blk")))
			edit(blocks[len(blocks)-1], flip(-9))
			must(s.Repair(quiet, true))
			s.wantMessages(want + " 9 lost")
		})
	}
}

func TestALostTombstoneLeavesNoGap(t *testing.T) {
	t.Parallel()
	s := newStore(t, outcomes, 4, 1)
	must(0, s.stream().Purge(t.Context(), jetstream.WithPurgeSequence(4)))
	s.stop()
	edit(s.block(1), flip(-31)) // in the second of three tombstones
	must(s.Repair(quiet, true))
	s.wantMessages("- - - 4")
}

func TestTheHubsJournalStaysDamagedUntilItIsRebuilt(t *testing.T) {
	t.Parallel()
	s := newStore(t, hubJournal, 9, 10_000)
	must(s.js.CreateStream(t.Context(), outcomes))
	s.kill()
	must(0, os.Remove(s.block(1)))
	s.wantDamage(s.Prepare(quiet, everything), "messages 1 to 3", "rebuilds the journal")
	must(s.Repair(quiet, false))
	s.wantDamage(s.Prepare(quiet, everything), "message 1 is missing")
}

func TestDamagedCheckpointsAndDocumentsStopNobody(t *testing.T) {
	for _, config := range []jetstream.StreamConfig{hubCheckpoints, documents} {
		t.Run(config.Name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, config, 6, 10_000)
			s.kill()
			damaged := edit(s.block(1), flip(8))
			s.wantMessages("- 2 3 4 5 6")
			s.wantCopy(damaged)
		})
	}
}

func TestRemovedDocumentsAreNoDamageButAMissingBlockIs(t *testing.T) {
	t.Parallel()
	s := newStore(t, documents, 11, 10_000)
	for _, sequence := range []uint64{2, 4, 5, 6, 11} {
		must(0, s.stream().DeleteMsg(t.Context(), sequence))
	}
	s.stop()
	var logged bytes.Buffer
	log := slog.New(slog.NewTextHandler(&logged, nil))
	if must(0, s.Prepare(log, everything)); logged.Len() > 0 {
		t.Errorf("logged %s", &logged)
	}
	must(0, os.Remove(s.block(3)))
	if must(0, s.Prepare(log, everything)); !strings.Contains(logged.String(), "3.blk is missing") {
		t.Errorf("logged %q", &logged)
	}
	s.wantMessages("1 - 3 - - - - - - 10 -")
}

func TestAStreamWithDamagedSettingsComesBackWithItsMessages(t *testing.T) {
	t.Parallel()
	s := newStore(t, outcomes, 2, 1)
	s.stop()
	damaged := edit(s.path("meta.inf"), flip(20))
	s.start()
	must(s.js.CreateStream(t.Context(), s.config))
	s.stop()
	s.wantMessages("1 2")
	s.wantCopy(damaged)
}

func TestOldDamageIsLeftToTheBackgroundAndThenStopsEveryStart(t *testing.T) {
	if testing.Short() {
		t.Skip("the background check waits before it believes a finding")
	}
	t.Parallel()
	s := newStore(t, outcomes, 9, 10_000)
	s.stop()
	damaged := edit(s.block(1), flip(100))
	must(0, s.Prepare(quiet, 1))
	s.wantDamage(s.Watch(t.Context(), quiet, func(int) {}), "1.blk is corrupt")
	s.wantCopy(damaged)
	s.wantDamage(s.Prepare(quiet, 1), "1.blk is corrupt")
}

func TestAMailboxThatLosesItsEndUnderARunningServerIsCountedAndStopsNobody(t *testing.T) {
	if testing.Short() {
		t.Skip("the background check waits before it believes a finding")
	}
	t.Parallel()
	s := newStore(t, mailbox, 3, 100)
	// The journal is checked after the mailbox, so its damage shows that the mailbox has been read once.
	journal := &store{Folder: s.Folder, t: t, config: party[1], js: s.js}
	must(s.js.CreateStream(t.Context(), journal.config))
	journal.publish("1")
	edit(journal.block(1), flip(-9))

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var logged bytes.Buffer
	err := s.Watch(ctx, slog.New(slog.NewTextHandler(&logged, nil)), func(damaged int) {
		if damaged == 1 {
			edit(s.block(1), cut(10))
		} else {
			stop()
		}
	})
	if err != nil || !strings.Contains(logged.String(), "syn_party_seller_input: message 3 is missing") {
		t.Errorf("got %v, and logged %q", err, &logged)
	}
}

func TestWritesAndPurgesRaiseNoAlarm(t *testing.T) {
	if testing.Short() {
		t.Skip("it lasts for two rounds of the background check")
	}
	t.Parallel()
	s := newStore(t, outcomes, 0, 0)
	ctx, stop := context.WithTimeout(t.Context(), 4*time.Second)
	defer stop()
	watched := make(chan error, 1)
	go func() { watched <- s.Watch(ctx, quiet, func(int) {}) }()
	for sequence := uint64(1); ctx.Err() == nil; sequence++ {
		s.publish(strings.Repeat("x", 10_000))
		if sequence%8 == 0 {
			must(0, s.stream().Purge(t.Context(), jetstream.WithPurgeSequence(sequence+1-sequence%3)))
		}
	}
	must(0, <-watched)
}

func TestABlockIsCopiedBeforeARunningServerCutsIt(t *testing.T) {
	t.Parallel()
	s := newStore(t, outcomes, 9, 10_000)
	s.stop()
	s.start()
	damaged := edit(s.block(1), flip(2))
	_, _ = s.stream().GetMsg(t.Context(), 2) // this loads the block, whatever it answers
	if left := must(os.ReadFile(s.block(1))); len(left) == len(damaged) {
		t.Error("the server no longer cuts a corrupt block")
	}
	s.wantCopy(damaged)
}
