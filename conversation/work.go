package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/exchange/seal"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// doWork runs the application code that a conversation waits for, and returns its answer as a command.
func (m *Manager) doWork(ctx context.Context, key machine.Key, entry machine.Entry, f *fault) ([]byte, error) {
	c, err := protocol.Load(m.own.Party, key, entry)
	if err != nil {
		return nil, err
	}
	lease, err := m.leaseFor(ctx, c)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	ctx = memory.WithLease(ctx, lease)
	switch c.Work() {
	case protocol.WorkBaseValidation:
		return m.baseVerdict(ctx, c)
	case protocol.WorkContentValidation:
		return m.contentVerdict(ctx, c)
	default:
		return protocol.Command{Verb: protocol.EndTaken, Ref: c.Ref}.Encode(nil), m.end(ctx, c, f)
	}
}

func (m *Manager) baseVerdict(ctx context.Context, c *protocol.Conversation) ([]byte, error) {
	var found protocol.Command
	v, err := verdictOf(m.baseValidate(ctx, c, &found))
	if err != nil {
		return nil, err
	}
	command, err := m.verdictCommand(ctx, c, protocol.BaseVerdict, c.In.Digest, v)
	if err != nil {
		return nil, err
	}
	command.Header, command.Duplicates = found.Header, found.Duplicates
	command.Notify, command.Inferred = found.Notify, found.Inferred
	// Outside mode full, this verdict alone lets the other party end in success.
	if v.decision == protocol.Accepted && c.Terms.Mode != protocol.Full && c.ReceivesLast() {
		if err := m.keepVerdict(ctx, c, command, nil); err != nil {
			return nil, err
		}
	}
	return command.Encode(nil), nil
}

func (m *Manager) contentVerdict(ctx context.Context, c *protocol.Conversation) ([]byte, error) {
	// The keys come first, so that the handler is not called again and again for a response that cannot be sent.
	pair, err := m.keysOf(ctx, c)
	if err != nil {
		return nil, keyError{err}
	}
	r := new(Received)
	response, err := m.contentValidate(ctx, c, r)
	if errors.Is(err, ErrLater) {
		err = verdict{decision: protocol.Parked}
	}
	v, err := verdictOf(err)
	if err != nil {
		return nil, err
	}
	command, err := m.contentCommand(ctx, c, r, v)
	if err != nil {
		return nil, err
	}
	return m.encode(ctx, command, response, pair)
}

// contentCommand returns the verdict of content validation with its remarks.
func (m *Manager) contentCommand(
	ctx context.Context, c *protocol.Conversation, r *Received, v verdict,
) (protocol.Command, error) {
	command, err := m.verdictCommand(ctx, c, protocol.ContentVerdict, c.In.Digest, v)
	command.Remarks = protocol.NewRemarks(r.remarks)
	if c.Terms.Sealed() {
		command.Remarks = m.hideWarnings(c.Ref, command.Remarks)
	}
	return command, err
}

// serves reports whether this process has a Handle function for the conversation's PIP.
func (m *Manager) serves(c *protocol.Conversation) bool {
	return m.config.Handle != nil && (len(m.config.PIPs) == 0 || slices.ContainsFunc(m.config.PIPs, func(code pip.Code) bool {
		canonical, _ := pip.ParseCode(string(code))
		return canonical == c.PIP
	}))
}

func (m *Manager) receive(ctx context.Context, c *protocol.Conversation, p *pip.PIP, r *Received) error {
	*r = Received{
		Ref: Ref(c.Ref), From: c.Other(), Digest: string(c.In.Digest), Direction: pip.Request, NeedsResponse: !c.ReceivesLast(),
		Sync: Mode(c.Terms.Mode), Limits: c.Terms.Limits(), RetryOf: c.Terms.RetryOf, Began: c.Began(), pip: p,
		Deadline: c.Deadline(m.readUntil()), FirstID: c.FirstID(), Attempt: c.Attempt(), Header: headerOf(c),
		DuplicateOf: c.DuplicateOf, Postponed: c.Postponed(), Sealed: c.Terms.Sealed(),
	}
	if c.Initiates() {
		r.Direction = pip.Response
		r.request = func(ctx context.Context) ([]byte, error) { return m.document(ctx, c, true) }
	}
	var err error
	r.Body, err = m.document(ctx, c, false)
	if errors.Is(err, documents.ErrDamaged) { // waiting would end in a timeout, which blames a party
		err = Refuse(documents.ErrDamaged.Error() + ", and neither party is at fault: send it again under a new id")
	}
	return err
}

