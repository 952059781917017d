package conversation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// work runs the application code that a conversation waits for, and returns its answer as a command.
func (m *Manager) work(ctx context.Context, key machine.Key, entry machine.Entry) ([]byte, error) {
	c, err := protocol.Load(m.at.Party, key, entry)
	if err != nil {
		return nil, err
	}
	if size := int64(max(c.In.Size, c.Out.Size)); size > protocol.InlineBytes {
		if err := m.large.Acquire(ctx, size); err != nil {
			return nil, err
		}
		defer m.large.Release(size)
	}
	command := protocol.Command{Ref: c.Ref, About: c.In.Digest}
	var response []byte
	switch c.Task() {
	case protocol.TaskCheck:
		command.Verb, err = protocol.Checked, m.check(ctx, c)
	case protocol.TaskHandle:
		command.Verb = protocol.Handled
		if response, err = m.handle(ctx, c); errors.Is(err, ErrLater) {
			err = verdict{decision: protocol.Parked}
		}
	default:
		if m.config.Ended != nil {
			err = m.config.Ended(ctx, m.view(c))
		}
		return protocol.Command{Verb: protocol.Handed, Ref: c.Ref}.Encode(nil), err
	}
	v, err := judge(err)
	if err != nil {
		return nil, err
	}
	command.Decision, command.Reason = v.decision, v.reason
	return m.encode(ctx, m.withReport(c, command), response)
}

// withReport adds the limits of the notification of failure that a rejection causes in mode communication.
func (m *Manager) withReport(c *protocol.Conversation, command protocol.Command) protocol.Command {
	if c.Terms.Mode == protocol.CommunicationOnly && command.Decision != protocol.Accepted {
		if p, err := m.config.Catalogue.Lookup(protocol.FailurePIP); err == nil { // every catalogue extends the built-in one
			command.Terms = new(protocol.NewTerms(protocol.CommunicationOnly, p.Limits))
		}
	}
	return command
}

// serves reports whether this process's functions are meant for a conversation.
func (m *Manager) serves(c *protocol.Conversation) bool {
	return m.config.Handle != nil && (len(m.config.PIPs) == 0 || slices.ContainsFunc(m.config.PIPs, func(code pip.Code) bool {
		canonical, _ := pip.ParseCode(string(code))
		return canonical == c.PIP
	}))
}

func (m *Manager) received(ctx context.Context, c *protocol.Conversation, p *pip.PIP) (*Received, error) {
	r := &Received{
		Ref: Ref(c.Ref), From: c.Other(), Digest: string(c.In.Digest), Direction: pip.Request, NeedsResponse: !c.ReceivesLast(),
		Sync: Mode(c.Terms.Mode), Limits: c.Terms.Limits(), RetryOf: c.Terms.RetryOf, Began: c.Began(), pip: p,
		Deadline: c.Deadline(m.readUntil()),
	}
	if c.Initiates() {
		r.Direction = pip.Response
		r.request = func(ctx context.Context) ([]byte, error) { return m.document(ctx, c, true) }
	}
	var err error
	r.Body, err = m.document(ctx, c, false)
	return r, err
}

// check is admission and base validation.
func (m *Manager) check(ctx context.Context, c *protocol.Conversation) error {
	p, err := m.config.Catalogue.Lookup(c.PIP)
	switch {
	case err != nil && c.Initiates(): // another process of this party knows the PIP
		return err
	case err != nil:
		return Refuse(fmt.Sprintf("%s does not know PIP %s", m.at.Party, c.PIP))
	case p.TwoAction() != c.Terms.TwoAction():
		return Refuse(fmt.Sprintf("the parties define PIP %s differently: only one of them expects a response", c.PIP))
	}
	r, err := m.received(ctx, c, p)
	if errors.Is(err, errDigest) {
		return Reject(err.Error())
	} else if err != nil {
		return err
	}
	if m.config.Admit != nil && m.serves(c) {
		if err := m.config.Admit(ctx, r); err != nil {
			return err
		}
	}
	_, err = p.Check(ctx, r.Direction, r.Body)
	return err
}

// handle is content validation, and gets the response if one is due.
func (m *Manager) handle(ctx context.Context, c *protocol.Conversation) ([]byte, error) {
	if !m.serves(c) && len(c.Options.Rules) == 0 {
		return nil, nil // the caller of Wait stands in
	}
	p, err := m.config.Catalogue.Lookup(c.PIP)
	if err != nil {
		return nil, err
	}
	r, err := m.received(ctx, c, p)
	if err != nil {
		return nil, err
	}
	if err := r.Validate(ctx, c.Options.Rules...); err != nil || !m.serves(c) {
		return nil, err
	}
	response, err := m.config.Handle(ctx, r)
	if err != nil || !r.NeedsResponse {
		return nil, err
	}
	if err := m.checkResponse(ctx, c, response); err != nil {
		return nil, passing("the handler's response cannot be sent", err)
	}
	return response, nil
}
