package process

import (
	"context"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/jsondata"
)

func compact(what string, data []byte) (engine.Data, error) {
	value, err := jsondata.Compact(data)
	if err != nil {
		return nil, host.Refuse(agreement.CodeMalformed, "%s is %v", what, err)
	}
	return value, nil
}

// shrink replaces a command's data with a reference if it is large. It checks the type first, which the engine then cannot.
func (e *Engine) shrink(ctx context.Context, c engine.Command, data *engine.Data) error {
	if len(*data) <= calls.InlineBytes {
		return nil
	}
	r, err := e.host().Read(ctx)
	if err != nil {
		return err
	}
	given := len(*data)
	if mismatch := r.CheckData(c); r.Err != nil {
		return r.Err
	} else if mismatch != nil {
		return host.Invalid(mismatch)
	}
	if len(*data) < given && len(*data) <= calls.InlineBytes { // it was unwrapped, and the step will unwrap it too
		*data = slices.Concat([]byte(`{"data":`), *data, []byte("}"))
		return nil
	}
	*data, err = e.host().Values().Shrink(ctx, *data, calls.InlineBytes)
	return err
}