// baseValidate runs Admit and base validation. It puts into found what the verdict must carry besides the decision.
func (m *Manager) baseValidate(ctx context.Context, c *protocol.Conversation, found *protocol.Command) error {
	if _, err := m.keysOf(ctx, c); err != nil {
		return m.keyFault(ctx, c, err)
	}
	p, err := m.config.Catalogue.Lookup(c.PIP)
	switch {
	case err != nil && c.Initiates(): // another process of this party sent the request, so it knows the PIP
		return err
	case err != nil:
		return Refuse(fmt.Sprintf("%s does not know PIP %s", m.own.Party, c.PIP))
	case p.TwoAction() != c.Terms.TwoAction():
		return Refuse(fmt.Sprintf("the parties define PIP %s differently: only one of them expects a response", c.PIP))
	}
	r := new(Received)
	err = m.receive(ctx, c, p, r)
	switch {
	case errors.Is(err, errDigest):
		return Reject(err.Error())
	case errors.Is(err, documents.ErrNoRoom):
		return errors.Join(err, m.reportDelay(ctx, c, "the hub's storage has no room for the document"))
	case errors.Is(err, seal.ErrNoKey):
		return m.keyFault(ctx, c, err)
	case err != nil:
		return err
	case m.config.Admit != nil && m.serves(c):
		err = m.config.Admit(ctx, r)
	}
	duplicates, policyErr := ParseDuplicates(string(r.Duplicates))
	found.Duplicates, found.Notify, found.Inferred = protocol.Duplicates(duplicates), r.Notify, r.Inferred
	if err := cmp.Or(err, policyErr); err != nil {
		return err
	}
	document, err := p.Check(ctx, r.Direction, r.Body)
	if err == nil && !c.Initiates() {
		found.Header = protocol.NewHeader(c.PIP, document.Header())
	}
	if c.Terms.Sealed() {
		found.Header = found.Header.Visible()
	}
	return err
}

// reportDelay gets the cause to the sender, whose timeout would otherwise blame this party.
func (m *Manager) reportDelay(ctx context.Context, c *protocol.Conversation, reason string) error {
	// An earlier try of this work item may have reported it, and c does not show that.
	if now, err := m.load(Ref(c.Ref)); err == nil && !now.In.OwesDelay() {
		return nil
	}
	command := protocol.Command{Verb: protocol.Delayed, Ref: c.Ref, About: c.In.Digest, Reason: reason}
	_, err := m.runner.Append(ctx, command.Encode(nil))
	return err
}

// contentValidate runs the rule sets and Handle, and returns the response if one is due. It fills in r.
func (m *Manager) contentValidate(ctx context.Context, c *protocol.Conversation, r *Received) ([]byte, error) {
	if !m.serves(c) && len(c.Options.Rules) == 0 {
		return nil, nil // Wait is doing this work, and has no rules to apply
	}
	p, err := m.config.Catalogue.Lookup(c.PIP)
	if err != nil {
		return nil, err
	}
	if err := m.receive(ctx, c, p, r); err != nil {
		return nil, err
	}
	if err := r.Validate(ctx, c.Options.Rules...); err != nil || !m.serves(c) {
		return nil, err
	}
	if r.snapshot, err = m.snapshot(ctx, c, nil); err != nil {
		return nil, err
	}
	response, err := m.config.Handle(ctx, r)
	if err != nil || !r.NeedsResponse {
		return nil, m.keepAnswer(ctx, c, r, nil, err)
	}
	if err := m.checkResponse(ctx, c, response); err != nil {
		return nil, asFault("the handler's response cannot be sent", err)
	}
	return response, m.keepAnswer(ctx, c, r, response, nil)
}

// kinds lists the kinds of work that this process takes.
func (m *Manager) kinds() ([]string, error) {
	var kinds []string
	codes := []pip.Code{""}
	if len(m.config.PIPs) > 0 {
		codes = nil
	}
	for _, code := range m.config.PIPs {
		p, err := m.config.Catalogue.Lookup(code)
		if err != nil {
			return nil, err
		}
		codes = append(codes, p.Code)
	}
	for _, code := range codes {
		if m.config.Handle != nil {
			kinds = append(kinds, protocol.WorkBaseValidation.Kind(code), protocol.WorkContentValidation.Kind(code))
		}
		if m.config.Handle != nil || m.config.Ended != nil {
			kinds = append(kinds, protocol.WorkEnd.Kind(code))
		}
	}
	return kinds, nil
}
