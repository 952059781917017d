package stage

import (
	"context"
	"strings"
	"testing"
	"time"
)

// Output runs an example in a test, and returns what it has printed.
func Output(t testing.TB, example func(*Stage)) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var out strings.Builder
	if err := Run(ctx, &out, example); err != nil {
		t.Fatalf("%v, after\n%s", err, &out)
	}
	return out.String()
}
