// Package decide is the SynService's state machine. A result is a function of the outcome log alone:
// every default and limit here is a constant, never configuration.
package decide

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/subject"
)

// The feeds of all results. A recipient's feed has its name, which is lower-case.
const (
	FeedDecided = "DECIDED"
	FeedSuccess = "SUCCESS"
	FeedFailure = "FAILURE"
)

// InterimFeed lists those results of a feed that are not final, so that they can be left out of a count.
func InterimFeed(feed string) string { return "INTERIM/" + feed }

func feedOf(reason agreement.Reason) string { return "REASON/" + string(reason) }

// Reasons counts all results by their reason.
func Reasons(state *machine.State) map[agreement.Reason]uint64 {
	counts := map[agreement.Reason]uint64{agreement.Agreed: state.FeedLength(FeedSuccess)}
	for _, reason := range []agreement.Reason{agreement.Refused, agreement.DigestMismatch, agreement.Timeout} {
		counts[reason] = state.FeedLength(feedOf(reason))
	}
	return counts
}

// Machine decides agreements.
type Machine struct{ Namespace subject.Namespace }

// Step implements [machine.Machine].
func (m Machine) Step(tx *machine.Tx, in machine.Input) {
	if trusted := in.Subject == m.Namespace.Trust(); trusted || strings.HasPrefix(in.Subject, machine.InternalPrefix) {
		obey := webhook.Step
		if trusted {
			obey = register
		}
		if err := obey(tx, in.Data); err != nil {
			m.refuse(tx, in.Position, subject.Hub, err)
		}
		return
	}
	name, isOutcome := strings.CutPrefix(in.Subject, m.Namespace.Outcome(""))
	if !isOutcome {
		name = in.Subject[strings.LastIndexByte(in.Subject, '.')+1:]
	}
	sender, err := agreement.ParseParty(name)
	switch {
	case err != nil:
		sender, err = agreement.Party(name), fmt.Errorf("the subject must end in the sender's name: %w", err)
	case isOutcome:
		err = m.outcome(tx, in, sender)
	case in.Subject == m.Namespace.Reinstate(name):
		err = m.reinstate(tx, sender, in.Data)
	case in.Subject == m.Namespace.Pattern(name):
		err = setPattern(tx, sender, in.Data)
	default:
		err = setBookmark(tx, sender, in.Data)
	}
	if err != nil {
		m.refuse(tx, in.Position, sender, err)
	}
}

func (m Machine) refuse(tx *machine.Tx, at machine.Position, sender agreement.Party, err error) {
	r, ok := errors.AsType[*agreement.Refusal](err)
	if !ok {
		r = &agreement.Refusal{Code: agreement.CodeInvalid, Message: err.Error()}
	}
	r.Party = sender
	data := deadletter.Keep(tx, at, *r)
	// A bad name may still be a subject that its sender listens on, unless the broker would reject it.
	if len(sender) <= 255 && !strings.ContainsAny(string(sender), "*>") {
		tx.Announce(m.Namespace.Refused(string(sender)), data)
	}
}

