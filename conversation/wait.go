package conversation

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
)

// handlerCheck is how often a waiting caller looks whether the party's handler is still there.
const handlerCheck = 500 * time.Millisecond

// Wait waits for a conversation's end, as Send does.
//
// While no manager of the party has a Handle function, the caller stands in: it base-validates and acknowledges the
// response. If there was none at the start either, it also accepts the response by [Request.Rules], and takes the end.
// Otherwise that is left to the handler, so that a handler which is down is never bypassed.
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
			if c != nil && m.onlyWaits(c, entry) {
				return false
			}
			c, unreadable = protocol.Load(m.at.Party, canonical.Key(), entry)
			return unreadable != nil || c.End != "" || c.AwaitsCorrection() || m.mayStandIn(c)
		})
		switch {
		case unreadable != nil:
			return nil, unreadable
		case err != nil && c != nil:
			c, unreadable = protocol.Load(m.at.Party, canonical.Key(), latest)
			if unreadable != nil {
				return nil, unreadable
			}
		case err != nil:
		case m.mayStandIn(c) && !m.runner.Takes(entry.Work.Kind):
			tookEnd = c.Task() == protocol.TaskEnd
			err = m.standIn(ctx, c.Key(), entry.Work)
		case c.End != "" || c.AwaitsCorrection():
			err = errWaited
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
	case c.OtherBytes:
		return nil, &agreement.Refusal{Code: agreement.CodeConflict, ID: c.ID, Message: c.Why}
	}
	ended := m.view(c)
	ended.TookEnd = tookEnd && c.Handed
	return ended, nil
}

var errWaited = errors.New("the wait is over")

// onlyWaits spares the decoding of each step, where nothing but the end can concern the caller and the entry shows none.
func (m *Manager) onlyWaits(earlier *protocol.Conversation, entry machine.Entry) bool {
	return m.serves(earlier) && earlier.Terms.Mode == protocol.Full && !earlier.Options.AwaitCorrection &&
		!entry.Closed && !strings.HasPrefix(entry.Work.Kind, protocol.TaskEnd.Kind(""))
}

func (m *Manager) mayStandIn(c *protocol.Conversation) bool {
	task := c.Task()
	return c.Initiates() && !m.serves(c) && (task == protocol.TaskCheck || task != "" && c.Options.Unattended)
}

// standIn does one piece of work here. After a passing fault it returns a little later, to be called again.
func (m *Manager) standIn(ctx context.Context, key machine.Key, work machine.Work) error {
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
	if _, err := m.runner.AwaitEntry(limited, key, func(entry machine.Entry) bool { return entry.Work != work }); limited.Err() == nil {
		return err
	}
	return ctx.Err()
}
