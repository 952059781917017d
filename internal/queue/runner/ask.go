package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A leader that is cut off or frozen goes on answering for up to 20 s, with a stream that ends too early.
// Believing it would pass stale state off as fresh, or stop a sound machine as damaged.
const (
	// lease is less than the silence after which followers elect another leader, which is 4 s at least.
	lease = 3 * time.Second
	// deposal is how long a returning leader needs to hear of its successor, who beats each second.
	deposal = 1500 * time.Millisecond
)

// removed is damage to a machine that has yet to read the message, and ErrRemoved to whoever looks it up again.
type removed struct{ error }

func (r removed) Unwrap() error { return r.error }

func replicated(stream jetstream.Stream) bool { return stream.CachedInfo().Config.Replicas > 1 }

// checkReadable fails if the stream has come as far as sequence and cannot return it.
func checkReadable(ctx context.Context, stream jetstream.Stream, sequence uint64) error {
	_, err := get(ctx, stream, sequence)
	return err
}

// get reads one message from the stream's leader. Only a miss below the stream's end is damage.
func get(ctx context.Context, stream jetstream.Stream, sequence uint64) (stored, error) {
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
		return nil, removed{missing}
	}
	msg, err = stream.GetMsg(ctx, sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) && replicated(stream) {
		retry.Sleep(ctx, deposal)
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

// confirmedEnd is lastSequence for a caller that knows of a message, and takes an earlier end for damage.
func confirmedEnd(ctx context.Context, stream jetstream.Stream, known uint64) (uint64, error) {
	end, err := lastSequence(ctx, stream)
	if err != nil || end >= known || !replicated(stream) {
		return end, err
	}
	retry.Sleep(ctx, deposal)
	return lastSequence(ctx, stream)
}

func leaderState(ctx context.Context, stream jetstream.Stream) (jetstream.StreamState, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := stream.Info(ctx)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	if info.Config.Replicas > 1 && !followed(info.Cluster) {
		return jetstream.StreamState{}, fmt.Errorf("stream %s has no leader", info.Config.Name)
	}
	return info.State, nil
}

// followed reports whether there is a leader that has lately heard from a majority.
// Without a leader any replica answers, with what it happens to have.
func followed(cluster *jetstream.ClusterInfo) bool {
	if cluster == nil || cluster.Leader == "" {
		return false
	}
	votes := 1
	for _, peer := range cluster.Replicas {
		// Active is the time since its last word, and zero if there has been none.
		if peer.Active < lease && (peer.Active > 0 || peer.Current) {
			votes++
		}
	}
	return 2*votes > len(cluster.Replicas)+1
}
