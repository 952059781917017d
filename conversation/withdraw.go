package conversation

import (
	"context"

	"github.com/synservice/synservice/internal/exchange/protocol"
)

// Withdraw makes a conversation fail, with a reason that the other party is shown. It returns once this party's outcome is
// stored. It is too late once this party has said success, as the sender of an invoice does on the Ack, and Withdraw then
// gives an [*agreement.Refusal]. It is safe to repeat, and does nothing to a conversation that is failing anyway.
func (m *Manager) Withdraw(ctx context.Context, ref Ref, reason string) error {
	if err := m.runner.Sync(ctx); err != nil {
		return err
	}
	c, err := m.load(ref)
	if err != nil {
		return err
	}
	command := protocol.Command{Verb: protocol.Withdraw, Ref: c.Ref, Reason: reason, Actor: ActorOf(ctx)}
	if err := m.sealReason(ctx, c, &command); err != nil {
		return err
	}
	return m.command(ctx, command)
}

// Withdrawable reports whether [Manager.Withdraw] would still make a difference.
func (c *Conversation) Withdrawable() bool {
	return c.stored.End == "" && c.stored.FinalOutcome() == ""
}
