// Package documents keeps documents that are too large for a message, in a party's own object store.
package documents

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/pip"
)

// chunkBytes is large, because each chunk is a synced write.
const chunkBytes = 512 << 10

// ErrMissing means that the store has no such document.
var ErrMissing = errors.New("the document is not in the object store")

// A Name is a document's name in its store. Only its addressee can have an outgoing one fetched.
type Name string

// Outgoing names a document for a recipient.
func Outgoing(to agreement.Party, digest string) Name { return Name("to/" + string(to) + "/" + digest) }

// Incoming names a document from a sender.
func Incoming(from agreement.Party, digest string) Name {
	return Name("from/" + string(from) + "/" + digest)
}

// A Store is one party's bucket, which is created by the first write.
type Store struct {
	JS       jetstream.JetStream
	Bucket   string
	Replicas int
}

// Put stores a document, unless it is there.
func (s Store) Put(ctx context.Context, name Name, body []byte) error {
	return s.put(ctx, name, bytes.NewReader(body))
}

func (s Store) put(ctx context.Context, name Name, r io.Reader) error {
	bucket, err := s.JS.ObjectStore(ctx, s.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = s.JS.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: s.Bucket, Replicas: s.Replicas})
	}
	if err != nil {
		return fmt.Errorf("object store %s: %w", s.Bucket, err)
	}
	// The name holds the digest. Writing it again would pull the chunks from under a reader.
	if _, err := bucket.GetInfo(ctx, string(name)); err == nil {
		return nil
	}
	_, err = bucket.Put(ctx, jetstream.ObjectMeta{Name: string(name), Opts: &jetstream.ObjectMetaOptions{ChunkSize: chunkBytes}}, r)
	return err
}

func (s Store) open(ctx context.Context, name Name) (jetstream.ObjectResult, int, error) {
	bucket, err := s.JS.ObjectStore(ctx, s.Bucket)
	var object jetstream.ObjectResult
	if err == nil {
		object, err = bucket.Get(ctx, string(name))
	}
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, 0, ErrMissing
	} else if err != nil {
		return nil, 0, err
	}
	info, err := object.Info()
	if err == nil && info.Size > pip.MaxDocumentBytes {
		err = fmt.Errorf("document %s has %d bytes, and the limit is %d", name, info.Size, pip.MaxDocumentBytes)
	}
	if err != nil {
		return nil, 0, errors.Join(err, object.Close())
	}
	return object, int(info.Size), nil
}

// Get returns a document.
func (s Store) Get(ctx context.Context, name Name) ([]byte, error) {
	object, size, err := s.open(ctx, name)
	if err != nil {
		return nil, err
	}
	body := make([]byte, size)
	_, err = io.ReadFull(object, body)
	return body, errors.Join(err, object.Close())
}

// Copy streams a document into another store.
func (s Store) Copy(ctx context.Context, name Name, target Store, as Name) error {
	object, size, err := s.open(ctx, name)
	if err != nil {
		return err
	}
	return errors.Join(target.put(ctx, as, io.LimitReader(object, int64(size))), object.Close())
}
