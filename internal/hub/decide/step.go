package decide

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/rule"
	"github.com/synservice/synservice/internal/wire/subject"
)

const (
	// maxListeners keeps the largest result and all of its deliveries inside one commit.
	maxListeners = 1024
	// allReasonsBytes does the same for the parties' reasons, which share it equally. Up to 128 parties keep theirs whole.
	allReasonsBytes = 128 * agreement.MaxReasonBytes
	// lateReasonBytes does the same for the reason of each outcome that comes after the result.
	lateReasonBytes = 200
)

// A step is one agreement inside one transaction.
type step struct {
	hosted bool // the outcome has the hub's own signature
	*record
	tx         *machine.Tx
	ns         subject.Namespace
	key        machine.Key
	signingKey *trust.HubKey // nil if the hub has no credentials
	sign       trust.SignFunc
	// opener is the counter to charge if the agreement stays open. Only the first outcome sets it, and only with credentials.
	opener string
	// awaited is a party that has not handed back since a restore. While there is one, the agreement is held.
	awaited agreement.Party
}

func (m Machine) load(tx *machine.Tx, key machine.Key) *step {
	s := &step{tx: tx, ns: m.Namespace, key: key, signingKey: trust.SigningKey(tx), sign: m.Sign}
	s.record, _ = entries.Get[record](tx, key)
	if s.Result != nil {
		tx.Fail(s.unpack())
	}
	return s
}

func (s *step) now() codec.Time { return codec.At(s.tx.Now()) }

// submit applies one outcome.
func (m Machine) submit(tx *machine.Tx, in *submitted) error {
	o, sender, key := in.Outcome, in.sender, in.key
	refusal := func(code agreement.Code, format string, args ...any) error {
		return &agreement.Refusal{Code: code, Message: fmt.Sprintf(format, args...), ID: o.ID, Key: key}
	}
	if o.Deadline.Sub(tx.Now()) > agreement.MaxTimeout {
		return refusal(agreement.CodeInvalid,
			"deadline %s is more than 366 days away: name an earlier one", o.Deadline.Format(time.RFC3339))
	}

	s := m.load(tx, EntryKey(o.ID, key))
	if s.isNew() {
		s.setTerms(o.Terms())
		s.Outcomes = make([]outcome, 0, 2)
	}
	s.applyHold()
	if s.signingKey != nil {
		if r, refused := errors.AsType[*agreement.Refusal](s.admit(in, &o)); refused {
			return refusal(r.Code, "%s", r.Message)
		}
	}
	first, repeat := outcomeOf(s.Outcomes, sender)
	if repeat && (first.Outcome != o.Outcome || first.Digest != o.Digest) {
		err := refusal(agreement.CodeConflict, "%s has already said %s, and its first outcome stands", sender, first.describe())
		m.refuse(tx, in.at, sender, err) // here and not in Step, so that the refusal precedes the result
		s.sendResult(sender)
		return nil
	}
	added := s.addListeners(o.Notify)
	switch {
	case len(s.Listeners) > maxListeners:
		return refusal(agreement.CodeLimit, "the agreement would have more than %d listeners: name fewer", maxListeners)
	case s.Result != nil:
		s.answerAfterResult(sender, o, repeat, added)
	case !repeat:
		s.count(sender, o)
		s.evaluate()
	case len(added) > 0:
		s.evaluate()
	}
	return nil
}

// addListeners returns the names that were neither parties nor listeners before.
func (s *step) addListeners(names []agreement.Party) (added []agreement.Party) {
	for _, name := range names {
		if !slices.Contains(s.Parties, name) && !slices.Contains(s.Listeners, name) {
			added = append(added, name)
		}
	}
	s.Listeners = append(s.Listeners, added...)
	return added
}

