package runner

import (
	"cmp"
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/machine"
)

const traceHeader = "traceparent"

// ErrRemoved means that input has been purged from the start of its stream, as retention does.
var ErrRemoved = errors.New("retention has removed it")

// Scan gives take the messages first to last of one of a queue's streams, in order, through any passing fault.
// A gap is [machine.ErrDamaged].
func Scan(ctx context.Context, stream jetstream.Stream, first, last uint64, take func(*jetstream.RawStreamMsg) error) error {
	if last < first || last == 0 {
		return nil
	}
	// A consumer would wait for ever for a last message that is gone.
	end, err := get(ctx, stream, last)
	if err != nil {
		return err
	}
	if first == last {
		return take(end)
	}
	return follow(ctx, stream, first, func(m stored) error {
		if err := take(m); err != nil || m.Sequence < last {
			return err
		}
		return errEnough
	})
}

// Decode returns a stored message of q's input as its machine reads it.
func Decode(q machine.Queue, m *jetstream.RawStreamMsg) machine.Message {
	msg := machine.Message{Sequence: m.Sequence, Time: m.Time, Subject: m.Subject, Trace: cmp.Or(m.Header.Get(traceHeader), m.Header.Get("Traceparent"))}
	if m.Subject == q.ControlSubject() {
		msg.Control = machine.Control(m.Data)
	} else {
		msg.Elements = machine.Split(m.Data)
	}
	return msg
}
