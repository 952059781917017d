// Package documents keeps documents that are too large for a message, in a party's own object store.
package documents

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/pip"
)

const (
	// chunkBytes is large, because each chunk is a synced write.
	chunkBytes = 512 << 10
	// transferTimeout replaces nats.go's 5 s for a whole object, in which a large one might never get through.
	transferTimeout = time.Minute
)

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
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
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
	if _, err := bucket.GetInfo(ctx, string(name)); !errors.Is(err, jetstream.ErrObjectNotFound) {
		return err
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
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	object, size, err := s.open(ctx, name)
	if err != nil {
		return nil, err
	}
	body := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = body.ReadFrom(&boundedReader{object, size})
	return body.Bytes(), errors.Join(err, object.Close())
}

// Copy streams a document into another store.
func (s Store) Copy(ctx context.Context, name Name, target Store, as Name) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	object, size, err := s.open(ctx, name)
	if err != nil {
		return err
	}
	return errors.Join(target.put(ctx, as, &boundedReader{object, size}), object.Close())
}

// A boundedReader reads an object to its end, where its checksum is verified, and fails if it is longer than it claims.
type boundedReader struct {
	io.Reader
	left int
}

func (b *boundedReader) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.left -= n; b.left < 0 {
		return 0, errors.New("the document is longer than its store says")
	}
	return n, err
}
