package service

import (
	"context"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
)

func (s *Service) epoch(ctx context.Context, asker agreement.Party, _ struct{}) (payload.Epoch, error) {
	// The record of a restore is at the end of the log, so a service that is behind would deny the restore.
	if err := s.catchUp(ctx); err != nil {
		return payload.Epoch{}, err
	}
	return s.viewOf(asker).Epoch()
}

// Epoch returns the current epoch. Only the operator sees which other parties have handed back.
func (v View) Epoch() (payload.Epoch, error) {
	e, err := decide.Epoch(v.state)
	if err != nil || e.ID == 0 {
		return e, err
	}
	if v.asker != operator {
		e.HandedBack, err = decide.HandedBack(v.state, v.asker, e.ID)
		return e, err
	}
	registry, err := trust.Read(v.state)
	if registry == nil || !e.Reinstates {
		return e, err
	}
	for _, m := range registry.Members {
		if m.Kind != keys.Party || m.Revoked {
			continue
		}
		switch back, err := decide.HandedBack(v.state, m.Name, e.ID); {
		case err != nil:
			return e, err
		case back:
			e.Back = append(e.Back, string(m.Name))
		default:
			e.Awaited = append(e.Awaited, string(m.Name))
		}
	}
	return e, nil
}
