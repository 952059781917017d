package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// requestTimeout ends the wait for a server that has died. Every request to the broker here is safe to repeat.
const requestTimeout = 2 * time.Second

// persist retries without limit. Its pauses are short, so that work resumes soon after the broker returns.
var persist = retry.Policy{MaxPause: 500 * time.Millisecond}

// fatal reports whether an error needs a person. Any other is a passing fault.
func fatal(err error) bool {
	needPerson := []error{machine.ErrDamaged, machine.ErrNewer, machine.ErrMachine, ErrUnsafe, nats.ErrConnectionClosed}
	return slices.ContainsFunc(needPerson, func(target error) bool { return errors.Is(err, target) })
}

func publish(ctx context.Context, js jetstream.JetStream, to string, data []byte, opts ...jetstream.PublishOpt) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ack, err := js.Publish(ctx, to, data, append(opts, jetstream.WithRetryAttempts(0))...)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// errorCode returns the JetStream error code in err, or 0.
func errorCode(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}
