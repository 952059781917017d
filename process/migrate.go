package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
)

// A Migration moves an instance to a newer version of its process. The tasks that it has started must be unchanged there.
// One that has an incident may change, and so may one that has failed in an instance that has failed.
type Migration struct {
	Ref
	// To is the version. Zero means the current one.
	To int
	// DryRun changes nothing.
	DryRun bool
}

// A Move says what has become of a migration, or in a dry run what would.
type Move struct {
	Ref
	// Old and New are versions. If they are equal, there was nothing to do.
	Old int `json:"old_version"`
	New int `json:"new_version"`
	// Refusal says why the instance cannot move. It is empty if it can.
	Refusal string `json:"refusal,omitempty"`
}

// Migrate moves one instance. If that cannot move, the [Move] says why, and the error is nil.
func (e *Engine) Migrate(ctx context.Context, m Migration) (move Move, err error) {
	ref, err := canonical(m.Ref)
	if err != nil {
		return move, err
	}
	r, err := e.host().Read(ctx)
	if err != nil {
		return move, err
	}
	move.Ref = Ref(ref)
	move.Old, move.New, err = r.CheckMigration(engine.Migration{Ref: ref, Version: m.To})
	if err == nil && !m.DryRun && move.Old != move.New {
		err = e.host().Do(ctx, engine.Command{Migrate: &engine.Migration{Ref: ref, Version: move.New}, By: host.Actor(ctx)})
	}
	if refused, ok := errors.AsType[*store.Refused](err); ok && refused.Code != store.CodeUnknown {
		move.Refusal, err = refused.Message, nil
	}
	return move, public(err)
}

// MigrateAll is Migrate for each instance of m.Process that has not ended, by id. An error is the last thing that it yields.
func (e *Engine) MigrateAll(ctx context.Context, m Migration) iter.Seq2[*Move, error] {
	return func(yield func(*Move, error) bool) {
		if _, err := e.Source(ctx, m.Process, m.To); err != nil {
			yield(nil, err)
			return
		}
		name, _ := plan.ParseName(m.Process)
		scan(ctx, e, func(_ *engine.Reader, c machine.Change) (*Move, error) {
			ref, outermost := engine.RefOf(c.Key)
			if !outermost || ref.Process != name {
				return nil, nil
			}
			move, err := e.Migrate(ctx, Migration{Ref(ref), m.To, m.DryRun})
			return &move, err
		})(yield)
	}
}

// A File is part of a stored definition.
type File struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// Source returns the text of a stored version, and then that of the files which it calls. Zero means the current version.
func (e *Engine) Source(ctx context.Context, process string, version int) (files []File, err error) {
	if process, err = plan.ParseName(process); err != nil {
		return nil, host.Invalid(err)
	}
	r, err := e.host().Read(ctx)
	if err != nil {
		return nil, err
	}
	p := cmp.Or(repository.Get(r, process), &repository.Process{})
	if version == 0 && p.Current == 0 {
		return nil, cmp.Or(r.Err, host.Unknown(ErrUnknown, fmt.Sprintf("there is no process %s with a current version", process)))
	}
	digest, err := e.digest(ctx, process, cmp.Or(version, p.Current))
	if err != nil {
		return nil, err
	}
	if d := repository.Owner(r.Machine).Definition(r, digest); d != nil {
		for _, f := range d.Files {
			files = append(files, File(f))
		}
	}
	return files, r.Err
}
