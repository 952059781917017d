package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
)

// requestTimeout ends the wait for a server that has died. Every request to the broker here is safe to repeat.
const requestTimeout = link.Timeout

// persist retries without limit. Its pauses are short, so that work resumes soon after the broker returns.
var persist = retry.Policy{MaxPause: 500 * time.Millisecond}

// fatal reports whether an error needs a person. Any other is a passing fault.
func fatal(err error) bool {
	needPerson := []error{machine.ErrDamaged, machine.ErrNewer, machine.ErrMachine, ErrUnsafe, nats.ErrConnectionClosed}
	return slices.ContainsFunc(needPerson, func(target error) bool { return errors.Is(err, target) })
}

func publish(ctx context.Context, js jetstream.JetStream, to string, data []byte, opts ...jetstream.PublishOpt) (uint64, error) {
	ack, err := link.Call(ctx, js.Conn(), requestTimeout, func(ctx context.Context) (*jetstream.PubAck, error) {
		return js.Publish(ctx, to, data, append(opts, jetstream.WithRetryAttempts(0))...)
	})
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

// In a cluster, a stream's leader that is cut off or frozen goes on answering for up to 20 s, and reports a stream that
// ends too early. Believing it would pass stale state off as current, or stop a sound machine as damaged.
// stepDownWait is how long such a leader needs to learn of its successor, which sends a heartbeat each second.
const stepDownWait = 1500 * time.Millisecond

// A purgedError is for a message before the start of its stream. That is damage if the machine has yet to read it.
type purgedError struct{ error }

func (r purgedError) Unwrap() error { return r.error }

func replicated(stream link.Stream) bool { return stream.CachedInfo().Config.Replicas > 1 }

// getMessage reads one message from the stream's leader. A missing one is damage only if the stream goes beyond it.
func getMessage(ctx context.Context, stream link.Stream, sequence uint64) (storedMessage, error) {
	msg, err := stream.GetMsg(ctx, sequence)
	if !errors.Is(err, jetstream.ErrMsgNotFound) {
		return msg, err
	}
	state, stateErr := stream.LeaderState(ctx)
	if stateErr != nil || state.LastSeq < sequence {
		return nil, err
	}
	missing := fmt.Errorf("%w: message %d of stream %s is missing", machine.ErrDamaged, sequence, stream.CachedInfo().Config.Name)
	if sequence < state.FirstSeq {
		return nil, purgedError{missing}
	}
	msg, err = stream.GetMsg(ctx, sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) && replicated(stream) {
		retry.Sleep(ctx, stepDownWait)
		msg, err = stream.GetMsg(ctx, sequence)
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, missing
	}
	return msg, err
}

// lastSequence asks the stream's leader where the stream ends.
func lastSequence(ctx context.Context, stream link.Stream) (uint64, error) {
	state, err := stream.LeaderState(ctx)
	return state.LastSeq, err
}

// confirmedEnd is lastSequence for a caller that would take an end before known for damage. It asks again first.
func confirmedEnd(ctx context.Context, stream link.Stream, known uint64) (uint64, error) {
	end, err := lastSequence(ctx, stream)
	if err != nil || end >= known || !replicated(stream) {
		return end, err
	}
	retry.Sleep(ctx, stepDownWait)
	return lastSequence(ctx, stream)
}
