package decide

import (
	"slices"
	"strconv"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A restored hub with credentials holds each agreement until all of its parties have handed back their results, or until
// a resume. Otherwise one party's new outcome could undo a result that only another party still has.

// maxExtension bounds how far a deadline lies beyond the end of a hold, if it was moved. An outage of the hub counts
// against deadlines, but the parties need some time to repeat what the restore has lost.
const maxExtension = time.Hour

// holdOn returns a party for which the agreements of these parties are held. If there is none, it returns when their hold ended.
func (e epoch) holdOn(parties []agreement.Party, handBackOf func(agreement.Party) *handBack) (agreement.Party, codec.Time) {
	var ended codec.Time
	for _, party := range parties {
		switch last := handBackOf(party); {
		case last.Epoch == e.ID && (e.holding() || last.At < e.Resumed):
			ended = max(ended, last.At)
		case e.holding():
			return party, 0
		default:
			return "", e.Resumed
		}
	}
	return "", ended
}

// applyHold notes whether an open agreement is held. The first time that it is not, it gets back the time that it had left.
func (s *step) applyHold() {
	e := currentEpoch(s.tx)
	if s.Result != nil || s.Epoch == e.ID {
		return
	}
	if !e.Reinstates {
		s.Epoch = e.ID
		return
	}
	var ended codec.Time
	s.awaited, ended = e.holdOn(s.Parties, func(party agreement.Party) *handBack {
		last, _ := entries.Get[handBack](s.tx, handBackKey(party))
		return last
	})
	if s.awaited != "" {
		return
	}
	s.Epoch = e.ID
	if s.isNew() {
		return
	}
	stopped := e.Backup
	if opened := s.Outcomes[0].At; opened < s.Deadline {
		stopped = max(stopped, opened)
	}
	// At least an instant is left, so that the result shows the outcomes that were stored during the hold as in time.
	left := min(max(time.Duration(s.Deadline-stopped), time.Nanosecond), maxExtension)
	if extended := ended.Add(left); extended > s.Deadline {
		s.Deadline, s.Extended = extended, true
	}
}

// A heldList has the agreements that wait for one party. A step cannot search the state, and there may be more of them
// than fit a commit. So each is an entry, and the list's timer releases one at a time.
type heldList struct {
	First uint64 `cbor:"1,keyasint,omitempty"`
	End   uint64 `cbor:"2,keyasint,omitempty"`
	// Next chains all lists, from [epoch.Lists] on, so that a resume finds them.
	Next agreement.Party `cbor:"3,keyasint,omitempty"`
}

type heldItem struct {
	ID  string        `cbor:"1,keyasint"`
	Key agreement.Key `cbor:"2,keyasint"`
}

func heldListKey(party agreement.Party) machine.Key {
	return machine.Key{Group: entries.HeldLists, Name: string(party)}
}

func heldItemKey(party agreement.Party, n uint64) machine.Key {
	return machine.Key{Group: entries.HeldItems + string(party), Name: strconv.FormatUint(n, 10)}
}

// hold stores the agreement as undecided, in the list of the party that it waits for.
func (s *step) hold() {
	if s.ListedFor != s.awaited {
		s.ListedFor = s.awaited
		list, found := entries.Get[heldList](s.tx, heldListKey(s.awaited))
		if !found {
			e := currentEpoch(s.tx)
			list.Next, e.Lists = e.Lists, s.awaited
			entries.Put(s.tx, epochKey, &e)
		}
		entries.Put(s.tx, heldItemKey(s.awaited, list.End), &heldItem{s.key.Group, agreement.Key(s.key.Name)})
		list.End++
		entries.Put(s.tx, heldListKey(s.awaited), list)
	}
	// Listings find open agreements by their timers, so it keeps one that is far away.
	s.store(s.now().Add(agreement.MaxTimeout))
}

// release sets the timer of a party's list, if it has one. The time is long past, so that the whole list is released
// before any other deadline or input. It rises with each item, as a timer must.
func release(tx *machine.Tx, party agreement.Party) {
	if list, found := entries.Get[heldList](tx, heldListKey(party)); found {
		tx.Put(heldListKey(party), machine.Entry{Value: codec.Encode(list), Due: time.Unix(0, int64(list.First)+1)})
	}
}

// releaseNext evaluates the first agreement in a party's list. It may then wait for another party.
func (m Machine) releaseNext(tx *machine.Tx, party agreement.Party) {
	list, _ := entries.Get[heldList](tx, heldListKey(party))
	if list.First == list.End {
		entries.Put(tx, heldListKey(party), list)
		if !currentEpoch(tx).holding() {
			release(tx, list.Next)
		}
		return
	}
	item, _ := entries.Get[heldItem](tx, heldItemKey(party, list.First))
	tx.Delete(heldItemKey(party, list.First))
	list.First++
	entries.Put(tx, heldListKey(party), list)
	release(tx, party)
	if s := m.load(tx, EntryKey(item.ID, item.Key)); s.Result == nil {
		s.ListedFor = ""
		s.applyHold()
		s.evaluate()
	}
}

// Resume implements [machine.Resumer]. It ends the hold on all agreements.
func (Machine) Resume(tx *machine.Tx) {
	if e := currentEpoch(tx); e.holding() {
		e.Resumed = codec.At(tx.Now())
		entries.Put(tx, epochKey, &e)
		release(tx, e.Lists)
	}
}

// Held reports whether the open agreements of these parties are held after a restore.
func Held(state *machine.State, parties []agreement.Party) (held bool, err error) {
	e, _, err := entries.Read[epoch](state, epochKey)
	if err != nil || !e.holding() {
		return state.Head().Held, err
	}
	held = slices.ContainsFunc(parties, func(party agreement.Party) bool {
		var back bool
		back, err = HandedBack(state, party, e.ID)
		return !back
	})
	return held, err
}
