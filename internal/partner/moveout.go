package partner

import (
	"context"
	"time"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/partner/attention"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/workflow/host"
)

// hostedStopWait is longer than the hub's managers of a party need to stop.
const hostedStopWait = 3 * time.Second

// moveOut tells the hub that it need not run this party's manager.
func (s *server) moveOut(ctx context.Context) (payload.Hosting, error) {
	if s.Manager.Credentials == nil {
		return payload.Hosting{}, nil
	}
	ns, party := s.own.Namespace, string(s.own.Party)
	h, err := rpc.MoveOut.Ask(ctx, s.nc, ns.Query(party, string(rpc.MoveOut)), struct{}{})
	if rpc.IsUnknown(err) { // release 0.1.0 hosts nobody
		return h, nil
	}
	if err == nil && h.Moved {
		s.log.Warn("the hub has hosted this party until now; its conversations go on here, and no longer in the hub's inbox")
		for start := time.Now(); time.Since(start) < hostedStopWait && runner.Running(s.nc, ns.PartyQueue(party, 0)); {
			retry.Sleep(ctx, 50*time.Millisecond)
		}
	}
	return h, err
}

// takeOver gives the handlers what the hub has left for a person. asked is the error of the first try at moveOut.
func (s *server) takeOver(ctx context.Context, engine *host.Host, h payload.Hosting, asked error) {
	_ = untilAnswered.Do(ctx, func() error { // it fails only when ctx ends
		if asked != nil {
			if h, asked = s.moveOut(ctx); asked != nil {
				return asked
			}
		}
		if !h.WasHosted {
			return nil
		}
		return s.reconsider(ctx, engine)
	})
}

func (s *server) reconsider(ctx context.Context, engine *host.Host) error {
	if err := engine.Manager().CatchUp(ctx); err != nil {
		return err
	}
	for c, err := range engine.Manager().Awaiting() {
		if err != nil {
			return err
		}
		pending, err := s.folders.IsPending(&conversation.Received{Ref: c.Ref, Began: c.Began, Digest: c.Received().Digest})
		if err == nil && c.AwaitsAnswer && !pending && !attention.Automatic(engine, c.Ref) {
			err = engine.Manager().Reconsider(ctx, c.Ref)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
