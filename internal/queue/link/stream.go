package link

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// Timeout ends the wait for a server that has died.
	Timeout = 2 * time.Second
	// leaderLease is shorter than the election timeout of a stream's followers, which is 4 s at least.
	leaderLease = 3 * time.Second
)

// A Stream is a stream with its connection. The methods that it replaces make a [Call].
type Stream struct {
	jetstream.Stream
	Conn *nats.Conn
}

// OpenStream looks up a stream.
func OpenStream(ctx context.Context, js jetstream.JetStream, name string) (Stream, error) {
	stream, err := Call(ctx, js.Conn(), Timeout, func(ctx context.Context) (jetstream.Stream, error) {
		return js.Stream(ctx, name)
	})
	return Stream{stream, js.Conn()}, err
}

// GetMsg reads a message.
func (s Stream) GetMsg(ctx context.Context, sequence uint64, options ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	return Call(ctx, s.Conn, Timeout, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.Stream.GetMsg(ctx, sequence, options...)
	})
}

// GetLastMsgForSubject reads the last message on a subject.
func (s Stream) GetLastMsgForSubject(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	return Call(ctx, s.Conn, Timeout, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.Stream.GetLastMsgForSubject(ctx, subject)
	})
}

// CreateConsumer creates a consumer.
func (s Stream) CreateConsumer(ctx context.Context, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	return Call(ctx, s.Conn, Timeout, func(ctx context.Context) (jetstream.Consumer, error) {
		return s.Stream.CreateConsumer(ctx, config)
	})
}

// Purge removes messages. That may take the server longer than other requests do.
func (s Stream) Purge(ctx context.Context, options ...jetstream.StreamPurgeOpt) error {
	_, err := Call(ctx, s.Conn, 3*Timeout, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.Stream.Purge(ctx, options...)
	})
	return err
}

// LeaderState asks the stream's leader for its state. It believes no other server.
func (s Stream) LeaderState(ctx context.Context, options ...jetstream.StreamInfoOpt) (jetstream.StreamState, error) {
	info, err := Call(ctx, s.Conn, Timeout, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return s.Info(ctx, options...)
	})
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
