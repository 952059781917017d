package conversation

import (
	"context"
	"errors"
	"time"

	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
)

// handlerCheck is how often a waiting caller checks whether the party's handler is still running.
const handlerCheck = 500 * time.Millisecond

// Wait waits for a conversation's end, as Send does.
//
// While no manager of the party has a Handle function, Wait itself base-validates and acknowledges the response. If there
// was no such manager at the start either, Wait also accepts the response by [Request.Rules], and sets TookEnd. Otherwise
// those two are left to the handler, so that a handler which is down is never bypassed.
func (m *Manager) Wait(ctx context.Context, ref Ref) (*Conversation, error) {
	canonical, err := protocol.Ref(ref).Canonical()
	if err != nil {
		return nil, err
	}
	var c *protocol.Conversation
	var latest machine.Entry
	var tookEnd bool
	for err == nil {
		var entry machine.Entry
		var unreadable error
		entry, err = m.runner.AwaitEntry(ctx, canonical.Key(), func(entry machine.Entry) bool {
			latest = entry
			if c != nil && m.canSkip(c, entry) {
				return false
			}
			c, unreadable = protocol.Load(m.own.Party, canonical.Key(), entry)
			return unreadable != nil || c.End != "" || c.AwaitsCorrection() || m.mayWorkInline(c)
		})
		if err != nil && c != nil { // canSkip may have left c out of date
			c, unreadable = protocol.Load(m.own.Party, canonical.Key(), latest)
		}
		switch {
		case unreadable != nil:
			return nil, unreadable
		case err != nil:
		case m.mayWorkInline(c) && !m.runner.AnyReplicaTakes(entry.Work.Kind):
			tookEnd = c.Work() == protocol.WorkEnd
			err = m.workInline(ctx, c.Key(), entry.Work)
		case c.End != "" || c.AwaitsCorrection():
			err = errWaitOver
		default:
			err = m.awaitOtherWork(ctx, c.Key(), entry.Work)
		}
	}
	switch {
	case c == nil:
		return nil, &PendingError{cause: err}
	case c.End == "" && c.AwaitsCorrection():
		return nil, &PendingError{Conversation: m.view(c)}
	case c.End == "":
		return nil, &PendingError{m.view(c), err}
	case c.Earlier != nil:
		return nil, conflict(c.ID, c.Conflict())
	case c.OtherBytes:
		return nil, conflict(c.ID, c.Why)
	}
	ended := m.view(c)
	ended.TookEnd = tookEnd && c.EndTaken
	return ended, nil
}

var errWaitOver = errors.New("the wait is over")

// canSkip reports that only the end can concern the caller, and that the entry has not ended. It saves decoding.
func (m *Manager) canSkip(earlier *protocol.Conversation, entry machine.Entry) bool {
	return m.serves(earlier) && earlier.Terms.Mode == protocol.Full && !earlier.Options.AwaitCorrection &&
		!entry.Closed && !protocol.WorkEnd.Is(entry.Work.Kind)
}

func (m *Manager) mayWorkInline(c *protocol.Conversation) bool {
	work := c.Work()
	return c.Initiates() && !m.serves(c) && (work == protocol.WorkBaseValidation || work != "" && c.Options.Unattended)
}

// workInline does one work item in the caller of Wait. After a passing fault it pauses and returns, to be called again.
func (m *Manager) workInline(ctx context.Context, key machine.Key, work machine.Work) error {
	err := m.runner.Sync(ctx) // a failure may be waiting in the mailbox
	entry, _, getErr := m.state().Get(key)
	if err = errors.Join(err, getErr); err == nil && entry.Work == work {
		var answer []byte
		if answer, err = m.work(ctx, key, entry); err == nil {
			_, err = m.runner.Append(ctx, answer)
		}
	}
	if err != nil && ctx.Err() == nil {
		m.config.Logger.Warn("work failed; trying again", "kind", work.Kind, "id", key.Group, "error", err)
	}
	return m.awaitOtherWork(ctx, key, work)
}

func (m *Manager) awaitOtherWork(ctx context.Context, key machine.Key, work machine.Work) error {
	limited, cancel := context.WithTimeout(ctx, handlerCheck)
	defer cancel()
	_, err := m.runner.AwaitEntry(limited, key, func(entry machine.Entry) bool { return entry.Work != work })
	if limited.Err() == nil {
		return err
	}
	return ctx.Err()
}
