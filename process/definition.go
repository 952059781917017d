package process

import (
	"errors"
	"io/fs"

	"github.com/synservice/synservice/internal/workflow/plan"
)

// A Definition is a checked process, with the processes that it calls. It never changes.
type Definition struct{ plan *plan.Definition }

// A Mistake is one error in a definition.
type Mistake struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// An InvalidError has all that is wrong with a definition.
type InvalidError struct {
	Mistakes []Mistake

	text string
}

func (e *InvalidError) Error() string { return e.text }

func invalid(err error) error {
	list, ok := errors.AsType[plan.ErrorList](err)
	if !ok {
		return err
	}
	e := &InvalidError{text: err.Error()}
	for _, m := range list {
		e.Mistakes = append(e.Mistakes, Mistake(m))
	}
	return e
}

// Load reads a definition: WIDL if its name ends in .widl or .idl, and otherwise YAML. The files that it calls
// are in the same folder, or below. It needs no server. An invalid definition gives an [*InvalidError].
func Load(files fs.FS, name string) (*Definition, error) {
	d, err := plan.LoadFS(files, name)
	if err != nil {
		return nil, invalid(err)
	}
	return &Definition{d}, nil
}

// Name is the process's name, under which instances are started.
func (d *Definition) Name() string { return d.plan.Name }

// Handlers lists the handlers that its tasks name.
func (d *Definition) Handlers() []string { return d.plan.Handlers() }
