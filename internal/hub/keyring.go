package hub

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/synservice/synservice/internal/hub/secrets"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
)

// exchangeWait is how long one round of syncRegistry waits for the other nodes' keys.
const exchangeWait = 500 * time.Millisecond

// shareKeys answers other nodes and backups with the keys that this node has applied, and stores those that are offered.
func (r *registrySync) shareKeys() error {
	return secrets.Serve(r.nc, r.Service.Namespace, func(offer trust.Keyring) *secrets.Reply {
		held := r.applied.Load()
		if err := r.keep(*held, offer); err != nil {
			r.Logger.Warn("the keys that another node has offered cannot be stored", "error", err)
		}
		if _, err := held.Key(); err != nil {
			return nil
		}
		return &secrets.Reply{Node: r.Broker.Name, Keyring: *held}
	})
}

// keep stores what is new in an offer. The next round applies it.
func (r *registrySync) keep(held, offer trust.Keyring) error {
	union, err := held.With(offer)
	if err != nil || keyringVersion(union) == keyringVersion(held) {
		return err
	}
	if r.folder == "" {
		r.offered.Store(&union)
		return nil
	}
	_, err = r.folder.Merge(&trust.Registry{Keyring: offer})
	return err
}

// keyringVersion changes whenever a keyring does.
func keyringVersion(k trust.Keyring) string {
	if len(k.Chain) == 0 {
		return ""
	}
	return fmt.Sprint(k.Chain[len(k.Chain)-1].Signing, k.InForce, len(k.Secrets))
}

// applyKeys makes the registry's secrets available for signing and to the other nodes. A node without keys takes no offers,
// since the log decides which first keys are the hub's.
func (r *registrySync) applyKeys() error {
	held := r.applied.Load()
	if held != nil && keyringVersion(*held) == keyringVersion(r.registry.Keyring) {
		return nil
	}
	r.Service.Signers.Add(r.registry.Keyring)
	r.applied.Store(new(r.registry.Keyring))
	if held == nil {
		return r.shareKeys()
	}
	return nil
}

// fetchKeys asks the other nodes for the secret that is in force, if this one lacks it.
func (r *registrySync) fetchKeys(ctx context.Context) (err error) {
	held := r.applied.Load()
	if held == r.complete {
		return nil
	} else if _, err := held.Key(); err == nil {
		r.complete = held
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeWait)
	defer cancel()
	if !secrets.Exchange(ctx, r.nc, r.Service.Namespace, trust.Keyring{}, func(reply secrets.Reply) bool {
		err = r.keep(*held, reply.Keyring)
		_, lacking := reply.SecretOf(held.Current())
		return lacking == nil
	}) {
		return trust.ErrNoSecret
	}
	return err
}

// spreadKeys offers the newest keys to the cluster, and fails unless all nodes, or else most, have applied them.
func (r *registrySync) spreadKeys(ctx context.Context, toAll bool) error {
	if r.broker == nil || r.Broker.ClusterListen == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeWait)
	defer cancel()
	needed, have, newest := r.broker.Nodes(), map[string]bool{}, r.registry.Chain[len(r.registry.Chain)-1]
	if !toAll {
		needed = needed/2 + 1
	}
	if needed > 0 && secrets.Exchange(ctx, r.nc, r.Service.Namespace, r.registry.Keyring, func(reply secrets.Reply) bool {
		if _, err := reply.SecretOf(newest); err == nil && reply.Node != "" && reply.Chain.Index(newest.Signing) >= 0 {
			have[reply.Node] = true
		}
		return len(have) >= needed
	}) {
		return nil
	}
	return fmt.Errorf("the hub's new keys wait for further nodes: %d are needed, and %v have them",
		needed, slices.Sorted(maps.Keys(have)))
}

// logRotation puts the keys that wait in force. It first gives them to every node, since the old password then ends.
func (r *registrySync) logRotation(ctx context.Context, s *service.Service) error {
	waiting := r.registry.Chain[r.registry.InForce+1:]
	if len(waiting) == 0 {
		return nil
	}
	if err := r.spreadKeys(ctx, true); err != nil {
		return err
	}
	return s.Register(ctx, missingLinks(waiting, nil)...)
}

func missingLinks(chain, logged keys.Chain) (records []trust.Record) {
	for _, link := range chain {
		if logged.Index(link.Signing) < 0 {
			records = append(records, trust.Record{Link: &link})
		}
	}
	return records
}
