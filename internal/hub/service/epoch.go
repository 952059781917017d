package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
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

// EpochID returns the id of the current epoch, as far as this replica has read.
func (s *Service) EpochID() (uint64, error) {
	e, err := decide.Epoch(s.runner.State())
	return e.ID, err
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

// holdPoll is how often the leader of a restored hub checks whether all parties have handed back.
const holdPoll = 200 * time.Millisecond

// endHold resumes all queues once every party has handed back. It returns when there is no hold that could end so.
func (s *Service) endHold(ctx context.Context) {
	for s.catchUp(ctx) != nil {
		if !retry.Sleep(ctx, holdPoll) {
			return
		}
	}
	e, err := s.viewOf(operator).Epoch()
	if e.Held && e.Reinstates {
		s.Logger.Warn(`this hub was restored, and holds agreements until their parties have handed back, `+
			`or until you run "synservice resume"`, "epoch", e.ID, "awaited", len(e.Awaited))
	} else if e.Held {
		s.Logger.Warn(`this hub was restored, and nothing expires until you run "synservice resume"`)
	}
	resumed, reported := map[string]bool{}, false
	for ; err == nil && e.Held && e.Reinstates && retry.Sleep(ctx, holdPoll); e, err = s.viewOf(operator).Epoch() {
		if len(e.Awaited) > 0 {
			continue
		}
		failed := s.resumeAll(ctx, resumed)
		if failed == nil {
			s.Logger.Info("all parties have handed back, and the hold has ended", "epoch", e.ID)
			return
		}
		if !reported && ctx.Err() == nil {
			reported = true
			s.Logger.Warn("all parties have handed back, but some queues are not resumed yet", "error", failed)
		}
	}
	if err != nil {
		s.Logger.Error("a stored record cannot be read", "error", err)
	}
}

// resumeAll resumes the queues that are not in resumed, and adds them. The hub's comes last, and only after all others,
// since its hold is what tells the next leader to finish this.
func (s *Service) resumeAll(ctx context.Context, resumed map[string]bool) error {
	owners, err := s.streams.Owners(ctx)
	for _, owner := range slices.Backward(owners) {
		if resumed[owner.Queue.Name] || owner.Party == "" && err != nil {
			continue
		}
		failed := owner.Resume(ctx)
		resumed[owner.Queue.Name], err = failed == nil, errors.Join(err, failed)
	}
	return err
}
