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
)

// A Queue names a machine's three streams: NAME_input, NAME_journal and NAME_checkpoints.
type Queue struct {
	// Name is made of letters, digits, "-" and "_".
	Name string
	// Subjects are those of the input. A message there is one JSON value, or an array of them.
	Subjects []string
	// Replicas is how many servers hold each stream. Streams that exist with fewer are unsafe.
	Replicas int
	// MaxBytes is the size of each stream that is created, or 0 for no limit. A full stream refuses, and discards nothing.
	MaxBytes int64
}

// maxMessage is NATS's default max_payload, which commits are sized for.
const maxMessage = 1 << 20

// shortestWindow is the least that the server accepts. Message ids are never used here,
// and a longer window would let one writer's id suppress another's message.
const shortestWindow = 100 * time.Millisecond

// subject lies outside every namespace of users' subjects, because a core subscriber would hear a commit
// even if the stream then refused it.
func (q Queue) subject(part string) string { return "_queues." + q.Name + "." + part }

// ControlSubject is the subject of ticks, holds and resumes in the input.
func (q Queue) ControlSubject() string { return q.subject("control") }

// Streams returns the settings of the input, the journal and the checkpoints, in that order.
func (q Queue) Streams() [3]jetstream.StreamConfig {
	stream := func(suffix string, subjects ...string) jetstream.StreamConfig {
		return jetstream.StreamConfig{
			Name: q.Name + "_" + suffix, Subjects: subjects, Replicas: max(q.Replicas, 1), MaxBytes: q.MaxBytes,
			Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew, DenyDelete: true, Duplicates: shortestWindow,
		}
	}
	journal := stream("journal", q.subject("journal"))
	journal.DenyPurge = true
	return [3]jetstream.StreamConfig{
		stream("input", append([]string{q.ControlSubject(), q.Self()}, q.Subjects...)...),
		journal,
		stream("checkpoints", q.subject("checkpoint.*")),
	}
}

type streams struct{ input, journal, checkpoints jetstream.Stream }

// CreateInput makes sure that q can take input before its machine has ever run.
func CreateInput(ctx context.Context, js jetstream.JetStream, q Queue) error {
	_, err := openStream(ctx, js, q.Streams()[0], true)
	return err
}

func (q Queue) open(ctx context.Context, js jetstream.JetStream, create bool) (s streams, err error) {
	if limit := js.Conn().MaxPayload(); limit > 0 && limit < maxMessage {
		return s, hint.Wrap(fmt.Errorf("%w: the server's max_payload is %d bytes", ErrUnsafe, limit), "set max_payload to 1MB or more")
	}
	configs := q.Streams()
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
