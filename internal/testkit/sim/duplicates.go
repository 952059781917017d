package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

// ofDuplicates has the kinds that only the scenario of duplicates makes happen.
var ofDuplicates = map[eventKind]bool{}

func duplicateKind(name string) eventKind {
	k := newKind(name)
	ofDuplicates[k] = true
	return k
}

var (
	copyNotSent  = duplicateKind("a duplicate is not sent")
	copyRefused  = duplicateKind("a duplicate is refused by its receiver")
	copyAgreed   = duplicateKind("a document is agreed after a copy of it has failed")
	retryAgreed  = duplicateKind("a retry is agreed")
	withdrawn    = duplicateKind("a conversation is withdrawn")
	withdrawLate = duplicateKind("a withdrawal comes too late")
)

// copies is the scenario in which one document is sent under several ids, retried and withdrawn, and duplicates are refused.
type copies struct {
	*trade
	withdrawals map[protocol.Ref]bool
}

func duplicates(hub *service) []scenario {
	t, w := &trade{service: hub, parties: map[agreement.Party]*party{}}, hub.w
	seller, _ := t.party("seller"), t.party("buyer")
	c := &copies{t, map[protocol.Ref]bool{}}
	refuse, flag := protocol.RefuseDuplicates, protocol.FlagDuplicates
	policies := pick(w, [][2]protocol.Duplicates{{refuse, flag}, {flag, refuse}, {refuse, refuse}}...)
	t.header = &protocol.Header{Kind: pip.Invoice, Number: "INV-1", Date: "2026-03-02"}
	t.senderPolicy, t.receiverPolicy = policies[0], policies[1]
	limits := pip.Limits{
		TimeToAck: 2 * time.Second, TimeToValidate: pick(w, 4*time.Second, 12*time.Second), Retries: pick(w, 0, 3),
	}
	ref := protocol.Ref{PIP: pick[pip.Code](w, "3C3", "3A4"), Initiator: "seller", Responder: "buyer"}
	if ref.PIP == "3A4" {
		limits.TimeToPerform = 8 * time.Second
	}
	mode := pick(w, protocol.Full, protocol.Full, protocol.CommunicationOnly)
	for i := range pick(w, 2, 3) {
		first, at := fmt.Sprint("copy-", i), pick(w, 0, w.upTo(time.Second), w.faultTime())
		for attempt, last := 1, pick(w, 1, 2, 3); attempt <= last; attempt++ {
			terms := protocol.NewTerms(mode, limits)
			if attempt > 1 {
				terms.FirstID, terms.Attempt, terms.RetryOf = first, attempt, protocol.AttemptID(first, attempt-1)
			}
			ref.ID = protocol.AttemptID(first, attempt)
			c.plan(seller, t.exchange(ref), terms, at)
			at += w.upTo(10 * time.Second)
		}
	}
	return []scenario{c}
}

func (c *copies) plan(seller *party, d *exchange, terms protocol.Terms, at time.Duration) {
	w := c.w
	d.initiator.behaviour, d.responder.behaviour = w.drawBehaviour(), w.drawBehaviour()
	start := encode(c.identified(protocol.Command{Verb: protocol.Start, Ref: d.Ref, Terms: &terms}), w.document("request"))
	w.after(at, func() { seller.submit(seller.self, start) })
	if w.oneIn(4) {
		p := c.parties[pick(w, d.Initiator, d.Responder)]
		c.withdrawals[d.Ref] = true
		withdraw := encode(protocol.Command{Verb: protocol.Withdraw, Ref: d.Ref}, "")
		w.after(at+w.upTo(2*time.Second), func() { p.submit(p.self, withdraw) })
	}
}

// identified adds to a start or a base verdict what package conversation reads from the request and the configuration.
func (t *trade) identified(c protocol.Command) protocol.Command {
	if c.PIP == protocol.FailurePIP || t.w.bugs.forgetsIdentity && c.ID == "copy-0" {
		return c
	}
	c.Header, c.Duplicates = t.header, t.receiverPolicy
	if c.Verb == protocol.Start {
		c.Duplicates = t.senderPolicy
	}
	return c
}

func (c *copies) finish() {
	counts := c.w.counts
	c.exchanges = slices.DeleteFunc(c.exchanges, func(d *exchange) bool {
		refused := d.initiator.now.Terms.Mode == ""
		if refused && d.PIP != protocol.FailurePIP && !strings.Contains(d.ID, "attempt") {
			counts[copyNotSent]++
		}
		return refused
	})
	c.trade.finish()
	var agreed []string
	for _, d := range c.exchanges {
		ours, theirs := &d.initiator.now, &d.responder.now
		// A success that its receiver has reported with 0A1 is booked by nobody.
		if d.PIP != protocol.FailurePIP && ours.End == agreement.Success && ours.Reported+theirs.Reported == "" {
			agreed = append(agreed, d.ID)
			c.countSuccess(d)
		}
		if theirs.In.Signal == protocol.Refuse && theirs.DuplicateOf != "" {
			counts[copyRefused]++
		}
		if ours.Withdrawn || theirs.Withdrawn {
			counts[withdrawn]++
			if ours.End != agreement.Failure {
				earned.broken("%s was withdrawn, and %s has %s", d.ID, ours.Self, describe(ours))
			}
		}
	}
	if len(agreed) > 1 {
		repeatsAreSafe.broken("one document is agreed as each of %v, although duplicates are refused", agreed)
	}
}

func (c *copies) countSuccess(d *exchange) {
	if d.initiator.now.Attempt() > 1 {
		c.w.counts[retryAgreed]++
	} else if slices.ContainsFunc(c.exchanges, func(o *exchange) bool {
		return o.initiator.now.End == agreement.Failure && o.initiator.now.Began().Before(d.initiator.now.Began())
	}) {
		c.w.counts[copyAgreed]++
	}
	if c.withdrawals[d.Ref] {
		c.w.counts[withdrawLate]++
	}
}
