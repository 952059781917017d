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

// A Plan is a backup that has been checked, and can be restored.
type Plan struct {
	Summary
	// MaxBytes, unless 0, is the size limit that Restore gives each stream, for an account that demands one.
	MaxBytes  int64
	namespace subject.Namespace
	file      io.ReadSeeker
	registry  *trust.Registry // nil without credentials
	extents   []extent        // one for each stream, in the file's order
}

// HasCredentials reports whether the hub in the backup demands credentials.
func (p *Plan) HasCredentials() bool { return p.registry != nil }

type extent struct {
	last, messages uint64
	bytes          int64 // no less than the server will count
}

// messageOverhead is more than the server adds to each stored message.
const messageOverhead = 40

// A checker gathers what Check learns as it reads.
type checker struct {
	*Plan
	cursors  map[string]machine.Position // by owner, for each journal whose input is still to come
	parties  map[agreement.Party]bool
	open     map[machine.Key]time.Time // the deadlines of open agreements
	registry map[machine.Key]machine.Change
}

// Check reads a whole backup before anything is restored. It refuses one whose journal is ahead of its log.
func Check(file io.ReadSeeker) (*Plan, error) {
	f, err := newReader(file)
	if err != nil {
		return nil, err
	}
	p := &Plan{Summary: Summary{Namespace: f.Namespace.String(), Taken: f.Taken.Time()}, namespace: f.Namespace, file: file}
	p.ForAudit = f.ForAudit
	c := checker{
		Plan: p, cursors: map[string]machine.Position{}, parties: map[agreement.Party]bool{},
		open: map[machine.Key]time.Time{}, registry: map[machine.Key]machine.Change{},
	}
	if err := f.streams(func(s stream) error { return c.stream(f, s) }); err != nil {
		return nil, err
	}
	if len(c.cursors) > 0 {
		return nil, errors.New("a journal is ahead of its log: the backup has the journal, and no log")
	}
	p.Parties, p.Open = len(c.parties), len(c.open)
	for _, deadline := range c.open {
		if deadline.Before(time.Now()) {
			p.Overdue++
		}
	}
	if p.registry, err = trust.FromEntries(maps.Values(c.registry)); err != nil {
		return nil, err
	}
	return p, p.addKeys(f.Keys)
}

func (c checker) stream(f *reader, s stream) error {
	e := extent{last: s.First - 1}
	err := f.messages(func(m message) error {
		if m.Sequence != e.last+1 && s.Kind != documents {
			return fmt.Errorf("the backup is damaged: message %d is missing from the %s of %s", e.last+1, s.Kind, s.owner())
		}
		e = extent{m.Sequence, e.messages + 1, e.bytes + int64(len(m.Subject)+len(m.Header)+len(m.Data)+messageOverhead)}
		if s.Kind == journal {
			return c.record(s, m)
		}
		return nil
	})
	c.extents, c.Messages = append(c.extents, e), c.Messages+e.messages
	if err != nil || s.Kind != input {
		return err
	}
	if s.Party != "" {
		c.parties[s.Party] = true
	}
	cursor := c.cursors[s.owner()]
	delete(c.cursors, s.owner())
	if cursor.Compare(machine.Position{Sequence: e.last + 1}) > 0 {
		return c.damaged(s, "the journal of %s is ahead of its log: it has read to %v, and the log ends at %d",
			s.owner(), cursor, e.last)
	}
	return nil
}

func (c checker) record(s stream, m message) error {
	record, err := machine.DecodeRecord(m.Data)
	if err != nil {
		return c.damaged(s, "record %d of the journal of %s: %w", m.Sequence, s.owner(), err)
	}
	c.cursors[s.owner()] = record.Cursor
	for _, change := range record.Changes {
		switch {
		case s.Party != "":
		case trust.IsEntry(change.Key):
			c.registry[change.Key] = change
		case change.Entry.Closed:
			delete(c.open, change.Key)
		case decide.IsAgreement(change.Key):
			c.open[change.Key] = change.Entry.Due
		}
	}
	return nil
}

// damaged refuses the backup if the hub's journal is damaged. A party's is only reported: each party writes its own
// journal, and must not be able to make the backup useless for the others.
func (c checker) damaged(s stream, format string, args ...any) error {
	if s.Party == "" {
		return fmt.Errorf(format, args...)
	}
	if !slices.Contains(c.Damaged, s.Party) {
		c.Damaged = append(c.Damaged, s.Party)
	}
	return nil
}

func (s stream) owner() string {
	if s.Party == "" {
		return "the hub"
	}
	if s.Engine {
		return "the engine of " + string(s.Party)
	}
	if s.Bridge {
		return "the bridge of " + string(s.Party)
	}
	return string(s.Party)
}
