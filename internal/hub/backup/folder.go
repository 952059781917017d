package backup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/inventory"
)

// RestoreFolder restores into a data folder that holds no hub. The streams appear there all at once, or not at all.
func (p *Plan) RestoreFolder(ctx context.Context, dir string, progress func(done, total int64)) (err error) {
	lock, err := broker.Lock(dir)
	if err != nil {
		return err
	}
	staging := filepath.Join(dir, "restoring")
	defer func() { err = errors.Join(err, os.RemoveAll(staging), lock.Close()) }()
	if _, err := os.Stat(broker.Store(dir)); !errors.Is(err, os.ErrNotExist) {
		return hint.Wrap(fmt.Errorf("the data folder %s already holds a hub", dir), "restore into a new folder, and keep this one until you are sure")
	}
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := p.fill(ctx, staging, progress); err != nil {
		return err
	}
	if err := broker.SyncAll(staging); err != nil {
		return err
	}
	if p.registry != nil { // first, so that the streams are never there without it
		if _, err := datadir.Folder(dir).Adopt(p.registry); err != nil {
			return err
		}
	}
	if err := os.Rename(broker.Store(staging), broker.Store(dir)); err != nil {
		return err
	}
	return broker.SyncAll(dir)
}

func (p *Plan) fill(ctx context.Context, dir string, progress func(done, total int64)) error {
	b, err := broker.Start(ctx, broker.Config{Dir: dir, Unsynced: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer b.Close()
	nc, err := b.Connect()
	if err != nil {
		return err
	}
	defer nc.Close()
	e, err := inventory.New(nc, p.namespace)
	if err != nil {
		return err
	}
	return p.loadAll(ctx, e, 1, progress)
}
