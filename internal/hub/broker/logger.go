package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/synservice/synservice/internal/hub/filestore"
)

// logger passes the server's log on to ours. Its notices become debug messages, since they are many and mostly internal.
type logger struct {
	log               *slog.Logger
	fatal, unwritable chan error
	folder            filestore.Folder
	auth              *authenticator
	restoring         sync.Map // has the names of the streams whose restore has begun, and is not complete
}

func (l *logger) Tracef(string, ...any) {}
func (l *logger) Debugf(string, ...any) {}

func (l *logger) Noticef(format string, args ...any) {
	l.log.Debug(fmt.Sprintf(format, args...))
	switch {
	case strings.HasPrefix(format, "Starting restore for stream") && len(args) == 2:
		l.restoring.Store(args[1], true)
	case strings.HasPrefix(format, "Completed restore of") && len(args) == 4:
		l.restoring.Delete(args[2])
	}
}

// Warnf leaves out the advice to hash passwords. The only one, for routes, is random and in no configuration file.
func (l *logger) Warnf(format string, args ...any) {
	l.keepCorruptBlock(format, args)
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.log.Warn(fmt.Sprintf(format, args...))
	}
}

const unknownAccount = "Unknown account %q for remote subject %q"

// Errorf also watches for failed writes, which the server reports in no other way.
func (l *logger) Errorf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if l.auth.refusedWhileJoining(args) {
		l.log.Info("a party is joining: its invitation has ended, and its new key may not be loaded yet")
		return
	}
	if l.auth.cutByReload(message) {
		l.log.Debug(message)
		return
	}
	// The nodes of a cluster drop an invitation's account at different moments.
	if strings.HasSuffix(format, unknownAccount) && len(args) > 0 && strings.HasPrefix(fmt.Sprint(args[0]), invitedPrefix) {
		l.log.Debug(message)
		return
	}
	if l.renameInRestore(message) {
		l.log.Warn(message)
		return
	}
	l.log.Error(message)
	lower := strings.ToLower(message)
	if strings.Contains(lower, "critical write error") || strings.Contains(lower, "will be disabled") {
		offer(l.unwritable, message)
	}
}

// renameInRestore reports whether a message is of a failure that the restore mends, by sending that stream again.
// Treating it as a broken disk would restart the broker under the restore.
func (l *logger) renameInRestore(message string) bool {
	stream, _, isRename := strings.Cut(strings.TrimPrefix(message, "Filestore ["), "] Critical write error: rename")
	_, restoring := l.restoring.Load(stream)
	return isRename && restoring
}

// Fatalf is how the server reports that it cannot start.
func (l *logger) Fatalf(format string, args ...any) {
	offer(l.fatal, "the embedded broker cannot start: "+fmt.Sprintf(format, args...))
}

func offer(errs chan<- error, message string) {
	select {
	case errs <- errors.New(message):
	default:
	}
}
