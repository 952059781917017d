package filestore_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/filestore"
)

// index returns the content of index.db, or nil.
func (s *store) index() []byte {
	data, _ := os.ReadFile(s.path("msgs/index.db"))
	return data
}

// crash leaves the files as a kill does, with the index that the server last wrote while it ran.
func (s *store) crash() {
	index := s.index()
	s.kill()
	if index != nil {
		must(0, os.WriteFile(s.path("msgs/index.db"), index, 0o600))
	}
}

// startUnchecked leaves the folder to the server alone, and returns its warnings.
func (s *store) startUnchecked() string {
	logFile := must(os.Create(filepath.Join(s.t.TempDir(), "log")))
	s.t.Cleanup(func() { _ = logFile.Close() })
	log := slog.New(slog.NewTextHandler(logFile, &slog.HandlerOptions{Level: slog.LevelWarn}))
	unchecked := func(filestore.Folder) error { return nil }
	s.broker = must(broker.Start(s.t.Context(), broker.Config{Dir: s.Dir, Unsynced: true, Logger: log, Prepare: unchecked}))
	s.js = must(jetstream.New(s.broker.Conn))
	return string(must(os.ReadFile(logFile.Name())))
}

// describe returns the stream's state, each message's place, and the first and last message of each subject.
func (s *store) describe() string {
	ctx, stream := s.t.Context(), s.stream()
	state := must(stream.Info(ctx, jetstream.WithSubjectFilter(">"))).State
	text := fmt.Sprintf("%+v\n", state)
	for sequence := max(state.FirstSeq, 1); sequence <= state.LastSeq; sequence++ {
		if m, err := stream.GetMsg(ctx, sequence); err == nil {
			text += fmt.Sprintln(m.Sequence, m.Subject, m.Time, len(m.Data), m.Header)
		}
	}
	for _, subject := range slices.Sorted(maps.Keys(state.Subjects)) {
		first := must(stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(subject)))
		text += fmt.Sprintln(subject, first.Sequence, must(stream.GetLastMsgForSubject(ctx, subject)).Sequence)
	}
	return text
}

// rebuilt describes what the server alone makes of a copy of the stopped store's blocks.
func (s *store) rebuilt() string {
	twin := &store{Folder: broker.Config{Dir: s.t.TempDir()}.Folder(), t: s.t, config: s.config}
	must(0, os.CopyFS(twin.Dir, os.DirFS(s.Dir)))
	must(0, os.RemoveAll(twin.path("msgs/index.db")))
	twin.startUnchecked()
	defer twin.stop()
	return twin.describe()
}

// rot changes a file as a failing disk does, which leaves its modification time.
func rot(name string, change func([]byte) []byte) []byte {
	modified := must(os.Stat(name)).ModTime()
	data := edit(name, change)
	must(0, os.Chtimes(name, modified, modified))
	return data
}

// writeAtRandom publishes and purges. The stream then has at least two blocks with messages, and its index is out of date.
func (s *store) writeAtRandom(random *rand.Rand) {
	ctx, limit := s.t.Context(), uint64(s.config.MaxBytes)
	for steps := 10 + random.IntN(40); ; steps-- {
		state := s.stream().CachedInfo().State
		switch {
		case state.Bytes > limit*3/4, steps > 0 && state.Msgs > 0 && random.IntN(12) == 0:
			must(0, s.stream().Purge(ctx, jetstream.WithPurgeSequence(state.FirstSeq+1+random.Uint64N(state.Msgs))))
		case random.IntN(8) == 0:
			s.Summarize(ctx, quiet)
		default:
			m := nats.NewMsg(fmt.Sprint("syn.outcome.party", random.IntN(1+random.IntN(9))))
			m.Data = make([]byte, random.Uint64N(limit/16))
			if random.IntN(3) == 0 {
				m.Header.Set("Step", fmt.Sprint(steps))
			}
			must(s.js.PublishMsg(ctx, m))
			if steps <= 0 && state.Bytes > limit/2 {
				return
			}
		}
	}
}