func (m Machine) outcome(tx *machine.Tx, in machine.Input, sender agreement.Party) error {
	var o agreement.Outcome
	if err := o.UnmarshalJSON(in.Data); err != nil {
		return err
	}
	o.Traceparent = cmp.Or(o.Traceparent, in.Trace)
	o, err := o.Canonical(sender)
	if err != nil {
		return err
	}
	key := o.Terms().Key()
	refuse := func(code agreement.Code, format string, args ...any) error {
		return &agreement.Refusal{Code: code, Message: fmt.Sprintf(format, args...), ID: o.ID, Key: key}
	}
	if o.Deadline.Sub(tx.Now()) > agreement.MaxTimeout {
		return refuse(agreement.CodeInvalid, "deadline %s is more than 366 days away: name an earlier one", o.Deadline.Format(time.RFC3339))
	}

	a := m.load(tx, EntryKey(o.ID, key))
	if a.Result == nil && len(a.Votes) == 0 {
		a.setTerms(o.Terms())
	}
	if a.signer != nil {
		if r, barred := errors.AsType[*agreement.Refusal](a.admit(sender, &o)); barred {
			return refuse(r.Code, "%s", r.Message)
		}
	}
	first, spoke := a.voteOf(sender)
	if spoke && (first.Outcome != o.Outcome || first.Digest != o.Digest) {
		m.refuse(tx, in.Position, sender, refuse(agreement.CodeConflict, "%s has already said %s, and its first outcome stands", sender, first.describe()))
		a.tell(sender)
		return nil
	}
	added, ok := a.addListeners(o.Notify)
	if !ok {
		return refuse(agreement.CodeLimit, "the agreement would have more than %d listeners: name fewer", maxListeners)
	}
	if a.Result != nil {
		a.answer(sender, o, spoke, added)
		return nil
	}
	if !spoke {
		a.count(sender, o)
	}
	if !spoke || len(added) > 0 {
		a.settle()
	}
	return nil
}

// Expire implements [machine.Machine].
func (m Machine) Expire(tx *machine.Tx, key machine.Key) {
	if webhook.IsDelivery(key) {
		webhook.Expire(tx, key)
		return
	}
	a := m.load(tx, key)
	// The time of the deadline, not of the tick, so that the result does not depend on when a service ran.
	a.decide(agreement.Timeout, a.Deadline)
}

func (m Machine) load(tx *machine.Tx, key machine.Key) *step {
	s := &step{tx: tx, ns: m.Namespace, key: key, signer: signer(tx)}
	if entry, ok := tx.Get(key); ok {
		var err error
		s.record, err = codec.Decode[record](entry.Value)
		tx.Fail(err)
	} else {
		s.record = &record{Votes: make([]vote, 0, 2)}
	}
	if s.Result != nil {
		tx.Fail(s.unpack())
	}
	return s
}

// EntryKey is where an agreement is kept. Agreements with one id form a group.
func EntryKey(id string, key agreement.Key) machine.Key {
	return machine.Key{Group: id, Name: string(key)}
}

// IsAgreement tells an agreement's entry from a bookmark's, a pattern's or a refusal's.
func IsAgreement(key machine.Key) bool { return key.Group != "" && key.Group[0] >= ' ' }

// BookmarkKey is where a party's named position is kept.
func BookmarkKey(party agreement.Party, name string) machine.Key {
	return machine.Key{Group: "\x01" + string(party), Name: name}
}

// Bookmark reads the entry at a BookmarkKey.
func Bookmark(entry machine.Entry) (uint64, error) {
	position, err := codec.Decode[uint64](entry.Value)
	return *position, err
}

func setBookmark(tx *machine.Tx, sender agreement.Party, data []byte) error {
	var mark payload.Mark
	if err := json.Unmarshal(data, &mark, json.RejectUnknownMembers(true)); err != nil {
		return errors.New(`a bookmark must look like {"name": "erp", "position": 17}`)
	}
	name, err := agreement.ParseParty(mark.Name)
	if err != nil {
		return fmt.Errorf("bookmark: %w", err)
	}
	key := BookmarkKey(sender, string(name))
	if _, known := tx.Get(key); !known && countBookmark(tx, sender) > maxBookmarks {
		return refusef(agreement.CodeLimit, "%s has %d named positions, which is the limit: use one of them", sender, maxBookmarks)
	}
	if entry, ok := tx.Get(key); ok {
		old, err := Bookmark(entry)
		tx.Fail(err)
		mark.Position = max(mark.Position, old)
	}
	tx.Put(key, machine.Entry{Value: codec.Encode(&mark.Position)})
	return nil
}

// maxBookmarks bounds the memory that one reader's named positions take for ever.
const maxBookmarks = 1000

// countBookmark counts one more name, under one that no party can have.
func countBookmark(tx *machine.Tx, sender agreement.Party) int {
	return countOpened(tx, "BOOKMARKS/"+sender, 1)
}
