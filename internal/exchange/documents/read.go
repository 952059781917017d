package documents

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/link"
)

// errReplaced means that an object was stored anew while it was being read.
var errReplaced = errors.New("the document was replaced meanwhile: try again")

// read gives take an object's chunks, and verifies the whole at its end. After a cut it goes on with the next chunk.
func (b bucket) read(ctx context.Context, o object, take func([]byte) error) error {
	if o.Size > MaxMessageBytes {
		return fmt.Errorf("document %s has %d bytes, and the limit is %d", o.Name, o.Size, MaxMessageBytes)
	}
	sum := sha256.New()
	for next, size, chunks := uint64(1), uint64(0), uint64(0); size < o.Size; chunks++ {
		msg, err := persist(ctx, func() (*jetstream.RawStreamMsg, error) { return b.chunk(ctx, o, next, chunks) })
		if errors.Is(err, ErrMissing) {
			return b.confirmDamage(ctx, o, "a part is missing")
		} else if err != nil {
			return fmt.Errorf("document %s: %w", o.Name, err)
		}
		next, size = msg.Sequence+1, size+uint64(len(msg.Data))
		if size > o.Size {
			return b.confirmDamage(ctx, o, "it is too long")
		}
		sum.Write(msg.Data)
		if err := take(msg.Data); err != nil {
			return err
		}
	}
	if jetstream.GetObjectDigestValue(sum) != o.Digest {
		return b.confirmDamage(ctx, o, "it does not have its digest")
	}
	return nil
}

// chunk returns an object's first chunk from a sequence on. So many have been read before it.
func (b bucket) chunk(ctx context.Context, o object, from, before uint64) (*jetstream.RawStreamMsg, error) {
	subject := b.chunkSubject(o.NUID)
	size := int(min(o.Size, chunkBytes))
	msg, err := link.Chunk(ctx, b.stream.Conn, size, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return b.stream.Stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
	})
	if !errors.Is(err, jetstream.ErrMsgNotFound) {
		return msg, err
	}
	if b.stream.CachedInfo().Config.Replicas > 1 {
		if n, err := b.count(ctx, subject); err != nil || n > before && n == uint64(o.Chunks) {
			return nil, cmp.Or(err, errBehind)
		}
	}
	return nil, ErrMissing
}

// confirmDamage returns ErrDamaged, unless the object has been removed or replaced under its reader.
func (b bucket) confirmDamage(ctx context.Context, o object, how string) error {
	now, err := b.find(ctx, Name(o.Name))
	switch {
	case err != nil:
		return err
	case now.sequence != o.sequence:
		return errReplaced
	}
	return damaged(Name(o.Name), how)
}
