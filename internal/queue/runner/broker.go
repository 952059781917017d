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

// In a cluster, a stream's leader that is cut off or frozen goes on answering for up to 20 s, and reports a stream that
// ends too early. Believing it would pass stale state off as current, or stop a sound machine as damaged.
const (
	// leaderLease is shorter than the election timeout of a stream's followers, which is 4 s at least.
	leaderLease = 3 * time.Second
	// stepDownWait is how long a stale leader needs to learn of its successor, which sends a heartbeat each second.
	stepDownWait = 1500 * time.Millisecond
)

// A purgedError is for a message before the start of its stream. That is damage if the machine has yet to read it.
type purgedError struct{ error }

func (r purgedError) Unwrap() error { return r.error }

func replicated(stream jetstream.Stream) bool { return stream.CachedInfo().Config.Replicas > 1 }

// getMessage reads one message from the stream's leader. A missing one is damage only if the stream goes beyond it.
func getMessage(ctx context.Context, stream jetstream.Stream, sequence uint64) (storedMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	msg, err := stream.GetMsg(ctx, sequence)
	if !errors.Is(err, jetstream.ErrMsgNotFound) {
		return msg, err
	}
	state, stateErr := leaderState(ctx, stream)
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
func lastSequence(ctx context.Context, stream jetstream.Stream) (uint64, error) {
	state, err := leaderState(ctx, stream)
	return state.LastSeq, err
}

// confirmedEnd is lastSequence for a caller that would take an end before known for damage. It asks again first.
func confirmedEnd(ctx context.Context, stream jetstream.Stream, known uint64) (uint64, error) {
	end, err := lastSequence(ctx, stream)
	if err != nil || end >= known || !replicated(stream) {
		return end, err
	}
	retry.Sleep(ctx, stepDownWait)
	return lastSequence(ctx, stream)
}

func leaderState(ctx context.Context, stream jetstream.Stream) (jetstream.StreamState, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := stream.Info(ctx)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	if info.Config.Replicas > 1 && !hasQuorum(info.Cluster) {
		return jetstream.StreamState{}, fmt.Errorf("stream %s has no leader", info.Config.Name)
	}
	return info.State, nil
}

// hasQuorum reports whether a stream has a leader that a majority has lately been in contact with. Without a leader any
// server answers, with whatever it happens to have.
func hasQuorum(cluster *jetstream.ClusterInfo) bool {
	if cluster == nil || cluster.Leader == "" {
		return false
	}
	inContact := 1
	for _, peer := range cluster.Replicas {
		// Active is the time since the last contact with the peer, and zero if there has been none.
		if peer.Active < leaderLease && (peer.Active > 0 || peer.Current) {
			inContact++
		}
	}
	return 2*inContact > len(cluster.Replicas)+1
}
