package filestore

import (
	"context"
	"log/slog"
)

// PrepareWithin is Prepare with another budget of bytes.
func (f Folder) PrepareWithin(log *slog.Logger, budget int64) error {
	return f.prepare(log, budget, nil)
}

// Rounds returns a function that runs one round of Watch, and returns the number of damaged streams.
func (f Folder) Rounds(log *slog.Logger) func(context.Context) (int, error) {
	w := &watcher{f, log, map[string]uint64{}, map[string]bool{}}
	return func(ctx context.Context) (int, error) {
		err := w.round(ctx, func(int) {})
		return len(w.damaged), err
	}
}
