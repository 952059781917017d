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
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
)

// maxMessage is NATS's default max_payload, which commits are sized for.
const maxMessage = 1 << 20

// duplicateWindow is the shortest that the server accepts. Message ids are never used here, and a longer window would let
// one writer's id suppress another's message.
const duplicateWindow = 100 * time.Millisecond

// Streams returns the settings of the input, the journal and the checkpoints, in that order.
func Streams(q machine.Queue) [3]jetstream.StreamConfig {
	stream := func(name string, subjects ...string) jetstream.StreamConfig {
		return jetstream.StreamConfig{
			Name: name, Subjects: subjects, Replicas: max(q.Replicas, 1), MaxBytes: q.MaxBytes,
			Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew, DenyDelete: true, Duplicates: duplicateWindow,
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

type streams struct{ input, journal, checkpoints link.Stream }

// CreateInput makes sure that q can take input before its machine has ever run.
func CreateInput(ctx context.Context, js jetstream.JetStream, q machine.Queue) error {
	_, err := openStream(ctx, js, Streams(q)[0], true)
	return err
}

func openStreams(ctx context.Context, js jetstream.JetStream, q machine.Queue, create bool) (s streams, err error) {
	if limit := js.Conn().MaxPayload(); limit > 0 && limit < maxMessage {
		err = fmt.Errorf("%w: the server's max_payload is %d bytes", ErrUnsafe, limit)
		return s, hint.Wrap(err, "set max_payload to 1MB or more")
	}
	configs := Streams(q)
	for i, stream := range []*link.Stream{&s.input, &s.journal, &s.checkpoints} {
		if *stream, err = openStream(ctx, js, configs[i], create); err != nil {
			return s, err
		}
	}
	return s, nil
}

func openStream(ctx context.Context, js jetstream.JetStream, c jetstream.StreamConfig, create bool) (link.Stream, error) {
	stream, err := link.OpenStream(ctx, js, c.Name)
	if create && errors.Is(err, jetstream.ErrStreamNotFound) {
		stream.Stream, err = link.Call(ctx, js.Conn(), requestTimeout, func(ctx context.Context) (jetstream.Stream, error) {
			return js.CreateStream(ctx, c)
		})
	}
	if err == nil {
		return stream, checkSafe(stream.CachedInfo().Config, c)
	}
	err = fmt.Errorf("stream %s: %w", c.Name, err)
	if remedy := remedies[errorCode(err)]; remedy != "" {
		err = hint.Wrap(err, "%s", remedy)
	}
	return stream, err
}

// remedies are hints for the errors in creating a stream that no retry will cure.
var remedies = map[jetstream.ErrorCode]string{
	10047: "give the account more storage, or serve with a smaller --max-bytes",
	10074: "this server is in no JetStream cluster: serve with --replicas 1",
	10113: "serve with --max-bytes SIZE",
	10122: "serve with a smaller --max-bytes",
}

// ErrUnsafe means that the server or a stream has a setting under which stored work could be lost or forged.
var ErrUnsafe = errors.New("unsafe setting")

func checkSafe(c, want jetstream.StreamConfig) error {
	lacksSubject := slices.ContainsFunc(want.Subjects, func(s string) bool { return !slices.Contains(c.Subjects, s) })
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
		{lacksSubject, "subjects must be " + strings.Join(want.Subjects, ", ")},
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
			err := fmt.Errorf("%w of stream %s: %s", ErrUnsafe, c.Name, rule.setting)
			return hint.Wrap(err, "change it with: nats stream edit %s", c.Name)
		}
	}
	return nil
}
