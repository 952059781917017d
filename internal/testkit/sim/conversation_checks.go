package sim

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// This file has the checks on conversations, which the simulator and the explorer share.

var (
	corrected             = newKind("document corrected")
	repeatedAction        = newKind("action repeated after its signal")
	unacknowledged        = newKind("failure for want of an Ack")
	marked                = newKind("marker for a conversation never seen")
	failureReport         = newKind("notification of failure (0A1)")
	faultFreeConversation = newKind("conversation after the last fault")
	diverged              = newKind("mode none: the parties diverge")
	endings               = map[string]eventKind{}
)

func ending(mode protocol.Mode, twoAction bool, end agreement.Verdict) string {
	return fmt.Sprintf("mode %s, %s-action: %s", mode, map[bool]string{false: "single", true: "two"}[twoAction], end)
}

func init() {
	for _, mode := range []protocol.Mode{protocol.Full, protocol.CommunicationOnly, protocol.None} {
		for _, twoAction := range []bool{false, true} {
			for _, end := range []agreement.Verdict{agreement.Success, agreement.Failure} {
				endings[ending(mode, twoAction, end)] = newKind(ending(mode, twoAction, end))
			}
		}
	}
}

// An envelope is a message or a command of a conversation, read without package protocol's parser.
type envelope struct {
	protocol.Ref
	Type    string `json:"type"`
	Do      string `json:"do"`
	Digest  string `json:"digest"`
	Attempt int    `json:"attempt"`
}

func readEnvelope(data []byte) (l envelope) {
	_ = json.Unmarshal(data, &l) // junk belongs to no conversation
	return l
}

// syncResult is what the service's journal has for one sync, or nil.
func (t *trade) syncResult(c *protocol.Conversation, sync string) *result {
	scope := strings.Join([]string{"pip", string(c.PIP), string(c.Initiator), string(c.Terms.Mode), sync}, "/")
	return t.results[terms{ID: c.ID, Scope: scope, Parties: []string{string(c.Initiator), string(c.Responder)}}.name()]
}

func (t *trade) finalResult(c *protocol.Conversation) *result {
	if c.Terms.Mode == protocol.Full {
		return t.syncResult(c, "application")
	}
	return t.syncResult(c, "communication")
}

func (p *party) checkCommit(c commit) {
	p.checkSignals(c)
	for _, change := range c.Changes {
		if _, ok := protocol.RefOf(change.Key); !ok {
			continue
		}
		now := must(protocol.Load(p.party, change.Key, change.Entry))
		s := p.side(now.Ref)
		was := &s.now
		if p.w.trace != nil {
			p.w.tracef("%s has %s", p.name, describe(now))
		}
		checkProgress(was, now)
		p.checkVerdicts(s, now)
		if now.End != "" && was.End == "" && now.Terms.Mode != protocol.None {
			checkEnd(now, p.trade.finalResult(now), p.trade.syncResult(now, "communication"))
		}
		noAck := strings.HasPrefix(now.Communication.Reason, string(now.Other())+" did not acknowledge")
		if noAck && now.Communication.Outcome != was.Communication.Outcome {
			p.checkUnacknowledged(now, c.Time)
		}
		if was.Out.Digest != "" && now.Out.Digest != was.Out.Digest {
			p.w.counts[corrected]++
		}
		nacked := now.Out.Signal == protocol.NAck && was.Out.Signal != protocol.NAck
		if nacked && now.PIP != protocol.FailurePIP && !now.StandsIn && !p.w.oneIn(3) {
			p.correct(now)
		}
		s.now = *now
	}
}

func describe(c *protocol.Conversation) string {
	task, _ := c.Awaiting()
	return fmt.Sprintf("%s %s: out %.6s #%d %s; in %.6s #%d %s %s; says %s/%s; results %s/%s; end %q; awaits %q", c.ID, c.PIP,
		c.Out.Digest, c.Out.Attempt, c.Out.Signal, c.In.Digest, c.In.Attempt, c.In.Signal, c.In.Decision,
		c.Communication.Outcome, c.Application.Outcome, c.Communication.Result, c.Application.Result, c.End, task)
}

