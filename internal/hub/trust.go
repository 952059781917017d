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
	// trustCheck is how soon a change in the folder or in the log is in force.
	trustCheck = 100 * time.Millisecond
	// registerTimeout keeps a cluster without a quorum from holding up the next change to the broker.
	registerTimeout = 5 * time.Second
)

// A keeper makes the folder's registry, the log's and the broker's accounts agree.
// Commands write to the folder. The log carries that to the other nodes, and into backups.
type keeper struct {
	*hub
	folder datadir.Folder
	broker *broker.Broker // nil if it is external
	note   datadir.Note

	file     os.FileInfo
	registry *trust.Registry
	logged   *trust.Registry // the log's, as last merged
	unlogged bool
	inForce  string
}

func (h *hub) keepTrust(ctx context.Context, b *broker.Broker, url string) error {
	if h.Broker.Dir == "" {
		h.admit()
		return nil
	}
	k := &keeper{hub: h, folder: datadir.Folder(h.Broker.Dir), broker: b, note: datadir.Note{URL: url, Namespace: string(h.Service.Namespace)}}
	k.note.External = b == nil
	k.note.Applied, k.inForce = k.folder.Note().Applied, fingerprint(h.Broker.Registry)
	if err := k.folder.SetNote(k.note); err != nil {
		return err
	}
	ticker := time.NewTicker(trustCheck)
	defer ticker.Stop()
	for fault := ""; ; {
		switch err := k.round(ctx); {
		case errors.Is(err, datadir.ErrOtherHub):
			return err
		case err != nil && ctx.Err() == nil && err.Error() != fault:
			fault = err.Error()
			h.Logger.Warn("a change to the members is not in force everywhere yet", "error", err)
		}
		select {
		case <-ticker.C:
		case <-h.opened:
		case <-ctx.Done():
			return nil
		}
	}
}

func (k *keeper) round(ctx context.Context) (err error) {
	if file, _ := os.Stat(k.folder.File()); file != nil && (k.file == nil || !os.SameFile(file, k.file) || !file.ModTime().Equal(k.file.ModTime())) {
		if k.registry, err = k.folder.Load(); err != nil {
			return err
		}
		k.file, k.unlogged = file, true
	}
	s := k.service.Load()
	var logged *trust.Registry
	if s != nil {
		if logged, err = s.Registry(); err != nil {
			return err
		}
	}
	if logged != nil && logged != k.logged {
		merged, err := k.folder.Adopt(logged)
		if err != nil {
			return err
		}
		k.registry, k.logged = merged, logged
	}
	if err := k.enforce(); err != nil || s == nil && !k.BrokerOnly {
		return err
	}
	if k.registry == nil {
		k.admit()
		return nil
	}
	if k.unlogged && s != nil {
		ctx, cancel := context.WithTimeout(ctx, registerTimeout)
		defer cancel()
		if err := s.Register(ctx, missing(k.registry, logged)...); err != nil {
			return err
		}
		k.unlogged = false
	}
	k.admit()
	if revision := k.registry.Revision(); revision != k.note.Applied {
		k.note.Applied = revision
		return k.folder.SetNote(k.note)
	}
	return nil
}

// fingerprint changes with any member, and whenever a key's overlap ends.
func fingerprint(r *trust.Registry) string {
	if r == nil {
		return ""
	}
	var revisions int64
	valid, now := 0, time.Now()
	for _, m := range r.Members {
		revisions += m.Revision
		for _, key := range m.Keys {
			if key.Until.IsZero() || now.Before(key.Until) {
				valid++
			}
		}
	}
	return fmt.Sprint(revisions, valid)
}

func (k *keeper) enforce() error {
	now := fingerprint(k.registry)
	if now == k.inForce || k.broker == nil || k.registry == nil {
		return nil
	}
	if err := k.broker.Trust(k.registry, k.Service.Namespace); err != nil {
		return err
	}
	k.inForce = now
	k.Logger.Info("credentials are demanded", "members", len(k.registry.Members))
	return nil
}

// missing returns what the folder knows and the log does not. The secret comes last, since it switches the checks on.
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
