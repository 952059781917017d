package filestore

import (
	"context"
	"log/slog"
)

// Summarize does at once what Watch does every few seconds.
func (f Folder) Summarize(ctx context.Context, log *slog.Logger) {
	(&summarizer{Folder: f, log: log}).round(ctx)
}
