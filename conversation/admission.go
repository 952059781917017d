package conversation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/wire/payload"
)

// ErrAtLimit means that a request was not sent, because the party has as many open agreements as the hub allows.
// The error for a party that is at its rate matches it too, with [errors.Is].
var ErrAtLimit = errors.New("not sent yet: this party has as many open agreements as the hub's --max-open allows")

type rateError struct{ perSecond int }

func (e rateError) Error() string {
	return fmt.Sprintf("not sent yet: the hub's --max-rate lets this party start %d a second", e.perSecond)
}

func (rateError) Is(target error) bool { return target == ErrAtLimit }

// recipientsTTL is how long a successful check of the recipients is cached.
const recipientsTTL = 10 * time.Second

// atLimitTTL is how long the hub's answer holds that the party is at its limit.
const atLimitTTL = time.Second

// awaitAdmission returns nil once a new conversation may start.
func (m *Manager) awaitAdmission(ctx context.Context, to agreement.Party, notify []agreement.Party, failAtLimit bool) error {
	for {
		err := m.checkRecipients(ctx, to, notify)
		if err == nil {
			err = m.checkRate(ctx, to)
		}
		if failAtLimit || !errors.Is(err, ErrAtLimit) {
			return err
		}
		m.limitWarning.Do(func() { m.config.Logger.Warn("new conversations wait", "reason", err) })
		if !retry.Sleep(ctx, atLimitTTL) {
			return fmt.Errorf("%w (%w)", err, ctx.Err())
		}
	}
}

// checkRate counts one new conversation against the party's rate. It must wait before it starts, since afterwards its time
// limits would run while the hub holds back its request. The hub counts for all of the party's processes. The manager's
// own count spares the hub most questions, and keeps the pace while the service is down.
func (m *Manager) checkRate(ctx context.Context, to agreement.Party) error {
	perSecond := int(m.maxRate.Load())
	if perSecond == 0 {
		return nil
	}
	if !m.starts.Allow(perSecond) {
		return rateError{perSecond}
	}
	placement, err := m.own.AskForMailbox(ctx, payload.MailboxRequest{Party: string(to), Start: true})
	if err == nil {
		m.maxRate.Store(int64(placement.Rate))
	}
	switch {
	case placement.AtLimit:
		return m.noteAtLimit()
	case placement.AboveRate:
		return rateError{placement.Rate}
	}
	return nil
}

func (m *Manager) noteAtLimit() error {
	m.atLimit.Store(new(time.Now()))
	m.checkedRecipients.Purge()
	return ErrAtLimit
}

// checkRecipients fails early if the hub forbids a recipient, or if the party is at its limit.
// If the service is down, the hub checks later.
func (m *Manager) checkRecipients(ctx context.Context, to agreement.Party, notify []agreement.Party) error {
	if said := m.atLimit.Load(); said != nil && time.Since(*said) < atLimitTTL {
		return ErrAtLimit
	}
	key := fmt.Sprint(to, notify)
	if checked, ok := m.checkedRecipients.Get(key); ok && time.Since(checked) < recipientsTTL {
		return nil
	}
	request := payload.MailboxRequest{Party: string(to)}
	for _, name := range notify {
		request.Notify = append(request.Notify, string(name))
	}
	_, err, _ := m.recipientChecks.Do(key, func() (any, error) {
		placement, err := m.own.AskForMailbox(ctx, request)
		if err == nil {
			m.maxRate.Store(int64(placement.Rate))
		}
		if placement.AtLimit {
			return nil, m.noteAtLimit()
		}
		return nil, err
	})
	if errors.Is(err, ErrAtLimit) {
		return err
	}
	if refusal, ok := errors.AsType[*agreement.Refusal](err); ok {
		return refusal
	}
	m.checkedRecipients.Add(key, time.Now())
	return nil
}