func TestTheIndexFromSummariesGivesTheStateOfTheServersOwnRebuild(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			config := outcomes
			config.MaxBytes = 120_000
			if seed == 0 { // only a purge in a block of several megabytes rewrites it, and leaves no tombstones
				config.MaxBytes = 12 << 20
			}
			s, random := newStore(t, config, 0, 0), rand.New(rand.NewPCG(seed, 0))
			for range 4 {
				s.writeAtRandom(random)
				s.crash()
				want, outdated := s.rebuilt(), s.index()
				must(0, s.Prepare(quiet, 1))
				if bytes.Equal(s.index(), outdated) {
					t.Fatal("no index was written")
				}
				if warnings := s.startUnchecked(); warnings != "" {
					t.Fatalf("the server warns: %s", warnings)
				}
				if got := s.describe(); got != want {
					t.Fatalf("the index gives\n%s\nand a rebuild\n%s", got, want)
				}
			}
		})
	}
}

func TestAStreamGoesOnInALastBlockWithoutMessages(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*store)
		left string
	}{
		"empty": {func(s *store) {
			s.kill()
			must(0, os.WriteFile(s.block(3), nil, 0o600))
		}, "1 2 3 4 5 6"},
		"tombstones": {func(s *store) {
			must(0, s.stream().Purge(s.t.Context(), jetstream.WithPurgeSequence(3)))
			s.kill()
		}, "- - 3 4 5 6"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, outcomes, 6, 10_620) // three of these leave no room for a tombstone
			c.end(s)
			if size := must(os.Stat(s.block(3))).Size(); size > 100 {
				t.Fatalf("the last block has %d bytes", size)
			}
			want := s.rebuilt()
			must(0, s.Prepare(quiet, 1))
			if written := s.index() != nil; !written || s.startUnchecked() != "" || s.describe() != want {
				t.Fatalf("the index is missing, refused, or differs from a rebuild")
			}
			s.publish("7")
			s.wantMessages(c.left + " 7")
			s.crash()
			s.wantMessages(c.left + " 7")
		})
	}
}

// pretendCluster makes the stopped store look like a cluster's node, until undo is called.
func (s *store) pretendCluster() (undo func()) {
	account := filepath.Join(s.Dir, "jetstream", "system")
	must(0, os.MkdirAll(filepath.Join(account, "_js_", "_meta_"), 0o700))
	return func() { must(0, os.RemoveAll(account)) }
}

func TestAfterAKillOldBlocksAreNeitherReadNorCutAndTheirDamageIsFoundLater(t *testing.T) {
	if testing.Short() {
		t.Skip("the background check waits before it believes a finding")
	}
	for _, name := range []string{"log", "journal", "purged", "node"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := outcomes
			if name == "journal" {
				config = hubJournal
			}
			s := newStore(t, config, 9, 10_000)
			switch name {
			case "journal":
				must(s.js.CreateStream(t.Context(), outcomes))
			case "purged":
				must(0, s.stream().Purge(t.Context(), jetstream.WithPurgeSequence(2)))
			}
			s.publish(strings.Repeat(" ", 10_000))
			s.Summarize(t.Context(), quiet)
			want := s.stream().CachedInfo().State
			s.crash()
			damaged := rot(s.block(2), flip(100))
			undo := func() {}
			if name == "node" {
				undo = s.pretendCluster()
			}
			must(0, s.Prepare(quiet, 1))
			undo()
			s.startUnchecked()
			if got := s.stream().CachedInfo().State; !reflect.DeepEqual(got, want) {
				t.Errorf("the state is %+v, want %+v", got, want)
			}
			if !bytes.Equal(must(os.ReadFile(s.block(2))), damaged) {
				t.Error("the server has cut the block")
			}
			s.wantDamage(s.Watch(t.Context(), quiet, func(int) {}), "2.blk is corrupt")
			s.publish("11")
			s.crash()
			s.wantDamage(s.Prepare(quiet, 1), "2.blk is corrupt")
		})
	}
}

