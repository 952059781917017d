package filestore_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/machine"
)

// addJournal gives the store's queue a journal whose last record has a cursor.
func (s *store) addJournal(config jetstream.StreamConfig, cursor machine.Position) *store {
	journal := &store{Folder: s.Folder, t: s.t, config: config, js: s.js}
	must(s.js.CreateStream(s.t.Context(), config))
	for i, at := range []machine.Position{{Sequence: 1}, cursor} {
		record := machine.Record{Head: machine.Head{Sequence: uint64(i + 1), Cursor: at}}
		journal.publish(string(record.Encode()), jetstream.WithExpectLastSequence(uint64(i)))
	}
	return journal
}

func TestAnInputMustReachAsFarAsItsJournalHasRead(t *testing.T) {
	for name, c := range map[string]struct {
		cursor     machine.Position
		kept       int
		says, left string
	}{
		"emptied":        {machine.Position{Sequence: 4}, 0, "messages 1 to 3", "lost lost lost"},
		"cut":            {machine.Position{Sequence: 4}, 2, "message 3 is", "1 2 lost"},
		"partly read":    {machine.Position{Sequence: 3, Element: 1}, 2, "message 3 is", "1 2 lost"},
		"read to an end": {machine.Position{Sequence: 4}, 3, "", "1 2 3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, mailbox, 3, 100)
			s.addJournal(party[1], c.cursor)
			s.kill()
			edit(s.block(1), func(data []byte) []byte { return data[:len(data)/3*c.kept] })
			if c.says != "" {
				s.wantDamage(s.Prepare(quiet, everything), c.says, "--accept-loss")
				must(s.Repair(quiet, true))
			}
			s.start()
			s.publish("4")
			s.wantMessages(c.left + " 4")
		})
	}
}

func TestOnAClustersNodeAnInputMayLagBehindItsJournal(t *testing.T) {
	t.Parallel()
	s := newStore(t, mailbox, 1, 1)
	s.addJournal(party[1], machine.Position{Sequence: 9})
	s.stop()
	must(0, os.MkdirAll(filepath.Join(s.Dir, "jetstream/SYS/_js_/_meta_"), 0o700))
	must(0, s.Prepare(quiet, everything))
}
