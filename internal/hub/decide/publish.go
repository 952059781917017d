package decide

import (
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

// The feeds of all results. Each recipient also has a feed under its own name, which is in lower case.
const (
	FeedDecided = "DECIDED"
	FeedSuccess = "SUCCESS"
	FeedFailure = "FAILURE"
)

// InterimFeed names the feed of those results in another feed that are not final, so that a count can leave them out.
func InterimFeed(feed string) string { return "INTERIM/" + feed }

func reasonFeed(reason agreement.Reason) string { return "REASON/" + string(reason) }

// Reasons counts all results by their reason.
func Reasons(state *machine.State) map[agreement.Reason]uint64 {
	counts := map[agreement.Reason]uint64{agreement.Agreed: state.FeedLength(FeedSuccess)}
	for _, reason := range []agreement.Reason{agreement.Refused, agreement.DigestMismatch, agreement.Timeout} {
		counts[reason] = state.FeedLength(reasonFeed(reason))
	}
	return counts
}

// decide makes the result and publishes it. With credentials, the hub's signature becomes the result's last field.
func (s *step) decide(reason agreement.Reason, at codec.Time) {
	var err error
	s.Result, err = s.encodeResult(s.key, reason, at)
	if err == nil && s.signingKey != nil {
		var signature string
		signature, err = s.signingKey.Sign(s.sign, s.Result)
		s.Result = keys.Attach(s.Result, signature)
	}
	s.tx.Fail(err)
	s.publish(reason)
}

// publish closes the agreement, and gives its result to all parties and listeners.
func (s *step) publish(reason agreement.Reason) {
	feeds := append(make([]string, 0, 3+len(s.Parties)+len(s.Listeners)), FeedDecided)
	if reason == agreement.Agreed {
		feeds = append(feeds, FeedSuccess)
	} else {
		feeds = append(feeds, FeedFailure, reasonFeed(reason))
	}
	if s.Opener != "" {
		entries.Add(s.tx, s.Opener, -1)
	}
	parties := s.Parties
	if s.OnlyParty != "" {
		parties = nil
		for _, o := range s.Outcomes { // more than one only after a hold
			parties = append(parties, o.Party)
		}
	}
	s.close(feeds, parties, s.Listeners)
}

// close stores the decided agreement, adds it to feeds, and gives its result to recipients that do not have it yet.
func (s *step) close(feeds []string, recipients ...[]agreement.Party) {
	terms := s.terms(s.key.Group)
	for _, names := range recipients {
		for _, name := range names {
			feeds = append(feeds, string(name))
			s.sendResult(name)
			webhook.Enqueue(s.tx, name, terms, agreement.Key(s.key.Name))
		}
	}
	if !terms.Final() {
		// Only the feeds that the console counts have an interim feed. Listeners need none: they are named only when final.
		for _, feed := range feeds {
			if feed == FeedDecided || feed == FeedFailure || slices.Contains(s.Parties, agreement.Party(feed)) {
				feeds = append(feeds, InterimFeed(feed))
			}
		}
	}
	closed := record{Listeners: s.Listeners, Result: s.Result, Late: s.Late, OnlyParty: s.OnlyParty}
	s.tx.Put(s.key, machine.Entry{Value: codec.Encode(&closed), Closed: true}, feeds...)
}

// sendResult sends the result, if there is one. A conversation manager reads only its mailbox, so it gets a copy there.
func (s *step) sendResult(name agreement.Party) {
	if s.Result == nil {
		return
	}
	s.tx.AnnounceTraced(s.ns.Result(string(name)), s.Result, s.traceFor(name))
	if subject.IsConversation(s.Scope) && len(s.Parties) == 2 && slices.Contains(s.Parties, name) {
		s.tx.Send(machine.Output{Subject: s.ns.Mail(string(name), subject.Hub), Data: s.Result})
	}
}

// traceFor returns the trace context of a recipient's own outcome, or else the first that any party gave.
func (s *step) traceFor(name agreement.Party) (trace string) {
	for _, o := range s.Outcomes {
		if o.Trace != "" && (trace == "" || o.Party == name) {
			trace = o.Trace
		}
	}
	return trace
}