func TestAnythingUnusualAfterAKillHasAllBlocksRead(t *testing.T) {
	after := func(change func(*store)) func(*store) {
		return func(s *store) {
			s.crash()
			change(s)
		}
	}
	losesItsEnd := func(s *store) {
		s.stop()
		edit(s.block(4), func(data []byte) []byte { return data[:binary.LittleEndian.Uint32(data)] })
	}
	for name, end := range map[string]func(*store){
		"a torn end":          after(func(s *store) { edit(s.block(4), cut(10)) }),
		"a damaged new block": after(func(s *store) { rot(s.block(4), flip(100)) }),
		"a changed block":     after(func(s *store) { must(0, os.Chtimes(s.block(2), time.Time{}, time.Unix(1, 0))) }),
		"another size":        after(func(s *store) { rot(s.block(3), cut(10)) }),
		"a missing block":     after(func(s *store) { must(0, os.Remove(s.block(3))) }),
		"damaged summaries":   after(func(s *store) { edit(s.path("summaries.v1"), flip(40)) }),
		"no summaries":        after(func(s *store) { must(0, os.Remove(s.path("summaries.v1"))) }),
		"a marker":            after(func(s *store) { must(s.KeepBlock(s.block(1))) }),
		"another version":     after(func(s *store) { must(0, os.WriteFile(s.path("msgs/index.db"), []byte{11, 3}, 0o600)) }),
		"an index ahead":      losesItsEnd,
		"an index ahead on a node": func(s *store) {
			losesItsEnd(s)
			s.pretendCluster()
		},
		"a purge in the middle": func(s *store) {
			must(s.js.Publish(s.t.Context(), "syn.outcome.other", nil))
			s.publish("13")
			must(0, s.stream().Purge(s.t.Context(), jetstream.WithPurgeSubject("syn.outcome.other")))
			s.kill()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, outcomes, 11, 10_000)
			s.Summarize(t.Context(), quiet)
			end(s)
			rot(s.block(2), flip(100))
			s.wantDamage(s.Prepare(quiet, 1), "2.blk is corrupt")
		})
	}
}

func TestSummariesDoNotHideALostFirstBlock(t *testing.T) {
	t.Parallel()
	s := newStore(t, hubJournal, 9, 10_000)
	must(s.js.CreateStream(t.Context(), outcomes))
	s.Summarize(t.Context(), quiet)
	s.kill()
	must(0, os.Remove(s.block(1)))
	s.wantDamage(s.Prepare(quiet, 1), "messages 1 to 3")
}

func TestTheSummariesOfPurgedBlocksAreDropped(t *testing.T) {
	t.Parallel()
	s := newStore(t, outcomes, 11, 10_000)
	s.Summarize(t.Context(), quiet)
	before := must(os.Stat(s.path("summaries.v1"))).Size()
	must(0, s.stream().Purge(t.Context(), jetstream.WithPurgeSequence(7)))
	s.Summarize(t.Context(), quiet)
	if after := must(os.Stat(s.path("summaries.v1"))).Size(); after == 0 || after > before/2 {
		t.Errorf("the summaries of three blocks had %d bytes, and that of one has %d", before, after)
	}
}

func TestTheBackgroundCheckSummarizesSealedBlocks(t *testing.T) {
	t.Parallel()
	s := newStore(t, outcomes, 9, 10_000)
	s.kill()
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), 3*time.Second)
		defer stop()
		must(0, s.Watch(ctx, quiet, func(int) {}))
	})
	rot(s.block(1), flip(100))
	rot(s.block(2), flip(100))
	if err := s.Prepare(quiet, 1); err != nil {
		t.Errorf("the start has read a sealed block: %v", err)
	}
}

func TestAnOldBlockThatTheServerCutsWithoutAWarningIsReported(t *testing.T) {
	t.Parallel()
	s := newStore(t, outcomes, 11, 10_000)
	s.Summarize(t.Context(), quiet)
	s.kill()
	rot(s.block(2), flip(4)) // in the first record's sequence
	must(0, s.Prepare(quiet, 1))
	s.startUnchecked()
	_, _ = s.stream().GetMsg(t.Context(), 5) // this loads the block, whatever it answers
	s.stop()
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		if err := s.Watch(ctx, quiet, func(int) {}); !strings.Contains(fmt.Sprint(err), "messages 4 to 6 are missing") {
			t.Errorf("got %v", err)
		}
	})
}