// checkProgress checks that nothing which was settled has changed.
func checkProgress(was, now *protocol.Conversation) {
	changed := func(was, now agreement.Verdict) bool { return was != "" && was != now }
	decided := was.In.Digest == now.In.Digest && was.In.Decision != "" && was.In.Decision != protocol.Parked
	switch {
	case changed(was.End, now.End) || was.Result != nil && !bytes.Equal(was.Result, now.Result):
		oneResult.broken("%s had %s, and has %s", now.Self, describe(was), describe(now))
	case changed(was.Communication.Outcome, now.Communication.Outcome), changed(was.Application.Outcome, now.Application.Outcome),
		decided && was.In.Decision != now.In.Decision, was.EndTaken && !now.EndTaken:
		repeatsAreSafe.broken("%s had %s, and has %s", now.Self, describe(was), describe(now))
	}
}

// checkEnd checks that a party has not decided alone. Only a marker, for a conversation that the party never saw,
// may end on a failed communication sync.
func checkEnd(c *protocol.Conversation, final, communication *result) {
	marker := c.Result == nil && c.End == agreement.Failure && c.Communication.Outcome == ""
	switch {
	case marker && communication != nil && communication.Result == "failure":
	case final == nil || c.Result == nil:
		inDoubt.broken("without the result, %s has %s", c.Self, describe(c))
	case !bytes.Equal(c.Result, final.bytes) || string(c.End) != final.Result:
		oneResult.broken("the result is %s, and %s has %s", final.bytes, c.Self, describe(c))
	}
}

// checkVerdicts checks that the manager holds no verdict that its application has not given.
func (p *party) checkVerdicts(s *side, c *protocol.Conversation) {
	said := func(verb protocol.Verb, decision protocol.Decision) bool {
		return slices.Contains(s.verdicts, verdict{verb, c.In.Digest, decision})
	}
	if c.In.Decision != "" && !said(protocol.ContentVerdict, c.In.Decision) ||
		c.In.Signal == protocol.Ack && !said(protocol.BaseVerdict, protocol.Accepted) ||
		c.In.Signal == protocol.NAck && !said(protocol.BaseVerdict, protocol.Rejected) &&
			!said(protocol.ContentVerdict, protocol.Rejected) {
		inDoubt.broken("%s has a verdict that its application never gave: %s", p.name, describe(c))
	}
}

// checkSignals checks that a NAck is final, and that a repeated action gets its signal again.
func (p *party) checkSignals(c commit) {
	var owed []envelope
	for _, m := range p.input[c.from.Sequence-1 : max(c.from.Sequence, c.Cursor.Sequence)-1] {
		for _, data := range m.sent {
			if !bytes.Contains(data, []byte(`"type":"re`)) { // spares parsing the rest
				continue
			}
			if l := readEnvelope(data); p.side(l.Ref).signals[l.Digest] != "" {
				p.w.counts[repeatedAction]++
				owed = append(owed, l)
			}
		}
	}
	for _, out := range c.outputs {
		if !isMail(out.Output) || out.Receipt != nil {
			continue
		}
		l := readEnvelope(out.Data)
		signals := p.side(l.Ref).signals
		if last := signals[l.Digest]; last != "" && last != "ack" && last != l.Type {
			repeatsAreSafe.broken("%s has answered %.6s with %s, and now with %s", p.name, l.Digest, last, l.Type)
		}
		signals[l.Digest] = l.Type
		owed = slices.DeleteFunc(owed, func(o envelope) bool {
			return o.Ref == l.Ref && o.Digest == l.Digest && o.Attempt == l.Attempt
		})
	}
	if len(owed) > 0 {
		repeatsAreSafe.broken("%s does not answer the repeated %+v", p.name, owed[0])
	}
}

// checkUnacknowledged works out from the party's input when its last attempt ran out, and that no Ack had come by then.
func (p *party) checkUnacknowledged(c *protocol.Conversation, now time.Time) {
	p.w.counts[unacknowledged]++
	var deadline time.Time
	var acked, nacked bool
	for _, m := range p.input {
		for _, data := range m.sent {
			switch l := readEnvelope(data); {
			case l.Ref != c.Ref || !deadline.IsZero() && !m.logTime.Before(deadline):
			case l.Do == "stored" && l.Attempt == c.Terms.Retries+1 && deadline.IsZero():
				deadline = m.logTime.Add(time.Duration(c.Terms.TimeToAck))
			case l.Digest == string(c.Out.Digest):
				acked, nacked = acked || l.Type == "ack", nacked || l.Type == "nack"
			}
		}
	}
	if deadline.IsZero() || now.Before(deadline) {
		inDoubt.broken("%s gives up on an Ack before its last attempt has run out: %s", p.name, describe(c))
	}
	if acked && !nacked {
		readingLate.broken("%s had an Ack before %v, and has %s", p.name, deadline, describe(c))
	}
}

