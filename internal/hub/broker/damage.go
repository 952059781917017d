package broker

import (
	"strings"

	"github.com/synservice/synservice/internal/hub/filestore"
)

// checkAtStart is how many bytes a start after a clean stop checks. It keeps restarts from growing with history.
const checkAtStart = 256 << 20

// Folder returns the broker's files, for checking them.
func (c Config) Folder() filestore.Folder {
	return filestore.Folder{Dir: c.Dir, Hub: c.Namespace.HubQueue(0)}
}

func (c Config) prepare() error {
	if c.Prepare != nil {
		return c.Prepare(c.Folder())
	}
	return c.Folder().Prepare(c.Logger, checkAtStart)
}

// StopStoring closes all streams until the next start. Connections stay, and in a cluster they reach the other nodes.
func (b *Broker) StopStoring() error { return b.server.ShutdownJetStream() }

// keepCorruptBlock copies the block that a warning calls corrupt. The server cuts that file as soon as the warning returns.
func (l *logger) keepCorruptBlock(format string, args []any) {
	if !strings.Contains(format, "indexCacheBuf corrupt") || len(args) == 0 {
		return
	}
	name, _ := args[0].(string)
	if kept, err := l.folder.KeepBlock(name); err != nil {
		l.log.Error("the store is damaged, and no copy could be kept", "file", name, "error", err)
	} else {
		l.log.Error("the store is damaged", "file", name, "copy", kept)
	}
}
