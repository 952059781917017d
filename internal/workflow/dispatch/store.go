package dispatch

import (
	"cmp"
	"context"
	"slices"

	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
)

// store gives the engine the configuration's definitions and timeout rules.
func (d *dispatcher) store(ctx context.Context) error {
	for _, definition := range d.Definitions {
		if err := d.storeConfigured(ctx, definition); err != nil {
			return err
		}
	}
	r, err := d.host.Read(ctx)
	// A Temporary host's rules must not replace those of a running Permanent one, which shows by taking WorkAdmit.
	overruled := d.Host.Role == host.Temporary && d.host.Runner().AnyReplicaTakes(engine.WorkAdmit)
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
	edited := func(p repository.Process) bool { return p.Configured != definition.Digest }
	before, after, err := defineIf(ctx, d.host, definition, true, edited)
	if err != nil {
		return err
	}
	const remedy = `; to use the configuration's file, edit it or store it with "partner process add"`
	log := d.host.Log().With("process", definition.Name)
	switch version := slices.Index(after.Digests, definition.Digest) + 1; {
	case after.Current == 0:
		log.Warn("the process stays removed" + remedy)
	case after.Current != version:
		log.Warn("a version that was stored later stays current"+remedy, "current", after.Current, "configured", version)
	case before.Current != 0 && before.Current != version:
		log.Info("the configuration's file has changed, and is now the current version",
			"current", version, "before", before.Current)
	}
	return nil
}

// Store returns a definition's version, and the current one. It makes the definition current only if its text is new,
// or if the process has been removed.
func Store(ctx context.Context, h *host.Host, definition *plan.Definition) (version, current int, err error) {
	isNew := func(p repository.Process) bool {
		return p.Current == 0 || !slices.Contains(p.Digests, definition.Digest)
	}
	_, p, err := defineIf(ctx, h, definition, false, isNew)
	return slices.Index(p.Digests, definition.Digest) + 1, p.Current, err
}

// defineIf checks a definition's PIPs, and stores it if needed holds for what is stored under its name, which may be nothing.
func defineIf(ctx context.Context, h *host.Host, d *plan.Definition, configured bool,
	needed func(repository.Process) bool) (before, after repository.Process, err error) {
	if err := d.CheckPIPs(h.Catalogue()); err != nil {
		return before, after, err
	}
	stored := func() repository.Process { return *cmp.Or(repository.Get(h.Peek(), d.Name), &repository.Process{}) }
	err = h.Runner().Sync(ctx)
	before = stored()
	if err == nil && needed(before) {
		err = h.Do(ctx, engine.Command{Define: d.Files, Configured: configured})
	}
	return before, stored(), host.Public(err)
}
