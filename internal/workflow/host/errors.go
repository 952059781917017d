package host

import (
	"errors"
	"fmt"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/store"
)

// Public turns the engine's refusal into an [*agreement.Refusal]. It returns any other error as it is.
func Public(err error) error {
	if r, ok := errors.AsType[*store.Refused](err); ok {
		return &agreement.Refusal{Code: r.Code, Message: r.Message}
	}
	return err
}

// Refuse returns an [*agreement.Refusal] of a caller's input.
func Refuse(code agreement.Code, format string, args ...any) error {
	return &agreement.Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid refuses a caller's input for a reason. It returns nil for nil.
func Invalid(reason error) error {
	if reason == nil {
		return nil
	}
	return Refuse(agreement.CodeInvalid, "%v", reason)
}

// Unknown returns an error that wraps a package's sentinel, without adding the sentinel's text to the message.
func Unknown(sentinel error, message string) error { return fmt.Errorf("%s%.0w", message, sentinel) }
