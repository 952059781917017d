package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/seal"
)

// checkMix refuses to bring a sealed conversation to the engine, whose journal the hub can read, unless that is allowed.
func (h *Host) checkMix(with agreement.Party, sealed bool) error {
	if !sealed || h.config.MayMix != nil && h.config.MayMix(with) {
		return nil
	}
	return fmt.Errorf(`the processes and objects of %s keep their data readable at the hub, and this conversation is sealed: `+
		`%[1]s can allow that with "mix-with-processes: true" for %s`, h.Party(), with)
}

// CheckTie refuses to tie objects to a conversation that is sealed, or that the configuration will seal.
func (h *Host) CheckTie(ctx context.Context, ref conversation.Ref) error {
	with := ref.Initiator
	if with == h.Party() {
		with = ref.Responder
	}
	sealed, err := h.isSealed(ctx, ref, with)
	if err != nil {
		return err
	}
	return Invalid(h.checkMix(with, sealed))
}

func (h *Host) isSealed(ctx context.Context, ref conversation.Ref, with agreement.Party) (bool, error) {
	if h.config.Request != nil {
		if r, _ := h.config.Request(with, ref.PIP); r.Seal { // nothing is sealed for a party that is not configured
			return true, nil
		}
	}
	ledger, err := h.ledgerIfSealing(ctx, with)
	if ledger == nil {
		return false, err
	}
	c, err := ledger.Get(ref)
	if errors.Is(err, conversation.ErrUnknown) {
		return false, nil
	}
	return err == nil && c.Sealed, err
}

// ledgerIfSealing spares a host without a manager the reading of the ledger, if it has never sealed for a party.
func (h *Host) ledgerIfSealing(ctx context.Context, with agreement.Party) (*conversation.Ledger, error) {
	if h.manager != nil {
		return h.manager.Ledger, nil
	}
	config := h.config.Manager
	if pinned, err := seal.Keyring(config.SealKeys).Pinned(with); len(pinned) == 0 {
		return nil, err
	}
	config.Logger = slog.New(slog.DiscardHandler)
	return conversation.Read(ctx, h.nc, config)
}
