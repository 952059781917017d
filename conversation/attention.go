package conversation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// A Cause says why a [Notice] needs a person. Later releases may add causes.
type Cause string

// The causes, from the most urgent.
const (
	CauseConflict     Cause = "conflict"      // see [Conversation.Conflict]
	CauseKeyChanged   Cause = "key-changed"   // a counterpart's sealing key is not the pinned one
	CauseAwaitsAnswer Cause = "awaits-answer" // of this party: a decision, or a correction
	CauseNearlyDue    Cause = "nearly-due"    // it waits for something else, and little time is left
	CauseFault        Cause = "fault"         // see [Conversation.Fault]
	CauseIncident     Cause = "incident"      // a process waits for a repair
	CauseStuck        Cause = "stuck"         // a process in which nothing can happen any more
	CauseLate         Cause = "answered-late" // a receipt has come to a bridge after the result
	CauseUnanswered   Cause = "unanswered"    // see [Conversation.Unanswered]
	CauseBridge       Cause = "bridge"        // a bridge's connection or certificate
	CauseFailed       Cause = "failed"        // and has been neither retried nor sent again
	CauseDuplicate    Cause = "duplicate"
	CauseNotTaken     Cause = "not-taken" // a file
)

// Causes returns all causes, from the most urgent.
func Causes() []Cause {
	return []Cause{
		CauseConflict, CauseKeyChanged, CauseAwaitsAnswer, CauseNearlyDue, CauseFault, CauseIncident, CauseStuck, CauseLate,
		CauseUnanswered, CauseBridge, CauseFailed, CauseDuplicate, CauseNotTaken,
	}
}

// A Notice is one thing that needs a person.
type Notice struct {
	// Key names it for [Manager.Dismiss]. It follows from Cause, Ref, File and Subject.
	Key   string `json:"key"`
	Cause Cause  `json:"cause"`
	// Ref is its conversation, as far as it has one. For a process it has only the instance's id.
	Ref
	With   agreement.Party `json:"with,omitempty"`
	Kind   pip.Kind        `json:"kind,omitempty"`
	Number string          `json:"number,omitempty"`
	// File is where a file that was not taken had been dropped.
	File string `json:"file,omitempty"`
	// Subject tells apart notices that are otherwise alike.
	Subject string    `json:"-"`
	Detail  string    `json:"detail"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until,omitzero"`
	// NearlyDue means that an hour or less is left until then, or a quarter of the whole time.
	NearlyDue bool `json:"nearly_due,omitzero"`
}

func (n Notice) stored() protocol.Notice {
	return protocol.Notice{
		Cause: protocol.Cause(n.Cause), Ref: protocol.Ref(n.Ref), Subject: n.Subject, Kind: n.Kind, Number: n.Number,
		Detail: n.Detail, File: n.File,
	}
}

func noticeOf(n protocol.Notice) Notice {
	return Notice{
		Cause: Cause(n.Cause), Ref: Ref(n.Ref), Subject: n.Subject, Kind: n.Kind, Number: n.Number, Detail: n.Detail,
		File: n.File, Since: n.At.Time(),
	}
}

// Attention returns what needs a person, the most urgent first. It adds the caller's own notices, and leaves out those
// that have been dismissed. Of what has ended, it has the latest 10,000 notices of the last 90 days.
func (l *Ledger) Attention(more ...Notice) ([]Notice, error) {
	now := l.now()
	all, dismissed, err := l.notices.read(l.state(), now)
	if err != nil {
		return nil, err
	}
	for change, err := range l.state().Entries(machine.Key{}) {
		if err != nil {
			return nil, err
		}
		c, err := protocol.Load(l.own.Party, change.Key, change.Entry)
		if err != nil {
			return nil, err
		}
		all = append(all, l.openNotices(c, now)...)
	}
	all = append(all, more...)
	for i := range all {
		n := &all[i]
		n.Key, n.With = n.stored().Key(), n.Initiator
		if n.With == l.own.Party {
			n.With = n.Responder
		}
		l.revealNotice(n)
		left := n.Until.Sub(now)
		n.NearlyDue = !n.Until.IsZero() && (left <= time.Hour || left <= n.Until.Sub(n.Since)/4)
	}
	all = slices.DeleteFunc(all, func(n Notice) bool { return dismissed[n.Key] || n.Cause == CauseNearlyDue && !n.NearlyDue })
	causes := Causes()
	slices.SortFunc(all, func(a, b Notice) int {
		byCause := cmp.Compare(slices.Index(causes, a.Cause), slices.Index(causes, b.Cause))
		return cmp.Or(byCause, a.Until.Compare(b.Until), b.Since.Compare(a.Since), cmp.Compare(a.Key, b.Key))
	})
	return all, nil
}

// openNotices returns what may need a person in a conversation whose end has not been handed over.
func (l *Ledger) openNotices(c *protocol.Conversation, now time.Time) (all []Notice) {
	awaiting, until := c.Awaiting()
	add := func(cause Cause, detail string, until time.Time) {
		n := noticeOf(c.Notice(protocol.Cause(cause), detail))
		n.Kind, n.Subject, n.Since, n.Until = headerOf(c).Kind, string(c.In.Digest+c.Out.Digest), c.Began(), until
		all = append(all, n)
	}
	switch deadline := c.Deadline(now); {
	case c.AwaitsAnswer() && c.ReceivesLast():
		add(CauseAwaitsAnswer, "accept or reject it", until)
	case c.AwaitsAnswer():
		add(CauseAwaitsAnswer, "respond to it, or reject it", until)
	case c.AwaitsCorrection():
		add(CauseAwaitsAnswer, "correct it, since it was rejected: "+c.Out.Reason, until)
	case awaiting != "":
		add(CauseNearlyDue, "waiting for "+awaiting, slices.MaxFunc([]time.Time{deadline, until}, time.Time.Compare))
	}
	if fault := c.Fault(); fault != "" {
		add(CauseFault, fault, until)
		all[len(all)-1].Subject += string(c.Work())
	}
	return all
}

// Flag stores a notice of the application's own until it is dismissed. Storing it again is safe.
func (m *Manager) Flag(ctx context.Context, n Notice) error {
	n.Detail, n.File = text.Clip(n.Detail, agreement.MaxReasonBytes), text.Clip(text.SingleLine(n.File), agreement.MaxReasonBytes)
	return m.command(ctx, protocol.Command{Verb: protocol.Flag, Notice: new(n.stored())})
}

// Dismiss takes the notice with a key off the list, for all of the party's programs. It changes no conversation.
func (m *Manager) Dismiss(ctx context.Context, key string) error {
	return m.command(ctx, protocol.Command{Verb: protocol.Dismiss, NoticeKey: text.Clip(key, 64)})
}
