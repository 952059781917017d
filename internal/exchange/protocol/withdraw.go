package protocol

import (
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/pip"
)

// checkWithdrawal returns why it is too late to withdraw the conversation, or nil.
func (c *Conversation) checkWithdrawal() error {
	why := fmt.Sprintf("%s has said success, and only the result can end it now", c.Self)
	switch {
	case c.End == agreement.Success:
		why = "it has been agreed"
	case c.End != "" || c.FinalOutcome() != agreement.Success:
		return nil
	case !c.ReceivesLast():
		why = fmt.Sprintf("%s said success when %s acknowledged the %s", c.Self, c.Other(), c.ownAction())
	}
	if c.Initiates() && c.Kind() == pip.Invoice {
		why += "; once an invoice is agreed, only a credit note corrects it"
	}
	return conflict("it is too late to withdraw %s: %s", c.ID, why)
}

// onWithdraw makes this party's outcome failure, unless it has one.
func (s *step) onWithdraw(c Command) error {
	if err := s.checkWithdrawal(); err != nil || s.End != "" || s.FinalOutcome() != "" {
		return err
	}
	s.Withdrawn = true
	s.sendReason(c.SealedReason)
	s.addEvent(Event{Type: EventDecision, Mine: true, Value: "withdrawn", Reason: c.Reason})
	s.fail(strings.TrimSuffix("withdrew the conversation: "+c.Reason, ": "))
	return nil
}
