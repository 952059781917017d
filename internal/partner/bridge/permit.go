package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// permitLife is how long the hub's word holds that a counterpart is still a stand-in.
const permitLife = time.Second

// A permit is the hub's last word on one stand-in.
type permit struct {
	mu      sync.Mutex
	asked   time.Time
	refusal error
}

// checkStandIn returns an error once the firm has joined the hub, or its stand-in is revoked. Nothing that is taken from it
// then could be delivered. While the service is away, the last answer holds.
func (r *run) checkStandIn(ctx context.Context, c *counterpart) error {
	p := &c.permit
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.asked) < permitLife {
		return p.refusal
	}
	ctx, cancel := context.WithTimeout(ctx, permitLife)
	defer cancel()
	_, err := r.own.AskForMailbox(ctx, payload.MailboxRequest{Party: string(c.name), Bridge: true})
	p.asked = time.Now()
	switch {
	case err == nil:
		p.refusal = nil
	case p.refusal == nil && (errors.As(err, new(*agreement.Refusal)) || rpc.IsFinal(err)):
		p.refusal = fmt.Errorf("the bridge may no longer stand in for %s: %w", c.name, err)
		r.log.Error("its messages are refused: remove its bridge from the configuration", "reason", p.refusal)
		_ = r.party.Flag(ctx, conversation.Notice{ // the log has it too
			Cause: conversation.CauseBridge, Ref: conversation.Ref{Initiator: c.name, Responder: r.own.Party}, Subject: "permit",
			Detail: p.refusal.Error() + "; its messages are refused until you remove its bridge from the configuration",
		})
	}
	return p.refusal
}

// setAside keeps the documents of a stored message that no stand-in can deliver.
func (r *run) setAside(ctx context.Context, from agreement.Party, in *bridging.Incoming, why error) error {
	raw, err := r.entity(ctx, in.Raw)
	if err != nil {
		return err
	}
	all, err := contents(ctx, raw)
	if in.Raw.RNIF {
		all, err = rnifContents(raw, in.Raw.Key)
	}
	if err != nil {
		all = []smime.Document{{Body: raw.Bytes()}}
	}
	for _, d := range all {
		if err := r.refuse(ctx, from, string(protocol.Sum(d.Body)[:16]), in.Name, d.Body, why); err != nil {
			return err
		}
	}
	return nil
}
