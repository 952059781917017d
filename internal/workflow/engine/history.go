package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// maxRecordData keeps history small: it shows the start of a value, and status has the whole.
const maxRecordData = 200

// A Happening is what a [Record] tells of. Its values are stored.
type Happening string

// What happens to an instance or a task, besides the ends in [plan.State] and the verbs of a [Repair].
const (
	began      Happening = "began"
	retrying   Happening = "retrying"
	tookEvent  Happening = "event"
	turnedAway Happening = "turned-away"
	incident   Happening = "incident"
	kept       Happening = "kept"
	undone     Happening = "undone"
	committed  Happening = "committed"
	cancelled  Happening = "cancelled"
)

// A Record is one line of an instance's history.
type Record struct {
	At   codec.Time `cbor:"1,keyasint"`
	What Happening  `cbor:"2,keyasint"`
	// Task is a path. It is empty for the instance itself.
	Task    string `cbor:"3,keyasint,omitempty"`
	Round   int    `cbor:"4,keyasint,omitempty"`
	Attempt int    `cbor:"5,keyasint,omitempty"`
	Detail  string `cbor:"6,keyasint,omitempty"`
	By      string `cbor:"7,keyasint,omitempty"`
}

type pendingRecords struct {
	instance Ref
	records  []Record
}

// HistoryGroup has a closed entry for each step of an instance, with that step's records. Their names sort by time.
func (r Ref) HistoryGroup() string { return "\x00y" + store.Hash(r.ID, r.Key().Name) }

// ReadHistory returns the records in the entries of a [Ref.HistoryGroup].
func ReadHistory(group []machine.Change) (all []Record, _ error) {
	for _, c := range group {
		records, err := codec.Decode[[]Record](c.Entry.Value)
		if err != nil {
			return nil, err
		}
		all = append(all, *records...)
	}
	return all, nil
}

// record adds to an instance's history. The first record of a command names who has given it.
func (s *step) record(instance Ref, r Record) {
	r.At, r.Detail, r.By, s.by = s.now, store.Clip(r.Detail), s.by, ""
	s.spent += len(r.Task) + len(r.Detail) + 32
	i := slices.IndexFunc(s.history, func(p pendingRecords) bool { return p.instance == instance })
	if i < 0 {
		i, s.history = len(s.history), append(s.history, pendingRecords{instance: instance})
	}
	s.history[i].records = append(s.history[i].records, r)
}

func (r *run) recordTask(t *plan.Task, what Happening, detail string) {
	state := &r.Tasks[t.Index]
	record := Record{What: what, Task: r.path(t.Index), Round: state.Round, Detail: detail}
	record.Attempt = state.Repeats + state.Retries + 1
	if state.Incident != "" && state.State != plan.Executing { // it is about the round that cannot begin
		record.Round++
		if state.ended() {
			record.Attempt = 1
		}
	}
	r.record(r.Ref(), record)
}

// recordConversation records the start of a send or answer task.
func (r *run) recordConversation(t *plan.Task, direction string, other agreement.Party, document Data) {
	id := r.Tasks[t.Index].Conversation.ID
	detail := fmt.Sprintf("conversation %s (%s) %s %s %s", id, t.PIP, direction, other, excerpt(document))
	r.recordTask(t, began, strings.TrimSpace(detail))
}

func (r *run) recordScope(what Happening, detail string) {
	r.record(r.Ref(), Record{What: what, Task: r.ownPath(), Detail: detail})
}

func (s *step) storeHistory() {
	for _, p := range s.history {
		s.clock().Steps++
		key := machine.Key{Group: p.instance.HistoryGroup(), Name: fmt.Sprintf("%011x", s.clock().Steps)}
		store.PutClosed(s, key, &p.records)
	}
}

func excerpt(data Data) string { return text.Clip(string(data), maxRecordData) }
