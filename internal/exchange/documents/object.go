package documents

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/link"
)

// Objects have the format of NATS's object store: chunks on one subject, and then their metadata on another. nats.go's
// own reader and writer are not used. Its writer reuses a buffer that it may still have to resend, and stores the metadata
// even if a chunk was refused. Its reader cannot be cancelled, and prefetches the whole object.

// patience is how long one step of a transfer is repeated. It outlasts an election. A transfer as a whole has no limit.
var patience = retry.Policy{MaxPause: 500 * time.Millisecond, Timeout: 20 * time.Second}

var errBehind = errors.New("a replica of the document store is behind")

// errStoreFailed is the server's answer when the stream or the disk is full.
const errStoreFailed jetstream.ErrorCode = 10077

func errorCode(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// persist repeats a step through passing faults.
func persist[T any](ctx context.Context, step func() (T, error)) (result T, err error) {
	err = patience.Do(ctx, func() (err error) {
		result, err = step()
		refusal, refused := errors.AsType[*jetstream.APIError](err)
		unavailable := refused && refusal.Code == 503 && refusal.ErrorCode != errStoreFailed
		if refused && !unavailable || errors.Is(err, ErrMissing) || errors.Is(err, nats.ErrConnectionClosed) {
			return retry.Permanent(err)
		}
		return err
	})
	return result, err
}

// A bucket is an opened store.
type bucket struct {
	Store
	stream link.Stream
}

func (s Store) open(ctx context.Context, create bool) (bucket, error) {
	stream, err := persist(ctx, func() (link.Stream, error) {
		stream, err := link.OpenStream(ctx, s.JS, s.Stream())
		if !create || !errors.Is(err, jetstream.ErrStreamNotFound) {
			return stream, err
		}
		_, err = link.Call(ctx, s.JS.Conn(), link.Timeout, func(ctx context.Context) (jetstream.ObjectStore, error) {
			return s.JS.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: s.Bucket, Replicas: s.Replicas})
		})
		if err != nil {
			return stream, err
		}
		return link.OpenStream(ctx, s.JS, s.Stream())
	})
	if !create && errors.Is(err, jetstream.ErrStreamNotFound) {
		return bucket{}, ErrMissing
	} else if err != nil {
		return bucket{}, fmt.Errorf("object store %s: %w", s.Bucket, err)
	}
	return bucket{s, stream}, nil
}

// token is a name as part of a subject. It also names the object's chunks, so that any process can resume an upload.
func (n Name) token() string { return base64.URLEncoding.EncodeToString([]byte(n)) }

func (s Store) metaSubject(token string) string  { return "$O." + s.Bucket + ".M." + token }
func (s Store) chunkSubject(token string) string { return "$O." + s.Bucket + ".C." + token }

// An object is a document's metadata. Its NUID is the token of its chunks, which release 0.1.0 chose at random.
type object struct {
	jetstream.ObjectInfo
	sequence uint64
}

// count asks the leader how many messages a subject has. Reads go to any replica, so only this can confirm a miss.
func (b bucket) count(ctx context.Context, subject string) (uint64, error) {
	state, err := b.stream.LeaderState(ctx, jetstream.WithSubjectFilter(subject))
	return state.Subjects[subject], err
}

// last returns the last message on a subject, or ErrMissing.
func (b bucket) last(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	return persist(ctx, func() (*jetstream.RawStreamMsg, error) {
		msg, err := b.stream.GetLastMsgForSubject(ctx, subject)
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return msg, err
		}
		if b.stream.CachedInfo().Config.Replicas > 1 {
			if n, err := b.count(ctx, subject); err != nil || n > 0 {
				return nil, cmp.Or(err, errBehind)
			}
		}
		return nil, ErrMissing
	})
}

func (b bucket) find(ctx context.Context, name Name) (o object, err error) {
	msg, err := b.last(ctx, b.metaSubject(name.token()))
	if err != nil {
		return o, err
	}
	if json.Unmarshal(msg.Data, &o.ObjectInfo) != nil {
		return o, damaged(name, "its metadata is unreadable")
	}
	if o.Deleted {
		return o, ErrMissing
	}
	o.Name, o.ModTime, o.sequence = string(name), msg.Time, msg.Sequence
	return o, nil
}

func damaged(name Name, how string) error { return fmt.Errorf("%w (%s: %s)", ErrDamaged, name, how) }

// describe stores an object's metadata in place of any earlier one.
func (b bucket) describe(ctx context.Context, o object, options ...jetstream.PublishOpt) error {
	o.Bucket, o.ModTime = b.Bucket, time.Time{}
	data, err := json.Marshal(o.ObjectInfo)
	if err != nil {
		return err
	}
	_, err = persist(ctx, func() (*jetstream.PubAck, error) {
		return link.Call(ctx, b.stream.Conn, link.Timeout, func(ctx context.Context) (*jetstream.PubAck, error) {
			header := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
			return b.publish(ctx, &nats.Msg{Subject: b.metaSubject(Name(o.Name).token()), Header: header, Data: data}, options...)
		})
	})
	return err
}

func (b bucket) publish(ctx context.Context, msg *nats.Msg, options ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	ack, err := b.JS.PublishMsg(ctx, msg, append(options, jetstream.WithRetryAttempts(0))...)
	if errorCode(err) == errStoreFailed {
		err = hint.Wrap(fmt.Errorf("%w: %w", ErrNoRoom, err),
			"its operator can raise --max-bytes or this party's quota, or free the disk; sending again is safe")
	}
	return ack, err
}

func (b bucket) purge(ctx context.Context, subject string) error {
	_, err := persist(ctx, func() (struct{}, error) {
		return struct{}{}, b.stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
	})
	return err
}

// remove takes the metadata first, so that it never describes chunks that are gone.
func (b bucket) remove(ctx context.Context, name Name, chunks string) error {
	if err := b.purge(ctx, b.metaSubject(name.token())); err != nil {
		return err
	}
	return b.purge(ctx, b.chunkSubject(cmp.Or(chunks, name.token())))
}
