package payload

import (
	"bytes"
	"slices"
)

// The gate stores the outcomes of several senders as one message, on the registry's subject, which no member can write to.
// Each is wrapped with its sender's name. The version stops release 0.1.0, which would otherwise refuse them.
const wrapStart, wrapMiddle = `{"version":2,"from":"`, `","outcome":`

// WrapOutcome wraps a JSON value. The sender's name must be valid.
func WrapOutcome(sender string, outcome []byte) []byte {
	return slices.Concat([]byte(wrapStart), []byte(sender), []byte(wrapMiddle), outcome, []byte("}"))
}

// UnwrapOutcome is the reverse of WrapOutcome. It returns any other element as it is.
func UnwrapOutcome(element []byte) (sender string, outcome []byte, ok bool) {
	rest, wrapped := bytes.CutPrefix(element, []byte(wrapStart))
	if !wrapped {
		return "", element, false
	}
	name, rest, named := bytes.Cut(rest, []byte(wrapMiddle))
	outcome, closed := bytes.CutSuffix(rest, []byte("}"))
	if !named || !closed {
		return "", element, false
	}
	return string(name), outcome, true
}
