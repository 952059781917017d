package history

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/epoch"
	"github.com/synservice/synservice/internal/wire/payload"
)

const (
	// clockMargin allows for the difference between the hub's clock and this party's.
	clockMargin = time.Hour
	// maxConcurrent is how many conversations are handed back at once, so that they share the broker's synced writes.
	maxConcurrent = 32
)

func (h *History) epochFile() string { return filepath.Join(h.dir, "epoch") }

// HandedBack reports whether an epoch needs nothing more from this folder. Epoch 0 is that of a hub that was never restored.
func (h *History) HandedBack(id uint64) bool { return id == 0 || id == h.Epoch() }

// Epoch returns the last one that this folder has handed back to, or 0.
func (h *History) Epoch() uint64 {
	data, _ := os.ReadFile(h.epochFile()) // handing back again is safe
	id, _ := strconv.ParseUint(string(data), 10, 64)
	return id
}

// HandBack gives a restored hub the results and the conversations that its backup may lack, and tells it so.
// No manager with handlers may run meanwhile. After an error, call it again. It calls lost for each conversation that damage
// keeps it from bringing back.
func (h *History) HandBack(
	ctx context.Context, nc *nats.Conn, config conversation.Config, e payload.Epoch, lost func(conversation.Ref) error,
) error {
	own, err := endpoint.New(nc, config.Party, config.Namespace, config.Credentials)
	if err != nil {
		return err
	}
	client, err := agreement.NewClient(nc, own.Party, agreement.WithNamespace(string(own.Namespace)))
	if err != nil {
		return err
	}
	defer client.Close()
	config = conversation.Config{
		Party: config.Party, Namespace: config.Namespace, Credentials: config.Credentials, SealKeys: config.SealKeys,
		Logger: h.log,
	}
	if err := (handBack{h, client, e, lost}).run(ctx, nc, config); err != nil {
		return err
	}
	if err := epoch.HandBack(ctx, nc, own.Namespace, string(own.Party), e.ID); err != nil {
		return err
	}
	// Without signed results, a timeout here could undo a success that only the other party has. So that waits for the operator.
	if e.Reinstates || !e.Held {
		if err := resume(ctx, own); err != nil {
			return err
		}
	}
	if err := files.MkdirAll(h.dir, 0o777); err != nil {
		return err
	}
	return files.Replace(h.epochFile(), strconv.AppendUint(nil, e.ID, 10))
}

// resume lets the party's own deadlines run again.
func resume(ctx context.Context, own endpoint.Endpoint) error {
	if err := own.Provision(ctx, true); err != nil {
		return err
	}
	ns, party := own.Namespace, string(own.Party)
	for _, q := range []machine.Queue{ns.PartyQueue(party, 0), ns.EngineQueue(party, 0)} {
		if _, err := runner.Control(ctx, own.Store.JS, q, machine.Resume); err != nil {
			return err
		}
	}
	return nil
}

type handBack struct {
	*History
	client *agreement.Client
	epoch  payload.Epoch
	lost   func(conversation.Ref) error
}

func (b handBack) run(ctx context.Context, nc *nats.Conn, config conversation.Config) (err error) {
	days, err := b.days()
	if err != nil || len(days) == 0 {
		return err
	}
	first, _ := slices.BinarySearch(days, dayOf(b.epoch.Backup.Add(-clockMargin)))
	// The results go first, since even a manager without handlers can submit outcomes.
	if err := b.reinstate(ctx, days[first:]); err != nil {
		return err
	}
	manager, err := conversation.Open(ctx, nc, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, manager.Close()) }()
	if err := manager.CatchUp(ctx); err != nil {
		return err
	}
	// The backup lacks earlier days too if it was taken after another restore, and before this party had handed back.
	for ; first > 0; first-- {
		lacks, err := b.lacks(manager.Ledger, days[first-1])
		if err != nil {
			return err
		} else if !lacks {
			break
		}
		if err := b.reinstate(ctx, days[first-1:first]); err != nil {
			return err
		}
	}
	return b.restore(ctx, manager, days[first:])
}

func ignore(damage) {}

func (b handBack) reinstate(ctx context.Context, days []string) error {
	if !b.epoch.Reinstates {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrent)
	err := b.read(days, ignore, func(_ place, r record) error {
		result, err := agreement.ParseResult([]byte(r.Result))
		if err != nil || result.Signature == "" {
			return ctx.Err()
		}
		group.Go(func() error {
			err := b.client.Reinstate(ctx, result)
			// If the hub has decided otherwise, the conversation gets a conflict once it is restored.
			if refusal, refused := errors.AsType[*agreement.Refusal](err); refused {
				b.log.Warn("the hub has not taken a result back", "id", r.ID, "pip", r.PIP, "reason", refusal.Message)
				return nil
			}
			return err
		})
		return ctx.Err()
	})
	return errors.Join(group.Wait(), err)
}

