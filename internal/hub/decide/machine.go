// Package decide is the hub's state machine. It decides agreements, and routes other input to packages trust, bookmark,
// pattern and webhook. A result is a function of the outcome log alone: every default and limit here is a constant.
package decide

import (
	"errors"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/bookmark"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/hub/pattern"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/subject"
)

// Machine is the hub's state machine.
type Machine struct {
	Namespace subject.Namespace
	// Sign signs results with the key that the log names. Ed25519 gives the same bytes each time, so steps stay deterministic.
	Sign trust.SignFunc
}

// Step implements [machine.Machine]. Input that is refused is kept with its reason, and its sender is told.
func (m Machine) Step(tx *machine.Tx, in machine.Input) {
	if step := m.Parse(in); step != nil {
		step(tx)
	} else if sender, err := m.route(tx, in); err != nil {
		m.refuse(tx, in.Position, sender, err)
	}
}

// route passes other input than outcomes to the part of the machine that its subject names. The subject also names the sender.
func (m Machine) route(tx *machine.Tx, in machine.Input) (sender agreement.Party, err error) {
	switch {
	case in.Subject == m.Namespace.Trust():
		return subject.Hub, trust.Step(tx, in.Data)
	case strings.HasPrefix(in.Subject, machine.InternalPrefix) && isRestoreRecord(in.Data):
		return subject.Hub, beginEpoch(tx, in.Data)
	case strings.HasPrefix(in.Subject, machine.InternalPrefix):
		return subject.Hub, webhook.Step(tx, in.Data)
	}
	name := in.Subject[strings.LastIndexByte(in.Subject, '.')+1:]
	sender, err = parseSender(name)
	switch {
	case err != nil:
		return sender, err
	case in.Subject == m.Namespace.Reinstate(name):
		return sender, m.reinstate(tx, sender, in.Data)
	case in.Subject == m.Namespace.Pattern(name):
		return sender, pattern.Step(tx, sender, in.Data)
	}
	return sender, bookmark.Step(tx, sender, in.Data)
}

func (m Machine) refuse(tx *machine.Tx, at machine.Position, sender agreement.Party, err error) {
	r, ok := errors.AsType[*agreement.Refusal](err)
	if !ok {
		r = &agreement.Refusal{Code: agreement.CodeInvalid, Message: err.Error()}
	}
	r.Party = sender
	data := deadletter.Keep(tx, at, *r)
	// A sender with an invalid name may still listen under that name, unless the broker would reject the subject.
	if len(sender) <= 255 && !strings.ContainsAny(string(sender), "*>") {
		tx.Announce(m.Namespace.Refused(string(sender)), data)
	}
}

// Expire implements [machine.Machine].
func (m Machine) Expire(tx *machine.Tx, key machine.Key) {
	if webhook.IsDelivery(key) {
		webhook.Expire(tx, key)
		return
	}
	if key.Group == entries.HeldLists {
		m.releaseNext(tx, agreement.Party(key.Name))
		return
	}
	s := m.load(tx, key)
	s.applyHold()
	if moved := s.Epoch != 0 && s.Deadline > s.now(); moved || s.awaited != "" { // only after a restore
		s.evaluate()
		return
	}
	// The result bears the time of the deadline, not of the tick, so that it does not depend on when a service ran.
	s.decide(agreement.Timeout, s.Deadline)
}

// EntryKey returns where an agreement is stored. Agreements with one id form a group.
func EntryKey(id string, key agreement.Key) machine.Key {
	return machine.Key{Group: id, Name: string(key)}
}

// IsAgreement reports whether an entry is an agreement. The groups of all other entries start with a control character.
func IsAgreement(key machine.Key) bool { return key.Group != "" && key.Group[0] >= ' ' }
