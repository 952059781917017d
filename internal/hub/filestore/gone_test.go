package filestore_test

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/machine"
)

func TestAJournalWithoutItsMailboxStopsTheStartUntilTheLossIsAccepted(t *testing.T) {
	for next, want := range map[uint64]string{1: "new", 3: "lost lost new"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, mailbox, 2, 1)
			s.addJournal(party[1], machine.Position{Sequence: next})
			s.stop()
			must(0, os.RemoveAll(s.path("")))
			s.wantDamage(s.Prepare(quiet, everything), "folder is missing", "--accept-loss")
			_, err := s.Repair(quiet, false)
			s.wantDamage(err, "was not changed")
			if changes := must(s.Repair(quiet, true)); len(changes) != 1 {
				t.Errorf("the repair reports %q", changes)
			}
			s.start()
			must(s.js.CreateStream(t.Context(), s.config))
			s.publish("new")
			s.stop()
			s.wantMessages(want)
		})
	}
}

func TestOnlyARestoreBringsBackAnOutcomeLogWhoseFolderIsGone(t *testing.T) {
	t.Parallel()
	s := newStore(t, outcomes, 2, 1)
	s.addJournal(hubJournal, machine.Position{Sequence: 3})
	s.stop()
	must(0, os.RemoveAll(s.path("")))
	_, err := s.Repair(quiet, true)
	s.wantDamage(err, "folder is missing", "synservice restore")
	s.wantDamage(s.Prepare(quiet, everything), "folder is missing")
}

func TestAFolderThatVanishesUnderARunningServerIsDamageUnlessARepairMayDeleteIt(t *testing.T) {
	if testing.Short() {
		t.Skip("the background check waits before it believes a finding")
	}
	for _, vital := range []jetstream.StreamConfig{outcomes, hubJournal} {
		t.Run(vital.Name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, vital, 1, 1)
			box := &store{Folder: s.Folder, t: t, config: mailbox, js: s.js}
			must(s.js.CreateStream(t.Context(), mailbox))
			// The journal is checked last, so its damage shows that all folders have been seen.
			journal := box.addJournal(party[1], machine.Position{Sequence: 1})
			edit(journal.block(1), flip(-9))

			ctx, stop := context.WithTimeout(t.Context(), time.Minute)
			defer stop()
			var logged bytes.Buffer
			steps := []func(){
				func() {
					must(0, s.js.DeleteStream(ctx, journal.config.Name))
					must(0, os.RemoveAll(box.path("")))
				},
				func() { must(0, os.RemoveAll(s.path(""))) },
			}
			err := s.Watch(ctx, slog.New(slog.NewTextHandler(&logged, nil)), func(int) {
				if len(steps) > 0 {
					steps[0]()
					steps = steps[1:]
				}
			})
			s.wantDamage(err, "folder is missing")
			text := logged.String()
			if !strings.Contains(text, "seller_input: its folder is missing") || strings.Contains(text, "journal: its folder") {
				t.Errorf("logged %q", text)
			}
		})
	}
}
