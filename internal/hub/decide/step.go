package decide

import (
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/rule"
	"github.com/synservice/synservice/internal/wire/subject"
)

const (
	// maxListeners keeps the largest result and all of its deliveries inside one commit.
	maxListeners = 1024
	// reasonsBytes is shared among the parties, for the same reason. Up to 128 of them keep theirs whole.
	reasonsBytes = 128 * agreement.MaxReasonBytes
	// lateReasonBytes keeps late outcomes from outgrowing that commit.
	lateReasonBytes = 200
)

// A step is one agreement inside one transaction.
type step struct {
	*record
	tx  *machine.Tx
	ns  subject.Namespace
	key machine.Key

	signer *keys.Secret    // nil without credentials
	opener agreement.Party // set if this outcome opens the agreement, and the hub has limits
}

func (s *step) now() codec.Time { return codec.At(s.tx.Now()) }

// addListeners returns those of names that did not yet get this agreement's result.
func (s *step) addListeners(names []agreement.Party) (added []agreement.Party, ok bool) {
	for _, name := range names {
		if !slices.Contains(s.Parties, name) && !slices.Contains(s.Listeners, name) {
			added = append(added, name)
		}
	}
	s.Listeners = append(s.Listeners, added...)
	return added, len(s.Listeners) <= maxListeners
}

func (s *step) count(sender agreement.Party, o agreement.Outcome) {
	s.Votes = append(s.Votes, vote{sender, o.Outcome, s.now(), o.Digest, text.Clip(o.Reason, reasonsBytes/len(s.Parties)), o.Signature, o.Traceparent})
	deadline := codec.At(o.Deadline)
	if o.Timeout != 0 {
		deadline = s.now().Add(o.Timeout)
	}
	switch {
	case deadline != 0 && (!s.Named || deadline < s.Deadline):
		s.Deadline, s.Named = deadline, true
	case s.Deadline == 0:
		s.Deadline = s.now().Add(agreement.DefaultTimeout)
	}
	if s.tx.Held() { // a hold suspends the deadline, and the result must say so
		s.Deadline = max(s.Deadline, s.now()+1)
	}
}

// settle decides the agreement if it can, and stores it.
func (s *step) settle() {
	last := s.Votes[len(s.Votes)-1]
	switch {
	case s.Deadline <= s.now(): // the outcome named a time that had passed
		s.decide(agreement.Timeout, s.now())
	case s.Rule != agreement.All:
		s.settleByRule()
	case last.Outcome == agreement.Failure:
		s.decide(agreement.Refused, s.now())
	case last.Digest != s.Votes[0].Digest:
		s.decide(agreement.DigestMismatch, s.now())
	case len(s.Votes) == len(s.Parties):
		s.decide(agreement.Agreed, s.now())
	default:
		s.noteOpen()
	}
}

// settleByRule decides as soon as the missing outcomes cannot change the result. Since every rule is monotone,
// it is enough to try them all as failures, and all as successes.
func (s *step) settleByRule() {
	names, said := make([]string, len(s.Parties)), map[string]agreement.Verdict{}
	for i, party := range s.Parties {
		names[i] = string(party)
	}
	for _, v := range s.Votes {
		said[string(v.Party)] = v.Outcome
	}
	combine, _, err := rule.Parse(string(s.Rule), names)
	s.tx.Fail(err)
	switch {
	case combine.Holds(func(party string) bool { return said[party] == agreement.Success }):
		s.decide(agreement.Agreed, s.now())
	case !combine.Holds(func(party string) bool { return said[party] != agreement.Failure }):
		s.decide(agreement.Refused, s.now())
	default:
		s.noteOpen()
	}
}

func (s *step) decide(reason agreement.Reason, at codec.Time) {
	var err error
	if s.Result, err = s.result(s.key, reason, at); err == nil && s.signer != nil {
		s.Result, err = sign(s.signer, s.Result)
	}
	s.tx.Fail(err)
	s.publish(reason)
}

// publish closes the agreement with its result.
func (s *step) publish(reason agreement.Reason) {
	feeds := append(make([]string, 0, 3+len(s.Parties)+len(s.Listeners)), FeedDecided, FeedFailure)
	if reason == agreement.Agreed {
		feeds[1] = FeedSuccess
	} else {
		feeds = append(feeds, feedOf(reason))
	}
	if s.Opener != "" {
		countOpened(s.tx, s.Opener, -1)
	}
	if s.Only != "" {
		s.close(feeds, []agreement.Party{s.Only}, s.Listeners)
	} else {
		s.close(feeds, s.Parties, s.Listeners)
	}
}

// answer deals with an outcome that comes after the result.
func (s *step) answer(sender agreement.Party, o agreement.Outcome, counted bool, added []agreement.Party) {
	late := !counted && !slices.ContainsFunc(s.Late, func(v vote) bool { return v.Party == sender })
	if late {
		s.Late = append(s.Late, vote{sender, o.Outcome, s.now(), o.Digest, text.Clip(o.Reason, lateReasonBytes), "", ""})
	}
	if late && s.Only != "" && s.Only != sender { // it has shown that it takes part
		added = append(added, sender)
	}
	if late || len(added) > 0 {
		s.close(nil, added)
	}
	s.tell(sender)
}

// close stores the decided agreement, and gives its result to new recipients.
func (s *step) close(feeds []string, recipients ...[]agreement.Party) {
	for _, names := range recipients {
		for _, name := range names {
			feeds = append(feeds, string(name))
			s.tell(name)
			webhook.Enqueue(s.tx, name, s.terms(s.key.Group), agreement.Key(s.key.Name))
		}
	}
	if !s.terms(s.key.Group).Final() {
		for _, feed := range feeds { // those that the overview counts; a conversation names no listeners here
			if feed == FeedDecided || feed == FeedFailure || slices.Contains(s.Parties, agreement.Party(feed)) {
				feeds = append(feeds, InterimFeed(feed))
			}
		}
	}
	closed := record{Listeners: s.Listeners, Result: s.Result, Late: s.Late, Only: s.Only}
	s.tx.Put(s.key, machine.Entry{Value: codec.Encode(&closed), Closed: true}, feeds...)
}

// tell sends the result, if there is one. A conversation manager reads only its mailbox, so it gets it there too.
func (s *step) tell(name agreement.Party) {
	if s.Result == nil {
		return
	}
	s.tx.AnnounceTraced(s.ns.Result(string(name)), s.Result, s.traceFor(name))
	if subject.IsConversation(s.Scope) && len(s.Parties) == 2 && slices.Contains(s.Parties, name) {
		s.tx.Send(machine.Output{Subject: s.ns.Mail(string(name), subject.Hub), Data: s.Result})
	}
}

// traceFor continues a recipient's own trace, or else the first that a party gave.
func (s *step) traceFor(name agreement.Party) (trace string) {
	for _, v := range s.Votes {
		if v.Trace != "" && (trace == "" || v.Party == name) {
			trace = v.Trace
		}
	}
	return trace
}
