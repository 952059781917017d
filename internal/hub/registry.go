package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/trust"
)

const (
	// syncEvery is how soon a change to the registry, in the data folder or in the log, takes effect.
	syncEvery = 100 * time.Millisecond
	// registerTimeout keeps a cluster without a quorum from holding up the next change to the broker.
	registerTimeout = 5 * time.Second
)

// A registrySync keeps three copies of the registry equal: the data folder's, the log's and the broker's accounts.
// Commands write to the folder. The log carries their changes to the other nodes, and into backups.
type registrySync struct {
	*hub
	folder datadir.Folder // empty for a service on an existing NATS that keeps the hub's keys only in memory
	nc     *nats.Conn
	broker *broker.Broker // nil if it is external
	status datadir.Status

	file     os.FileInfo     // the folder's file, when it was last loaded
	registry *trust.Registry // the folder's
	logged   *trust.Registry // the log's, as last merged into the folder
	unlogged bool            // the folder may have changes that the log lacks
	inBroker string          // the version of the broker's registry

	applied  atomic.Pointer[trust.Keyring] // what the broker and the signers have
	complete *trust.Keyring                // applied, when it was last seen to have the secret that is in force
	offered  atomic.Pointer[trust.Keyring] // what other nodes have given to a service without a folder
}

func (h *hub) syncRegistry(ctx context.Context, nc *nats.Conn, b *broker.Broker, url string) error {
	r := &registrySync{hub: h, folder: datadir.Folder(h.Broker.Dir), nc: nc, broker: b}
	r.inBroker = registryVersion(h.Broker.Registry)
	if r.folder == "" {
		h.admit()
	} else {
		r.status = r.folder.Status()
		r.status.URL, r.status.Namespace = url, string(h.Service.Namespace)
		r.status.External, r.status.Clustered = b == nil, h.Broker.ClusterListen != ""
		if err := r.folder.SetStatus(r.status); err != nil {
			return err
		}
	}
	for tick, reported := time.Tick(syncEvery), ""; ; {
		err := r.sync(ctx)
		if errors.Is(err, trust.ErrOtherHub) {
			return err
		} else if err != nil && ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			h.Logger.Warn("a change to the members or keys is not in force everywhere yet", "error", err, "hint", hint.Of(err))
		}
		select {
		case <-tick:
		case <-h.opened:
		case <-ctx.Done():
			return nil
		}
	}
}

// sync is one round: from the log to the folder, from there to the broker, and back to the log.
func (r *registrySync) sync(ctx context.Context) error {
	s := r.service.Load()
	if err := r.load(s); err != nil {
		return err
	}
	renewErr := r.renewTLS(r.registry, r.broker) // the old certificate may serve on
	if err := r.updateBroker(); err != nil {
		return err
	}
	if r.registry != nil {
		if err := cmp.Or(r.applyKeys(), r.fetchKeys(ctx)); err != nil {
			return err
		}
	}
	if s == nil && !r.BrokerOnly || r.folder == "" {
		return renewErr
	}
	ctx, cancel := context.WithTimeout(ctx, registerTimeout)
	defer cancel()
	if err := r.updateLog(ctx, s); err != nil {
		return err
	}
	r.admit()
	if r.registry == nil {
		return renewErr
	}
	if err := r.confirm(ctx); err != nil || s == nil {
		return err
	}
	return cmp.Or(r.logRotation(ctx, s), renewErr)
}

// load reads the folder, and merges the log's registry into it. s is nil while no service runs.
func (r *registrySync) load(s *service.Service) (err error) {
	if r.folder != "" {
		file, _ := os.Stat(r.folder.File())
		if unchanged := file == nil || os.SameFile(file, r.file) && file.ModTime().Equal(r.file.ModTime()); !unchanged {
			if r.registry, err = r.folder.Load(); err != nil {
				return err
			}
			r.file, r.unlogged = file, true
		}
	} else if offer := r.offered.Swap(nil); offer != nil {
		if err := r.merge(&trust.Registry{Keyring: *offer}); err != nil {
			return err
		}
	}
	if s == nil {
		return nil
	}
	logged, err := s.Registry()
	if err != nil || logged == nil || logged == r.logged {
		return err
	}
	if err := r.merge(logged); err != nil {
		return err
	}
	if r.logged == nil && len(logged.Secrets) > 0 {
		r.Logger.Warn("release 0.1.0 has stored the hub's private keys in its log, so whoever has read that can forge results",
			"hint", `once all nodes are upgraded, run "synservice keys rotate"`)
	}
	r.logged = logged
	return nil
}

func (r *registrySync) merge(other *trust.Registry) (err error) {
	merged := new(trust.Registry)
	if r.folder != "" {
		merged, err = r.folder.Merge(other)
	} else {
		merged.Keyring, err = cmp.Or(r.registry, merged).With(other.Keyring)
	}
	if err == nil {
		// The merge reads the folder again, so it may bring a command's change, which must be logged before it is confirmed.
		r.registry, r.unlogged = merged, true
	}
	return err
}

func (r *registrySync) updateLog(ctx context.Context, s *service.Service) error {
	if s == nil {
		return nil
	}
	if r.unlogged && r.registry != nil {
		if err := s.Register(ctx, missing(r.registry, r.logged)...); err != nil {
			return err
		}
		r.unlogged = false
	}
	return s.GrantAllowance(ctx)
}

// confirm tells the commands that wait in the folder what is in force.
func (r *registrySync) confirm(ctx context.Context) error {
	status := r.status
	status.Applied, status.HubKey = r.registry.Revision(), r.registry.Current().Signing
	if status == r.status {
		return nil
	}
	if r.status.Applied == 0 && !r.BrokerOnly { // the first keys must outlast this node
		if err := r.spreadKeys(ctx, false); err != nil {
			return err
		}
	}
	if err := r.folder.SetStatus(status); err != nil {
		return err
	}
	r.status = status
	return nil
}

// registryVersion changes whenever a member or the keyring does, and whenever a key or an invitation expires.
func registryVersion(r *trust.Registry) string {
	if r == nil {
		return ""
	}
	revisions, validKeys := int64(0), 0
	for _, m := range r.Members {
		revisions += m.Revision
		validKeys += len(m.ValidKeys(time.Now()))
		if m.OpenInvitation(time.Now()) != nil {
			validKeys++
		}
	}
	return fmt.Sprint(revisions, validKeys, keyringVersion(r.Keyring))
}

func (r *registrySync) updateBroker() error {
	current := registryVersion(r.registry)
	if current == r.inBroker || r.broker == nil || r.registry == nil {
		return nil
	}
	if err := r.broker.SetRegistry(r.registry, r.Service.Namespace); err != nil {
		return err
	}
	r.inBroker = current
	r.Logger.Info("the members are loaded", "members", len(r.registry.Members))
	return nil
}

// missing returns what the folder has and the log lacks. The hub's keys come last, since they switch the checks on.
func missing(folder, log *trust.Registry) (records []trust.Record) {
	for _, m := range folder.Members {
		if log == nil || log.Find(m.Name) == nil || log.Find(m.Name).Revision < m.Revision {
			records = append(records, trust.Record{Member: m})
		}
	}
	return append(records, missingLinks(folder.Settled(), cmp.Or(log, new(trust.Registry)).Chain)...)
}
