package trust

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
)

// These keep a member inside one record.
const (
	// maxNotes is how many changes to one member are remembered while the hub is stopped. The log has the earlier ones.
	maxNotes     = 64
	maxWhatBytes = 400
	maxByBytes   = 100
)

// A Note says who has changed a member. It travels in the member, since the log gets only the latest version from a folder.
type Note struct {
	At   time.Time `json:"at,omitzero"`
	By   string    `json:"by,omitempty"`
	What string    `json:"what"`
}

func compareNotes(a, b Note) int {
	return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.By, b.By), cmp.Compare(a.What, b.What))
}

func (n Note) equal(other Note) bool { return compareNotes(n, other) == 0 }

// latestNotes returns the last maxNotes of two lists, in order and without repeats.
func latestNotes(a, b []Note) []Note {
	all := slices.CompactFunc(slices.SortedFunc(slices.Values(slices.Concat(a, b)), compareNotes), Note.equal)
	return all[max(len(all)-maxNotes, 0):]
}

// Note records who has made the member differ from an earlier version, which is nil for a new member.
func (m *Member) Note(before *Member, by string, at time.Time) {
	what := cmp.Or(strings.Join(differences(before, m), "; "), "changed")
	m.Notes = latestNotes(m.Notes, []Note{{at.UTC(), text.Clip(by, maxByBytes), text.Clip(what, maxWhatBytes)}})
}

func (m *Member) lastChange() time.Time {
	if len(m.Notes) == 0 {
		return time.Time{}
	}
	return m.Notes[len(m.Notes)-1].At
}

// joinNotes adds the notes of an earlier version, and reports whether there were any.
func (m *Member) joinNotes(earlier *Member) (changed bool) {
	notes := latestNotes(m.Notes, earlier.Notes)
	if slices.EqualFunc(notes, m.Notes, Note.equal) {
		return false
	}
	m.Notes = notes
	return true
}

// Edit runs an edit of the registry, and notes its author in each member that it has touched.
func (r *Registry) Edit(by string, edit func() error) error {
	before := map[agreement.Party]*Member{}
	for _, m := range r.Members {
		saved := *m
		saved.Keys = slices.Clone(m.Keys) // only these are changed in place
		before[m.Name] = &saved
	}
	if err := edit(); err != nil {
		return err
	}
	now := time.Now()
	for _, m := range r.Members {
		if old := before[m.Name]; old == nil || old.Revision != m.Revision {
			m.Note(old, by, now)
		}
	}
	return nil
}

// A Change is a line of the registry's history. One that release 0.1.0 has made has no author, and may have no time.
type Change struct {
	Member agreement.Party `json:"member"`
	Note
	order time.Time
}

// Changes returns the history of all members and of the hub's keys, oldest first.
func Changes(state *machine.State) (all []Change, err error) {
	var chain keys.Chain
	previous := map[agreement.Party]*Member{}
	feedErr := state.Feed(Feed, 0, func(_ uint64, c machine.Change) bool {
		if c.Key.Group != entries.Members {
			var link *keys.Link
			if link, err = decodeLink(c.Entry.Value); c.Key != secretKey {
				chain = append(chain, *link)
				all = append(all, linkChange(chain))
			}
			return err == nil
		}
		var m *Member
		if m, err = decode[Member](c.Entry.Value); err == nil {
			all, previous[m.Name] = append(all, changesSince(previous[m.Name], m)...), m
		}
		return err == nil
	})
	slices.SortStableFunc(all, func(a, b Change) int { return a.order.Compare(b.order) })
	return all, errors.Join(feedErr, err)
}

func linkChange(chain keys.Chain) Change {
	l, what := chain[len(chain)-1], "key "+chain.Pins().Fingerprint()+" added"
	if l.AfterTheft {
		what += "; all earlier keys marked as stolen"
	}
	return Change{keys.HubName, Note{l.At, l.By, what}, l.At}
}

func changesSince(before, m *Member) (found []Change) {
	for _, n := range m.Notes {
		if before == nil || !slices.ContainsFunc(before.Notes, n.equal) {
			found = append(found, Change{m.Name, n, n.At})
		}
	}
	what := differences(before, m)
	if found != nil || what == nil {
		return found
	}
	// A command on the folder sets the revision to the time. Any other change adds one, which tells no time.
	c := Change{m.Name, Note{What: strings.Join(what, "; ")}, time.Unix(0, m.Revision).UTC()}
	if before == nil || time.Duration(m.Revision-before.Revision) > time.Microsecond {
		c.At = c.order
	}
	return []Change{c}
}
