package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/pip"
)

// A Request starts a conversation. ID, To, PIP and Document are required.
type Request struct {
	// ID is the caller's choice, such as the order number. It makes a repeated Send safe.
	ID       string
	To       agreement.Party
	PIP      pip.Code
	Document []byte

	Sync Mode // empty means Full
	// These replace the PIP's limits, where set. The conversation keeps the limits that it began with.
	// A single-action PIP has no time to perform, and ignores that one.
	TimeToAck, TimeToPerform, TimeToValidate time.Duration
	// Notify names listeners. They get the final result, and never a document.
	Notify []agreement.Party
	// RetryOf is the id of a failed conversation that this one tries again.
	RetryOf string
	// Rules are applied to Document, which is not sent if it fails them, and then to the response. If the party runs a
	// Handle function, that must accept the response too.
	Rules []pip.RuleSet
	// AwaitCorrection holds back the resend after a NAck for the time to acknowledge. Meanwhile, a Request
	// with the same ID and another Document corrects this one.
	AwaitCorrection bool
	// FailAtLimit returns [ErrAtLimit] at once, where a new conversation would otherwise wait.
	FailAtLimit bool
}

// ErrAtLimit means that a request was not sent, because the party has as many open agreements as the hub allows.
// The error for a party that is at its rate matches it too, with [errors.Is].
var ErrAtLimit = errors.New("not sent yet: this party has as many open agreements as the hub's --max-open allows")

type rateError struct{ perSecond int }

func (e rateError) Error() string {
	return fmt.Sprintf("not sent yet: the hub's --max-rate lets this party start %d a second", e.perSecond)
}

func (rateError) Is(target error) bool { return target == ErrAtLimit }

// A PendingError means that the input is stored, and that the wait ended before the conversation did.
// Send the same request again, from any process, to go on waiting.
type PendingError struct {
	// Conversation is its state when the wait ended, or nil if the input had not been read.
	Conversation *Conversation

	cause error
}

func (e *PendingError) Error() string {
	c := e.Conversation
	switch {
	case c == nil:
		return "stored, and there is no result yet"
	case c.Rejection != "":
		return fmt.Sprintf("the request was rejected, and can be corrected until %s: %s",
			c.Until.Format(time.RFC3339), c.Rejection)
	case c.Deadline.Before(c.Until):
		return fmt.Sprintf("stored, and there is no result yet: waiting for %s; a manager of this party must run before %s",
			c.Awaiting, c.Deadline.Format(time.RFC3339))
	case c.Until.IsZero():
		return "stored, and there is no result yet: waiting for " + c.Awaiting
	}
	return fmt.Sprintf("stored, and there is no result yet: waiting for %s until %s", c.Awaiting, c.Until.Format(time.RFC3339))
}

// Unwrap returns why the wait ended, such as [context.DeadlineExceeded].
func (e *PendingError) Unwrap() error { return e.cause }

// Send starts a conversation and waits for its end, through any outage, until ctx ends.
//
// A nil error means that it has ended, which may be in failure. An error is never a result:
//   - [*PendingError]: the request is stored, and ctx ended first, or the request awaits its correction.
//   - [*pip.InvalidError]: the document fails base validation or the Rules, and was not sent.
//   - [*agreement.Refusal]: the id is in use with another document or mode, the hub forbids a recipient,
//     or another retry of the same failure is open or has succeeded.
//   - [ErrAtLimit]: ctx ended while the request waited for some of the party's open agreements to end, or for its rate.
//   - any other: the request may or may not be stored.
//
// It is always safe to call Send again with the same request.
func (m *Manager) Send(ctx context.Context, r Request) (*Conversation, error) {
	ref, err := m.Start(ctx, r)
	if err != nil {
		return nil, err
	}
	c, err := m.Wait(ctx, ref)
	if err == nil && c.Request.Digest != "" && c.Request.Digest != string(protocol.Sum(r.Document)) {
		return nil, conflict(ref.ID, "the request was replaced by a corrected one")
	}
	return c, err
}

func conflict(id, message string) error {
	return &agreement.Refusal{Code: agreement.CodeConflict, ID: id, Message: message}
}

// Start is Send without the wait. Until the conversation has ended, the party must Wait, or run a manager with Handle.
func (m *Manager) Start(ctx context.Context, r Request) (Ref, error) {
	ref, err := protocol.Ref{ID: r.ID, PIP: r.PIP, Initiator: m.own.Party, Responder: r.To}.Canonical()
	if err != nil {
		return Ref{}, err
	}
	p, err := m.config.Catalogue.Lookup(ref.PIP)
	if err != nil {
		return Ref{}, err
	}
	terms, err := r.terms(p)
	if err != nil {
		return Ref{}, err
	}
	if err := m.checkRetry(ctx, ref, terms.RetryOf); err != nil {
		return Ref{}, err
	}
	document, err := p.Check(ctx, pip.Request, r.Document)
	if err != nil {
		return Ref{}, err
	}
	if err := document.Validate(r.Rules...); err != nil {
		return Ref{}, err
	}
	// A repeat must get its first answer, even if the recipient has left since.
	if _, err := m.load(Ref(ref)); errors.Is(err, ErrUnknown) {
		if err := m.awaitAdmission(ctx, ref.Responder, terms.Notify, r.FailAtLimit); err != nil {
			return Ref{}, err
		}
	}
	options := protocol.Options{AwaitCorrection: r.AwaitCorrection, Rules: r.Rules}
	options.Unattended = !m.runner.AnyReplicaTakes(protocol.WorkContentValidation.Kind(p.Code))
	start := protocol.Command{Verb: protocol.Start, Ref: ref, Terms: &terms, Options: &options}
	if err := m.keepStart(ctx, start, r.Document); err != nil {
		return Ref{}, err
	}
	return Ref(ref), m.command(ctx, start, r.Document)
}

// checkRetry refuses to retry a conversation that has succeeded, or still may, since that would duplicate the order. The
// state machine refuses retries that race with each other.
func (m *Manager) checkRetry(ctx context.Context, ref protocol.Ref, oldID string) error {
	if oldID == "" {
		return nil
	}
	if oldID == ref.ID {
		return errors.New("a retry needs a new id, since a result never changes")
	}
	if err := m.runner.Sync(ctx); err != nil {
		return err
	}
	ref.ID = oldID
	old, err := m.load(Ref(ref))
	switch {
	case err != nil:
		return fmt.Errorf("retry of: %w", err)
	case old.End == "":
		return fmt.Errorf("%s has not failed, and may still succeed: wait for its result", Ref(ref))
	case old.End == agreement.Success && old.Reported == "":
		return fmt.Errorf("%s has succeeded, so there is nothing to try again", Ref(ref))
	}
	return nil
}

func (r Request) terms(p *pip.PIP) (protocol.Terms, error) {
	if !p.TwoAction() {
		r.TimeToPerform = 0
	}
	terms := protocol.NewTerms(protocol.Mode(r.Sync), pip.Limits{
		TimeToAck:      cmp.Or(r.TimeToAck, p.Limits.TimeToAck),
		TimeToPerform:  cmp.Or(r.TimeToPerform, p.Limits.TimeToPerform),
		TimeToValidate: cmp.Or(r.TimeToValidate, p.Limits.TimeToValidate),
		Retries:        p.Limits.Retries,
	})
	terms.Notify, terms.RetryOf = r.Notify, r.RetryOf
	terms, err := terms.Canonical()
	if err == nil && terms.Mode == protocol.None && len(terms.Notify) > 0 {
		err = errors.New("sync none has no result that listeners could get: choose another mode, or name no listeners")
	}
	return terms, err
}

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
