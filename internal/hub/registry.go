package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/datadir"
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
	folder datadir.Folder
	broker *broker.Broker // nil if it is external
	status datadir.Status

	file     os.FileInfo     // the folder's file, when it was last loaded
	registry *trust.Registry // the folder's
	logged   *trust.Registry // the log's, as last merged into the folder
	unlogged bool            // the folder may have changes that the log lacks
	inBroker string          // the fingerprint of the broker's registry
}

func (h *hub) syncRegistry(ctx context.Context, b *broker.Broker, url string) error {
	if h.Broker.Dir == "" {
		h.admit()
		return nil
	}
	r := &registrySync{hub: h, folder: datadir.Folder(h.Broker.Dir), broker: b, inBroker: fingerprint(h.Broker.Registry)}
	r.status = r.folder.Status()
	r.status.URL, r.status.Namespace, r.status.External = url, string(h.Service.Namespace), b == nil
	if err := r.folder.SetStatus(r.status); err != nil {
		return err
	}
	for tick, reported := time.Tick(syncEvery), ""; ; {
		err := r.sync(ctx)
		if errors.Is(err, datadir.ErrOtherHub) {
			return err
		} else if err != nil && ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			h.Logger.Warn("a change to the members is not in force everywhere yet", "error", err)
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
func (r *registrySync) sync(ctx context.Context) (err error) {
	file, _ := os.Stat(r.folder.File())
	if unchanged := file == nil || os.SameFile(file, r.file) && file.ModTime().Equal(r.file.ModTime()); !unchanged {
		if r.registry, err = r.folder.Load(); err != nil {
			return err
		}
		r.file, r.unlogged = file, true
	}
	s := r.service.Load()
	var logged *trust.Registry
	if s != nil {
		if logged, err = s.Registry(); err != nil {
			return err
		}
	}
	if logged != nil && logged != r.logged {
		merged, err := r.folder.Merge(logged)
		if err != nil {
			return err
		}
		r.registry, r.logged = merged, logged
	}
	if err := r.updateBroker(); err != nil || s == nil && !r.BrokerOnly {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, registerTimeout)
	defer cancel()
	if r.unlogged && r.registry != nil && s != nil {
		if err := s.Register(ctx, missing(r.registry, logged)...); err != nil {
			return err
		}
		r.unlogged = false
	}
	if s != nil {
		if err := s.GrantAllowance(ctx); err != nil {
			return err
		}
	}
	r.admit()
	if r.registry == nil || r.registry.Revision() == r.status.Applied {
		return nil
	}
	r.status.Applied = r.registry.Revision()
	return r.folder.SetStatus(r.status)
}

// fingerprint changes whenever a member does, and whenever a key expires.
func fingerprint(r *trust.Registry) string {
	if r == nil {
		return ""
	}
	revisions, validKeys := int64(0), 0
	for _, m := range r.Members {
		revisions += m.Revision
		validKeys += len(m.ValidKeys(time.Now()))
	}
	return fmt.Sprint(revisions, validKeys)
}

func (r *registrySync) updateBroker() error {
	current := fingerprint(r.registry)
	if current == r.inBroker || r.broker == nil || r.registry == nil {
		return nil
	}
	if err := r.broker.SetRegistry(r.registry, r.Service.Namespace); err != nil {
		return err
	}
	r.inBroker = current
	r.Logger.Info("credentials are demanded", "members", len(r.registry.Members))
	return nil
}

// missing returns what the folder has and the log lacks. The secret comes last, since it switches the checks on.
func missing(folder, log *trust.Registry) (records []trust.Record) {
	for _, m := range folder.Members {
		if log == nil || log.Find(m.Name) == nil || log.Find(m.Name).Revision < m.Revision {
			records = append(records, trust.Record{Member: m})
		}
	}
	if log == nil {
		records = append(records, trust.Record{Secret: &folder.Secret})
	}
	return records
}