// lacks reports whether the ledger is without some conversation of a day, or without its end.
func (b handBack) lacks(ledger *conversation.Ledger, day string) (lacks bool, err error) {
	err = b.readDay(day, ignore, func(_ place, r record) error {
		c, err := ledger.Get(r.Ref)
		if errors.Is(err, conversation.ErrUnknown) {
			lacks = true
			return nil
		}
		lacks = lacks || err == nil && (c.Request.Digest == "" || r.Ended && !c.EndTaken)
		return err
	})
	return lacks, err
}

// A latest is a conversation's last snapshot.
type latest struct {
	place
	ended, delivered bool
}

// latest finds each conversation's last snapshot that is not known to be unusable, and the damaged lines.
func (h *History) latest(days []string, unusable map[place]bool) (map[conversation.Ref]latest, []damage, error) {
	found := map[conversation.Ref]latest{}
	var damaged []damage
	err := h.read(days, func(d damage) { damaged = append(damaged, d) }, func(at place, r record) error {
		switch last := found[r.Ref]; {
		case unusable[at]:
		case r.State == nil:
			last.delivered = true
			found[r.Ref] = last
		case r.Ended || !last.ended: // an answer that came too late can be written after the end
			found[r.Ref] = latest{place: at, ended: r.Ended}
		}
		return nil
	})
	return found, damaged, err
}

// restore brings each conversation back from its last snapshot that is usable.
func (b handBack) restore(ctx context.Context, manager *conversation.Manager, days []string) error {
	found, damaged, err := b.latest(days, nil)
	if err != nil {
		return err
	}
	if err := b.markDamaged(found, damaged); err != nil {
		return err
	}
	affected, unusable := map[conversation.Ref]bool{}, map[place]bool{}
	for _, d := range damaged {
		if d.ref.ID != "" {
			affected[d.ref] = true
		}
	}
	for len(found) > 0 {
		failed, err := b.restoreAll(ctx, manager, days, found)
		if err != nil {
			return err
		} else if len(failed) == 0 {
			break
		}
		for _, ref := range failed {
			affected[ref], unusable[found[ref].place] = true, true
			if found[ref].ended { // it will end anew
				err = errors.Join(err, b.markInDoubt(keyOf(ref)))
			}
		}
		earlier, _, readErr := b.latest(days, unusable)
		if err := errors.Join(err, readErr); err != nil {
			return err
		}
		clear(found)
		for _, ref := range failed {
			found[ref] = earlier[ref]
		}
	}
	return b.reportLost(ctx, manager, affected)
}

func (b handBack) reportLost(ctx context.Context, manager *conversation.Manager, affected map[conversation.Ref]bool) error {
	if err := manager.CatchUp(ctx); err != nil {
		return err
	}
	for ref := range affected {
		c, err := manager.Get(ref)
		if errors.Is(err, conversation.ErrUnknown) || err == nil && c.Request.Digest == "" {
			err = b.lost(ref)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// restoreAll restores the given snapshots, and returns the conversations for which they were unusable.
func (b handBack) restoreAll(
	ctx context.Context, manager *conversation.Manager, days []string, found map[conversation.Ref]latest,
) (failed []conversation.Ref, err error) {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(maxConcurrent)
	err = b.read(days, ignore, func(at place, r record) error {
		last := found[r.Ref]
		if last.place != at {
			return ctx.Err()
		}
		// A retry comes after what it tries again, and large documents go one at a time, to bound memory.
		if r.RetryOf != "" || r.Sent.inFile() || r.Received.inFile() {
			if err := group.Wait(); err != nil {
				return err
			}
		}
		group.Go(func() error {
			err := b.restoreOne(ctx, manager, last, r)
			if !errors.Is(err, conversation.ErrSnapshot) {
				return err
			}
			b.log.Error("a snapshot in the history is damaged; trying an earlier one", "conversation", r.Ref, "error", err)
			mu.Lock()
			defer mu.Unlock()
			failed = append(failed, r.Ref)
			return nil
		})
		return ctx.Err()
	})
	err = errors.Join(group.Wait(), err)
	return failed, err
}

func (b handBack) restoreOne(ctx context.Context, manager *conversation.Manager, last latest, r record) error {
	s, err := b.snapshot(last.day, r)
	if err == nil {
		s.EndTaken = last.delivered
		err = manager.Restore(ctx, s)
	}
	if errors.As(err, new(*agreement.Refusal)) {
		b.log.Error("a conversation cannot be restored: check it with its other party", "conversation", r.Ref, "error", err)
		return nil
	}
	return err
}