// checkAlive checks that no handler is called for a conversation whose failure was already waiting in the mailbox.
func (p *party) checkAlive(c *protocol.Conversation, backlog int) {
	final := p.trade.finalResult(c)
	if final == nil || final.Result == "success" {
		return
	}
	for _, m := range p.input[:backlog] {
		if slices.ContainsFunc(m.sent, func(data []byte) bool { return bytes.Equal(data, final.bytes) }) {
			readingLate.broken("%s works on %s, whose failure is in its input %d", p.name, c.ID, m.Sequence)
		}
	}
}

// handOver is the moment at which an application acts.
func (p *party) handOver(c *protocol.Conversation, end agreement.Verdict) {
	p.w.tracef("%s is handed %s: %s", p.name, c.ID, end)
	p.side(c.Ref).handed = end
	if end != agreement.Success || c.Terms.Mode == protocol.None {
		return
	}
	if final := p.trade.finalResult(c); final == nil || final.Result != "success" {
		noDirtyData.broken("%s is handed %s as agreed, without a result of success", p.name, c.ID)
	}
	other := p.trade.parties[c.Other()]
	theirs := &other.side(c.Ref).now
	checkAgreed(c, theirs)
	if c.In.Digest == "" {
		return
	}
	if got, sent := p.document(c.In.Document), other.document(theirs.Out.Document); got != sent {
		noDirtyData.broken("%s is handed %q, and %s sent %q", p.name, got, other.name, sent)
	}
}

// checkAgreed checks that a success is about the same documents, and that their receivers found them valid.
func checkAgreed(a, b *protocol.Conversation) {
	valid := func(c *protocol.Conversation) bool {
		unjudged := c.Terms.Mode == protocol.CommunicationOnly && c.ReceivesLast()
		return c.In.Digest == "" || c.In.Signal == protocol.Ack && (c.In.Decision == protocol.Accepted || unjudged)
	}
	if a.In.Digest != b.Out.Digest || a.Out.Digest != b.In.Digest || !valid(a) || !valid(b) {
		noDirtyData.broken("%s has %s, and %s has %s", a.Self, describe(a), b.Self, describe(b))
	}
}

// checkAlike checks that both parties have ended a conversation alike. In mode none the responder may never have seen it.
func checkAlike(initiator, responder *protocol.Conversation, strict bool) (alike bool) {
	synced := initiator.Terms.Mode != protocol.None
	if !initiator.EndTaken || !responder.EndTaken && (synced || responder.Terms.Mode != "") {
		itEnds.broken("nothing moves, the initiator has %s, and the responder %s", describe(initiator), describe(responder))
	}
	sameEnd := (initiator.End == agreement.Success) == (responder.End == agreement.Success)
	alike = sameEnd && bytes.Equal(initiator.Result, responder.Result)
	if !alike && (synced || strict) {
		oneResult.broken("in mode %s the initiator has %s, and the responder %s",
			initiator.Terms.Mode, describe(initiator), describe(responder))
	}
	return alike
}

func (t *trade) finish() {
	counts := t.w.counts
	for _, d := range t.exchanges {
		c := &d.initiator.now
		if !checkAlike(c, &d.responder.now, t.w.strict) {
			counts[diverged]++
		}
		counts[endings[ending(c.Terms.Mode, c.Terms.TwoAction(), c.End)]]++
		for _, s := range []*side{&d.initiator, &d.responder} {
			if s.now.Marker() {
				counts[marked]++
			} else if s.handed != s.now.End {
				itEnds.broken("the application of %s was handed %q for %s", s.now.Self, s.handed, describe(&s.now))
			}
		}
		for _, name := range c.Terms.Notify {
			if t.finalResult(c).announced[string(name)] == 0 {
				itEnds.broken("%s was named as a listener of %s, and never gets its result", name, d.ID)
			}
		}
		if d.PIP == protocol.FailurePIP {
			counts[failureReport]++
		}
		if d.faultFree {
			counts[faultFreeConversation]++
			if c.End != agreement.Success {
				inDoubt.broken("%s began after the last fault, and failed: %s", d.ID, c.Why)
			}
		}
	}
}
