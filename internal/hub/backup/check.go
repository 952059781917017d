package backup

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
)

// A Plan is a backup that has been read through and found whole.
type Plan struct {
	Summary
	// MaxBytes, unless 0, is the size that Restore gives each stream, for an account that demands one.
	MaxBytes  int64
	namespace subject.Namespace
	file      io.ReadSeeker
	registry  *trust.Registry // nil without credentials
	extents   []extent        // of each stream
}

type extent struct {
	last, messages uint64
	bytes          int64 // at least what the server counts for them
}

// messageOverhead is above the server's own bytes for each stored message.
const messageOverhead = 40

// Check reads a whole backup before anything is restored. It refuses one whose journal is ahead of its log.
func Check(file io.ReadSeeker) (*Plan, error) {
	f, err := newReader(file)
	if err != nil {
		return nil, err
	}
	p := &Plan{Summary: Summary{Namespace: f.Namespace.String(), Taken: f.Taken.Time()}, namespace: f.Namespace, file: file}
	read, open := map[queue]machine.Position{}, map[machine.Key]time.Time{}
	members, parties := map[machine.Key]machine.Change{}, map[agreement.Party]bool{}
	err = f.streams(func(s stream) error {
		e := extent{last: s.First - 1}
		err := f.messages(func(m message) error {
			if m.Sequence != e.last+1 && s.Kind != documents {
				return fmt.Errorf("the backup is damaged: message %d is missing from the %s of %s", e.last+1, s.Kind, s.owner())
			}
			e = extent{m.Sequence, e.messages + 1, e.bytes + int64(len(m.Subject)+len(m.Header)+len(m.Data)+messageOverhead)}
			if s.Kind != journal {
				return nil
			}
			record, err := machine.DecodeRecord(m.Data)
			if err != nil {
				return p.spoilt(s, fmt.Errorf("record %d of the journal of %s: %w", m.Sequence, s.owner(), err))
			}
			read[s.queue()] = record.Cursor
			if s.Party == "" {
				note(open, members, record.Changes)
			}
			return nil
		})
		p.extents, p.Messages = append(p.extents, e), p.Messages+e.messages
		if err != nil || s.Kind != input {
			return err
		}
		if s.Party != "" {
			parties[s.Party] = true
		}
		cursor := read[s.queue()]
		delete(read, s.queue())
		if cursor.Compare(machine.Position{Sequence: e.last + 1}) > 0 {
			return p.spoilt(s, fmt.Errorf("the journal of %s is ahead of its log: it has read to %v, and the log ends at %d", s.owner(), cursor, e.last))
		}
		return nil
	})
	p.Parties = len(parties)
	if err == nil && len(read) > 0 {
		err = errors.New("a journal is ahead of its log: the backup has the journal, and no log")
	}
	for _, due := range open {
		p.Open++
		if due.Before(time.Now()) {
			p.Overdue++
		}
	}
	if err != nil {
		return nil, err
	}
	p.registry, err = trust.FromEntries(maps.Values(members))
	return p, err
}

// spoilt refuses the backup if the hub's journal is wrong. A party writes its own, and must not spoil the others' backup.
func (p *Plan) spoilt(s stream, err error) error {
	if s.Party == "" {
		return err
	}
	if !slices.Contains(p.Damaged, s.Party) {
		p.Damaged = append(p.Damaged, s.Party)
	}
	return nil
}

func note(open map[machine.Key]time.Time, members map[machine.Key]machine.Change, changes []machine.Change) {
	for _, c := range changes {
		if trust.IsEntry(c.Key) {
			members[c.Key] = c
		}
		if c.Entry.Closed {
			delete(open, c.Key)
		} else if decide.IsAgreement(c.Key) {
			open[c.Key] = c.Entry.Due
		}
	}
}

// A queue ties a journal to its log.
type queue struct {
	party  agreement.Party
	engine bool
}

func (s stream) queue() queue { return queue{s.Party, s.Engine} }

func (s stream) owner() string {
	if s.Party == "" {
		return "the hub"
	}
	if s.Engine {
		return "the engine of " + string(s.Party)
	}
	return string(s.Party)
}
