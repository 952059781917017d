package documents

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/link"
)

const (
	// chunkBytes takes two seconds at 1 Mbit/s, which is what a cut loses and a commit waits. Smaller chunks would cost more
	// round trips, and more synced writes.
	chunkBytes = 256 << 10
	// endHeader says how many bytes and how many chunks of the object are stored with this one.
	endHeader = "Syn-End"
	// damagedKey marks, in its metadata, an object that a reader has found damaged.
	damagedKey = "damaged"
	// abandonedAfter is when an unfinished upload gives way to one that finds the store full.
	abandonedAfter = time.Hour
)

var errRestart = errors.New("the stored part of the document was removed meanwhile: try again")

// A source gives take the bytes of a document, in order.
type source func(take func([]byte) error) error

// write stores a document of a size and a digest, unless it is already there and whole. Each chunk is acknowledged before
// the next is sent, and the metadata comes last. So an object that can be found is complete.
func (b bucket) write(ctx context.Context, name Name, size uint64, digest string, from source) error {
	switch old, err := b.findWhole(ctx, name, digest); {
	case err == nil:
		return b.describe(ctx, old) // restarts its retention period
	case errors.Is(err, ErrDamaged):
		if err := b.remove(ctx, name, old.NUID); err != nil {
			return err
		}
	case !errors.Is(err, ErrMissing):
		return err
	}
	u := &upload{bucket: b, subject: b.chunkSubject(name.token())}
	err := from(func(data []byte) error { return u.add(ctx, data) })
	if err == nil {
		err = u.check(ctx, size)
	}
	if err == nil {
		o := object{ObjectInfo: jetstream.ObjectInfo{NUID: name.token(), Size: size, Chunks: u.chunks, Digest: digest}}
		o.Name, o.Opts = string(name), &jetstream.ObjectMetaOptions{ChunkSize: chunkBytes}
		err = b.describe(ctx, o)
	}
	// After any other error the chunks stay, and the next try goes on from them.
	full := errorCode(err) == errStoreFailed
	if full || errors.Is(err, ErrDamaged) || errors.Is(err, errRestart) {
		if _, missing := b.find(ctx, name); errors.Is(missing, ErrMissing) { // or else another writer has finished it
			err = errors.Join(err, b.purge(ctx, u.subject))
		}
	}
	if full {
		err = errors.Join(err, b.freeAbandoned(ctx, time.Now().Add(-abandonedAfter), nil))
	}
	return err
}

// findWhole is find for an object that is to be reused.
func (b bucket) findWhole(ctx context.Context, name Name, digest string) (object, error) {
	o, err := b.find(ctx, name)
	switch {
	case err != nil:
		return o, err
	case o.Digest != digest || o.Metadata[damagedKey] != "":
		return o, ErrDamaged
	case o.NUID != name.token(): // release 0.1.0 may have stored wrong bytes
		return o, b.read(ctx, o, func([]byte) error { return nil })
	}
	n, err := persist(ctx, func() (uint64, error) { return b.count(ctx, b.chunkSubject(o.NUID)) })
	if err == nil && n != uint64(o.Chunks) {
		err = ErrDamaged
	}
	return o, err
}

// An upload appends chunks, each on condition that the last one is the one that it knows. So a repeated chunk is never
// stored twice, and writers of the same document continue each other's work.
type upload struct {
	bucket
	subject string
	offered uint64 // bytes
	written uint32 // the chunks that this upload has stored itself

	// These describe the last chunk that is known to be stored.
	sequence, stored uint64
	chunks           uint32
}

// add stores the document's next bytes, as far as they are not stored yet.
func (u *upload) add(ctx context.Context, data []byte) error {
	for part := range slices.Chunk(data, chunkBytes) {
		start := u.offered
		u.offered += uint64(len(part))
		for u.stored < u.offered {
			if u.stored < start {
				return errRestart
			}
			rest := part[u.stored-start:]
			if _, err := persist(ctx, func() (struct{}, error) { return struct{}{}, u.append(ctx, rest) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// append stores a chunk, or learns that another one is in its place.
func (u *upload) append(ctx context.Context, data []byte) error {
	msg := &nats.Msg{Subject: u.subject, Data: data, Header: nats.Header{endHeader: {fmt.Sprint(u.offered, u.chunks+1)}}}
	ack, err := link.Chunk(ctx, u.stream.Conn, len(data), func(ctx context.Context) (*jetstream.PubAck, error) {
		return u.publish(ctx, msg, jetstream.WithExpectLastSequencePerSubject(u.sequence))
	})
	if err == nil {
		u.sequence, u.stored, u.chunks = ack.Sequence, u.offered, u.chunks+1
		u.written++
		return nil
	}
	if code := errorCode(err); code != jetstream.JSErrCodeStreamWrongLastSequence && code != errSubjectBusy {
		return err
	}
	last, err := u.last(ctx, u.subject)
	switch {
	case errors.Is(err, ErrMissing) && u.sequence > 0:
		return retry.Permanent(errRestart)
	case errors.Is(err, ErrMissing) || err == nil && last.Sequence <= u.sequence:
		return errBehind
	case err != nil:
		return err
	}
	if _, err := fmt.Sscan(last.Header.Get(endHeader), &u.stored, &u.chunks); err != nil {
		return retry.Permanent(errRestart)
	}
	u.sequence = last.Sequence
	return nil
}

// errSubjectBusy is a cluster's answer while another message on the subject is being replicated.
const errSubjectBusy jetstream.ErrorCode = 10164

// check makes sure that the chunks of earlier tries are all still there.
func (u *upload) check(ctx context.Context, size uint64) error {
	if u.stored == size && u.chunks == u.written {
		return nil
	}
	n, err := persist(ctx, func() (uint64, error) { return u.count(ctx, u.subject) })
	if err == nil && (u.stored != size || n != uint64(u.chunks)) {
		return errRestart
	}
	return err
}

// freeAbandoned removes the chunks of uploads that have no metadata, and were last continued before a time. Those of
// release 0.1.0 cannot be matched with their metadata by name. They are removed only if inUse lists the tokens of all objects.
func (b bucket) freeAbandoned(ctx context.Context, before time.Time, inUse map[string]bool) error {
	const randomToken = 22 // no name in base64 has this length
	state, err := b.stream.LeaderState(ctx, jetstream.WithSubjectFilter(">"))
	for subject := range state.Subjects {
		token, isChunk := strings.CutPrefix(subject, b.chunkSubject(""))
		if !isChunk || inUse[token] || state.Subjects[b.metaSubject(token)] > 0 || inUse == nil && len(token) == randomToken {
			continue
		}
		last, err := b.last(ctx, subject)
		if err == nil && last.Time.Before(before) {
			err = b.purge(ctx, subject)
		}
		if err != nil && !errors.Is(err, ErrMissing) {
			return err
		}
	}
	return err
}
