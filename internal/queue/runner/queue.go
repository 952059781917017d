// Package runner runs state machines as queued transactions on NATS JetStream:
//
//	read input in stream order -> step -> commit {cursor, changed state, outputs} -> deliver
//
// A commit is one message, appended to the queue's journal on condition that the journal ends where the
// writer thinks it does. So taking input, changing state and giving output happen together or not at all,
// and a stale replica's commit is refused whole. No consumer ack, message id or lease is relied on.
//
// Package machine is the pure half. The library of the same name offers a small part of both to users.
package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/queue/machine"
)

// maxMessage is NATS's default max_payload, which commits are sized for.
const maxMessage = 1 << 20

// shortestWindow is the least that the server accepts. Message ids are never used here,
// and a longer window would let one writer's id suppress another's message.
const shortestWindow = 100 * time.Millisecond

// Streams returns the settings of the input, the journal and the checkpoints, in that order.
func Streams(q machine.Queue) [3]jetstream.StreamConfig {
	stream := func(name string, subjects ...string) jetstream.StreamConfig {
		return jetstream.StreamConfig{
			Name: name, Subjects: subjects, Replicas: max(q.Replicas, 1), MaxBytes: q.MaxBytes,
			Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew, DenyDelete: true, Duplicates: shortestWindow,
		}
	}
	journal := stream(q.JournalStream(), q.Subject("journal"))
	journal.DenyPurge = true
	return [3]jetstream.StreamConfig{
		stream(q.InputStream(), append([]string{q.ControlSubject(), q.Self()}, q.Subjects...)...),
		journal,
		stream(q.CheckpointStream(), q.Subject("checkpoint.*")),
	}
}

type streams struct{ input, journal, checkpoints jetstream.Stream }

// CreateInput makes sure that q can take input before its machine has ever run.
func CreateInput(ctx context.Context, js jetstream.JetStream, q machine.Queue) error {
	_, err := openStream(ctx, js, Streams(q)[0], true)
	return err
}

func openStreams(ctx context.Context, js jetstream.JetStream, q machine.Queue, create bool) (s streams, err error) {
	if limit := js.Conn().MaxPayload(); limit > 0 && limit < maxMessage {
		return s, hint.Wrap(fmt.Errorf("%w: the server's max_payload is %d bytes", ErrUnsafe, limit), "set max_payload to 1MB or more")
	}
	configs := Streams(q)
	for i, stream := range []*jetstream.Stream{&s.input, &s.journal, &s.checkpoints} {
		if *stream, err = openStream(ctx, js, configs[i], create); err != nil {
			return s, err
		}
	}
	return s, nil
}

func openStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig, create bool) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := js.Stream(ctx, config.Name)
	if create && errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = js.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, withRemedy(fmt.Errorf("stream %s: %w", config.Name, err))
	}
	return stream, checkSafe(stream.CachedInfo().Config, config)
}

// remedies are for the server's refusals of a stream that no waiting will cure.
var remedies = map[jetstream.ErrorCode]string{
	10047: "give the account more storage, or serve with a smaller --max-bytes",
	10074: "this server is in no JetStream cluster: serve with --replicas 1",
	10113: "serve with --max-bytes SIZE",
	10122: "serve with a smaller --max-bytes",
}

func withRemedy(err error) error {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && remedies[refusal.ErrorCode] != "" {
		return hint.Wrap(err, "%s", remedies[refusal.ErrorCode])
	}
	return err
}

// ErrUnsafe means that the server or a stream has a setting under which stored work could be lost or forged.
var ErrUnsafe = errors.New("unsafe setting")

func checkSafe(c, want jetstream.StreamConfig) error {
	for _, rule := range []struct {
		broken  bool
		setting string
	}{
		{c.Storage != jetstream.FileStorage, "storage must be file"},
		{c.Retention != jetstream.LimitsPolicy, "retention must be limits"},
		{c.MaxAge != 0, "max_age must be 0"},
		{c.MaxMsgsPerSubject > 0, "max_msgs_per_subject must be unlimited"},
		{c.Discard != jetstream.DiscardNew, "discard must be new"},
		{c.MaxMsgSize > 0 && c.MaxMsgSize < maxMessage, "max_msg_size must be 1 MiB or more"},
		{c.Replicas < want.Replicas, fmt.Sprintf("replicas must be %d, as asked for", want.Replicas)},
		{slices.ContainsFunc(want.Subjects, func(s string) bool { return !slices.Contains(c.Subjects, s) }), "subjects must be " + strings.Join(want.Subjects, ", ")},
		{c.Sealed, "it must not be sealed"},
		{c.NoAck, "no_ack must be off"},
		{c.AllowRollup, "allow_rollup_hdrs must be off"},
		{c.AllowDirect, "allow_direct must be off"},
		{c.AllowMsgTTL, "allow_msg_ttl must be off"},
		{c.AllowMsgSchedules, "allow_msg_schedules must be off"},
		{c.AllowAtomicPublish, "allow_atomic must be off"},
		{c.PersistMode == jetstream.AsyncPersistMode, "persist_mode must be default"},
		{c.Mirror != nil || len(c.Sources) > 0, "it must have no mirror and no sources"},
		{c.SubjectTransform != nil, "it must have no subject_transform"},
	} {
		if rule.broken {
			return hint.Wrap(fmt.Errorf("%w of stream %s: %s", ErrUnsafe, c.Name, rule.setting), "change it with: nats stream edit %s", c.Name)
		}
	}
	return nil
}
