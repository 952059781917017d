package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

// A Request starts a conversation. To, PIP and Document are required.
type Request struct {
	// ID is the caller's choice, such as the order number. It makes a repeated Send safe. If it is empty, it is that of the
	// conversation which has the document's identity, or else the document's number, with a suffix if another identity has that.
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
	// Retry starts the next attempt at the failed conversation that ID names, under an id that is derived from the first.
	// With the bytes of the last retry, it repeats that one instead, unless Attempt names the next. The first attempt is 1.
	// It keeps the listeners, and the mode and the limits that are not set here.
	Retry   bool
	Attempt int
	// Anyway sends a document again although its last attempt is [Conversation.Unanswered] or was answered late, so that the
	// other firm may get it twice.
	Anyway bool
	// Inferred is for a bridge, whose stand-in is the sender. See [agreement.Outcome].
	Inferred string
	// Duplicates is FlagDuplicates by default. For a Retry of an invoice or a credit note it is RefuseDuplicates.
	Duplicates Duplicates
	// Rules are applied to Document, which is not sent if it fails them, and then to the response. If the party runs a
	// Handle function, that must accept the response too. A [pip.Schematron] applies to Document alone.
	Rules []pip.RuleSet
	// AwaitCorrection holds back the resend after a NAck for the time to acknowledge. Meanwhile, a Request
	// with the same ID and another Document corrects this one.
	AwaitCorrection bool
	// Seal encrypts the documents and the reasons of rejections for the two parties only. It needs [Config.SealKeys] at both.
	// The recipient's key is pinned at first use, and a missing or changed one gives an [*agreement.Refusal].
	// A repeat, a correction or a retry of a sealed conversation is always sealed.
	Seal bool
	// FailAtLimit returns [ErrAtLimit] at once, where a new conversation would otherwise wait.
	FailAtLimit bool
}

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
//     the document is a duplicate that is refused, or another retry of the same failure is open or has succeeded.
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

// ErrUsage matches, with [errors.Is], the errors for a wrong argument, such as an unknown PIP. Nothing is stored then.
var ErrUsage = errors.New("a wrong argument")

type usageError struct{ error }

func (e usageError) Unwrap() error      { return e.error }
func (usageError) Is(target error) bool { return target == ErrUsage }

func conflict(id, message string) error {
	return &agreement.Refusal{Code: agreement.CodeConflict, ID: id, Message: message}
}

// Start is Send without the wait. Until the conversation has ended, the party must Wait, or run a manager with Handle.
func (m *Manager) Start(ctx context.Context, r Request) (Ref, error) {
	start, err := m.startCommand(ctx, r)
	if err != nil {
		return Ref{}, err
	}
	if r.ID == "" || r.Retry || start.Duplicates == protocol.RefuseDuplicates {
		unlock, err := m.numbers.lock(ctx, &start)
		if err != nil {
			return Ref{}, err
		}
		defer unlock()
	}
	ref, err := m.submit(ctx, r, start)
	// Another process may have taken the derived id for another identity. The second try sees that.
	if refusal, ok := errors.AsType[*agreement.Refusal](err); ok && refusal.Code == agreement.CodeConflict && r.ID == "" {
		return m.submit(ctx, r, start)
	}
	return ref, err
}

// startCommand makes every check that needs no state. The command has no id yet if the request has none.
func (m *Manager) startCommand(ctx context.Context, r Request) (start protocol.Command, _ error) {
	ref, err := protocol.Ref{ID: cmp.Or(r.ID, "derived"), PIP: r.PIP, Initiator: m.own.Party, Responder: r.To}.Canonical()
	if err != nil {
		return start, usageError{err}
	}
	if r.ID == "" {
		ref.ID = ""
	}
	p, err := m.config.Catalogue.Lookup(ref.PIP)
	if err != nil {
		return start, usageError{err}
	}
	terms, err := r.terms(p)
	if err != nil {
		return start, usageError{err}
	}
	duplicates, err := ParseDuplicates(string(r.Duplicates))
	if err != nil {
		return start, usageError{err}
	}
	document, err := p.Check(ctx, pip.Request, r.Document)
	if err != nil {
		return start, err
	}
	header := document.Header()
	if r.Retry && header.Kind.Bills() {
		duplicates = cmp.Or(duplicates, RefuseDuplicates)
	}
	remarks, err := document.Judge(ctx, nil, r.Rules...)
	// Whichever of the party's programs gets the response may not have a Schematron's file.
	rules := slices.DeleteFunc(slices.Clone(r.Rules), func(set pip.RuleSet) bool { return set.File() != "" })
	options := protocol.Options{AwaitCorrection: r.AwaitCorrection, Rules: rules, Unflagged: duplicates == AllowDuplicates}
	return protocol.Command{
		Verb: protocol.Start, Ref: ref, Terms: &terms, Options: &options, Digest: protocol.Sum(r.Document),
		Header: protocol.NewHeader(ref.PIP, header), Duplicates: protocol.Duplicates(duplicates), Actor: ActorOf(ctx),
		Remarks: protocol.NewRemarks(remarks), Anyway: r.Anyway, Inferred: r.Inferred,
	}, err
}

// submit completes a start from the ledger, and stores it.
func (m *Manager) submit(ctx context.Context, r Request, start protocol.Command) (Ref, error) {
	start.Terms = new(*start.Terms)
	if err := m.complete(ctx, r, &start); err != nil {
		return Ref{}, err
	}
	pair, err := m.sealStart(ctx, &start, r.Seal)
	if err != nil {
		return Ref{}, err
	}
	// A repeat must get its first answer, even if the recipient has left since.
	c, err := m.load(Ref(start.Ref))
	if errors.Is(err, ErrUnknown) {
		if err := m.checkDuplicate(&start); err != nil {
			return Ref{}, err
		}
		if err := m.awaitAdmission(ctx, start.Responder, start.Terms.Notify, r.FailAtLimit); err != nil {
			return Ref{}, err
		}
	}
	start.Options.Unattended = !m.runner.AnyReplicaTakes(protocol.WorkContentValidation.Kind(start.PIP))
	if err := m.keepStart(ctx, start, r.Document); err != nil {
		return Ref{}, err
	}
	// Sealing gives other bytes each time, so a repeat would store a large document once more.
	if err == nil && c.Out.Digest == start.Digest && c.Out.Seal.Size > protocol.InlineBytes {
		start.Size, start.Seal = c.Out.Size, c.Out.Seal
		return Ref(start.Ref), m.command(ctx, start)
	}
	return Ref(start.Ref), m.commandWith(ctx, start, r.Document, pair)
}

// complete gives a start what follows from earlier conversations.
func (m *Manager) complete(ctx context.Context, r Request, start *protocol.Command) error {
	if r.ID != "" && !r.Retry && r.RetryOf == "" {
		return nil
	}
	if err := m.runner.Sync(ctx); err != nil {
		return err
	}
	switch {
	case r.Retry:
		return m.nextAttempt(start, r)
	case r.ID == "":
		return m.deriveID(ctx, start)
	}
	return m.checkRetry(start.Ref, start.Terms.RetryOf)
}

func (r Request) terms(p *pip.PIP) (protocol.Terms, error) {
	switch {
	case r.RetryOf != "" && (r.Retry || r.ID == ""):
		return protocol.Terms{}, errors.New("RetryOf needs a new ID, and Retry derives one: use one of them")
	case r.Attempt != 0 && !r.Retry:
		return protocol.Terms{}, errors.New("an attempt can be named only for a retry")
	case !p.TwoAction():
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