// count adds a party's first outcome, and applies its deadline.
func (s *step) count(sender agreement.Party, o agreement.Outcome) {
	reason := text.Clip(o.Reason, allReasonsBytes/len(s.Parties))
	counted := outcome{sender, o.Outcome, s.now(), o.Digest, reason, o.Signature, o.Traceparent, o.Inferred, s.hosted}
	s.Outcomes = append(s.Outcomes, counted)
	deadline := codec.At(o.Deadline)
	if o.Timeout != 0 {
		deadline = s.now().Add(o.Timeout)
	} else if s.Extended {
		deadline = 0
	}
	switch {
	case deadline != 0 && (!s.DeadlineNamed || deadline < s.Deadline):
		s.Deadline, s.DeadlineNamed = deadline, true
	case s.Deadline == 0:
		s.Deadline = s.now().Add(agreement.DefaultTimeout)
	}
	// During a hold an outcome counts even after the deadline. Move the deadline, so that the result shows it as in time.
	if s.tx.Held() {
		s.Deadline = max(s.Deadline, s.now()+1)
	}
}

// evaluate decides the agreement if its outcomes allow that, and otherwise stores it as open.
func (s *step) evaluate() {
	if s.awaited != "" {
		s.hold()
	} else if reason := s.reasonToDecide(); reason != "" {
		s.decide(reason, s.now())
	} else {
		s.store(s.Deadline)
	}
}

// store stores the agreement as open, with a timer.
func (s *step) store(due codec.Time) {
	if s.opener != "" {
		s.Opener = s.opener
		entries.Add(s.tx, s.opener, 1)
	}
	s.tx.Put(s.key, machine.Entry{Value: codec.Encode(s.record), Due: due.Time()})
}

// reasonToDecide returns the reason of the result, or "" while missing outcomes can still change it.
func (s *step) reasonToDecide() agreement.Reason {
	switch {
	case s.Deadline <= s.now(): // the outcome named a time that had passed
		return agreement.Timeout
	case s.Rule != agreement.All:
		return s.reasonByRule()
	case slices.ContainsFunc(s.Outcomes, func(o outcome) bool { return o.Outcome == agreement.Failure }):
		return agreement.Refused
	case slices.ContainsFunc(s.Outcomes, func(o outcome) bool { return o.Digest != s.Outcomes[0].Digest }):
		return agreement.DigestMismatch
	case len(s.Outcomes) == len(s.Parties):
		return agreement.Agreed
	}
	return ""
}

// reasonByRule evaluates the rule twice: with all missing outcomes as failures, and with all as successes.
// That covers every case, since every rule is monotone.
func (s *step) reasonByRule() agreement.Reason {
	names, verdicts := make([]string, len(s.Parties)), map[string]agreement.Verdict{}
	for i, party := range s.Parties {
		names[i] = string(party)
	}
	for _, o := range s.Outcomes {
		verdicts[string(o.Party)] = o.Outcome
	}
	parsed, _, err := rule.Parse(string(s.Rule), names)
	s.tx.Fail(err)
	switch {
	case parsed.Holds(func(party string) bool { return verdicts[party] == agreement.Success }):
		return agreement.Agreed
	case !parsed.Holds(func(party string) bool { return verdicts[party] != agreement.Failure }):
		return agreement.Refused
	}
	return ""
}

// answerAfterResult records an outcome as late, unless its sender has one on record, and sends the result again.
func (s *step) answerAfterResult(sender agreement.Party, o agreement.Outcome, counted bool, recipients []agreement.Party) {
	_, recorded := outcomeOf(s.Late, sender)
	late := !counted && !recorded
	if late {
		reason := text.Clip(o.Reason, lateReasonBytes)
		s.Late = append(s.Late, outcome{sender, o.Outcome, s.now(), o.Digest, reason, "", "", o.Inferred, false})
	}
	// A party that was kept from the result has now shown that it takes part, so its feed gets the result too.
	if late && s.OnlyParty != "" && s.OnlyParty != sender {
		recipients = append(recipients, sender)
	}
	if late || len(recipients) > 0 {
		s.close(nil, recipients)
	}
	s.sendResult(sender)
}
