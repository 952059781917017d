package dispatch

import (
	"context"
	"slices"

	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
)

// store gives the engine what the configuration has for it.
func (d *dispatcher) store(ctx context.Context) error {
	for _, definition := range d.Definitions {
		if err := d.storeConfigured(ctx, definition); err != nil {
			return err
		}
	}
	r, err := d.host.Read(ctx)
	// A guest's rules must not replace those of a resident that runs.
	overruled := d.Host.Role == host.Guest && d.host.Runner().Takes(engine.WorkAdmit)
	if err != nil || overruled || d.Timeouts == nil || slices.Equal(d.Timeouts, r.Timeouts()) {
		return err
	}
	if old := r.Timeouts(); len(old) > 0 {
		d.host.Log().Warn("the configuration's timeout rules replace the stored ones",
			"stored", len(old), "configured", len(d.Timeouts))
	}
	return host.Public(d.host.Do(ctx, engine.Command{Timeouts: &d.Timeouts}))
}

// storeConfigured makes a definition current if it is new or edited, and says so if another version stays current.
func (d *dispatcher) storeConfigured(ctx context.Context, definition *plan.Definition) error {
	before, err := lookUp(ctx, d.host, definition)
	if err != nil {
		return err
	}
	after := before
	if before.Configured != definition.Digest {
		if err := d.host.Do(ctx, engine.Command{Define: definition.Files, Configured: true}); err != nil {
			return host.Public(err)
		}
		if after, err = lookUp(ctx, d.host, definition); err != nil {
			return err
		}
	}
	const remedy = `; to use the configuration's file, edit it or store it with "partner process add"`
	log := d.host.Log().With("process", definition.Name)
	switch version := slices.Index(after.Digests, definition.Digest) + 1; {
	case after.Current == 0:
		log.Warn("the process stays removed" + remedy)
	case after.Current != version:
		log.Warn("a version that was stored later stays current"+remedy, "current", after.Current, "configured", version)
	case before.Current != 0 && before.Current != version:
		log.Info("the configuration's file has changed, and is now the current version", "current", version, "before", before.Current)
	}
	return nil
}

// Store returns a definition's version, and the current one. It makes the definition current only if its text is new,
// or if the process has been removed.
func Store(ctx context.Context, h *host.Host, definition *plan.Definition) (version, current int, err error) {
	p, err := lookUp(ctx, h, definition)
	if err == nil && (p.Current == 0 || !slices.Contains(p.Digests, definition.Digest)) {
		if err := h.Do(ctx, engine.Command{Define: definition.Files}); err != nil {
			return 0, 0, host.Public(err)
		}
		p, err = lookUp(ctx, h, definition)
	}
	return slices.Index(p.Digests, definition.Digest) + 1, p.Current, err
}

// lookUp checks a definition's PIPs, and returns what is stored under its name, which may be nothing.
func lookUp(ctx context.Context, h *host.Host, definition *plan.Definition) (repository.Process, error) {
	if err := definition.CheckPIPs(h.Catalogue()); err != nil {
		return repository.Process{}, err
	}
	r, err := h.Read(ctx)
	if p := repository.Get(r, definition.Name); p != nil {
		return *p, err
	}
	return repository.Process{}, err
}
