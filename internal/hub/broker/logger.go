package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
)

// logger takes the server's log into ours. Its notices are our debug level: they are many, and about itself.
type logger struct {
	log               *slog.Logger
	fatal, unwritable chan error
}

func (l *logger) Tracef(string, ...any)              {}
func (l *logger) Debugf(string, ...any)              {}
func (l *logger) Noticef(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }

// Warnf leaves out the advice to hash passwords: the routes' is random, and is in no configuration file.
func (l *logger) Warnf(format string, args ...any) {
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.log.Warn(fmt.Sprintf(format, args...))
	}
}

// Errorf is the server's only word of a failed write.
func (l *logger) Errorf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	l.log.Error(message)
	if lower := strings.ToLower(message); strings.Contains(lower, "critical write error") || strings.Contains(lower, "will be disabled") {
		select {
		case l.unwritable <- errors.New(message):
		default:
		}
	}
}

// Fatalf is how the server reports that it cannot start.
func (l *logger) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- errors.New("the embedded broker cannot start: " + fmt.Sprintf(format, args...)):
	default:
	}
}
