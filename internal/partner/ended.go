package partner

import (
	"context"
	"errors"
	"fmt"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/handler"
	"github.com/synservice/synservice/pip"
)

func (s *server) ended(ctx context.Context, c *conversation.Conversation) error {
	if err := s.folders.Ended(ctx, c); err != nil {
		return err
	}
	if err := s.callHooks(ctx, c); err != nil {
		return err
	}
	switch {
	case c.Conflict != "":
		s.log.Error("conflict: both versions are in failed/", "with", c.With, "pip", c.PIP, "id", c.ID, "reason", c.Conflict)
	case c.Reported != "":
		s.log.Warn("success, but invalid content was reported with PIP 0A1",
			"with", c.With, "pip", c.PIP, "id", c.ID, "reason", c.Reported)
	case c.Succeeded() && !c.OtherBytes:
		s.log.Info("success", "with", c.With, "pip", c.PIP, "id", c.ID)
	default:
		s.log.Warn("failure", "with", c.With, "pip", c.PIP, "id", c.ID, "reason", c.Reason)
	}
	return nil
}

// callHooks tells the ERP of an end. After a conflict it tells nothing, since a person must say which end holds.
func (s *server) callHooks(ctx context.Context, c *conversation.Conversation) error {
	if s.OnAgreed+s.OnSent+s.OnFailed == "" || c.Conflict != "" || c.PIP == protocol.FailurePIP {
		return nil
	}
	if inDoubt, err := s.folders.History.InDoubt(c.Ref); err != nil || inDoubt {
		return err
	}
	if !c.Succeeded() || c.OtherBytes || c.Reported != "" {
		return s.callHook(ctx, "--on-failed", s.OnFailed, c, pip.Request)
	}
	own, theirs := pip.Request, pip.Response
	if c.With == c.Initiator {
		own, theirs = theirs, own
	}
	return errors.Join(s.callHook(ctx, "--on-agreed", s.OnAgreed, c, theirs), s.callHook(ctx, "--on-sent", s.OnSent, c, own))
}

func (s *server) callHook(ctx context.Context, flag string, h handler.Hook, c *conversation.Conversation, d pip.Direction) error {
	if h == "" || d == pip.Response && c.Response.Digest == "" {
		return nil
	}
	slots := s.slotsOf(slotKey{party: c.With, pip: c.PIP, hook: true})
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer slots.Release(1)
	if err := h.Call(ctx, c, d); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}
