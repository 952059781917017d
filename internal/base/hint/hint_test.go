package hint_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/synservice/synservice/internal/base/hint"
)

func TestAHintSurvivesWrappingAndLeavesTheErrorAsItIs(t *testing.T) {
	err := fmt.Errorf("reading: %w", hint.Wrap(io.EOF, "try %d", 1))
	if hint.Of(err) != "try 1" || err.Error() != "reading: EOF" || !errors.Is(err, io.EOF) {
		t.Errorf("got %q with the hint %q", err, hint.Of(err))
	}
	if got := hint.Of(hint.Wrap(err, "outer")); got != "outer" {
		t.Errorf("got %q, want the outermost hint", got)
	}
	if got := hint.Of(io.EOF) + hint.Of(nil); got != "" {
		t.Errorf("got %q from errors without a hint", got)
	}
}
