// Package documents keeps documents that are too large for a message, in a party's own object store.
package documents

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"path"
	"runtime"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/pip"
)

const (
	// chunkBytes is large, because each chunk is a synced write.
	chunkBytes = 512 << 10
	// collectBytes is the size from which a document is most of a process's memory, and is worth a collection.
	collectBytes = 16 << 20
	// transferTimeout replaces nats.go's 5 s for a whole object, in which a large one might never get through.
	transferTimeout = time.Minute
)

// ErrMissing means that the store has no such document.
var ErrMissing = errors.New("the document is not in the object store")

// A Name is a document's name in its store. The service copies an outgoing one only to the party that it names.
type Name string

// Outgoing names a document for a recipient.
func Outgoing(to agreement.Party, digest string) Name { return Name("to/" + string(to) + "/" + digest) }

// Incoming names a document from a sender.
func Incoming(from agreement.Party, digest string) Name {
	return Name("from/" + string(from) + "/" + digest)
}

// Value names a large value that the party's process engine holds by reference.
func Value(digest string) Name { return Name("value/" + digest) }

// A Store is one party's bucket, which is created by the first write.
type Store struct {
	JS       jetstream.JetStream
	Bucket   string
	Replicas int
}

// Put stores a document, unless it is already there.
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
	// The name contains the digest, so the bytes are the same. Writing them again would delete chunks that are being read.
	if info, err := bucket.GetInfo(ctx, string(name)); err == nil {
		return bucket.UpdateMeta(ctx, string(name), info.ObjectMeta) // restarts its retention period
	} else if !errors.Is(err, jetstream.ErrObjectNotFound) {
		return err
	}
	options := &jetstream.ObjectMetaOptions{ChunkSize: chunkBytes}
	_, err = bucket.Put(ctx, jetstream.ObjectMeta{Name: string(name), Opts: options}, r)
	return err
}

func (s Store) open(ctx context.Context, name Name) (*chunks, error) {
	bucket, err := s.JS.ObjectStore(ctx, s.Bucket)
	var info *jetstream.ObjectInfo
	if err == nil {
		info, err = bucket.GetInfo(ctx, string(name))
	}
	switch {
	case errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrObjectNotFound):
		return nil, ErrMissing
	case err != nil:
		return nil, err
	case info.Size > pip.MaxDocumentBytes:
		return nil, fmt.Errorf("document %s has %d bytes, and the limit is %d", name, info.Size, pip.MaxDocumentBytes)
	}
	stream, err := s.JS.Stream(ctx, s.Stream())
	next := uint64(1)
	return &chunks{info: info, left: int(info.Size), sum: sha256.New(), fetch: func() ([]byte, error) {
		msg, err := stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject("$O."+s.Bucket+".C."+info.NUID))
		if err != nil {
			return nil, fmt.Errorf("document %s: %w", name, err)
		}
		next = msg.Sequence + 1
		return msg.Data, nil
	}}, err
}

// Get returns a document.
func (s Store) Get(ctx context.Context, name Name) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	object, err := s.open(ctx, name)
	if err != nil {
		return nil, err
	}
	if object.left > collectBytes {
		runtime.GC() // the previous step's copy is garbage, and the collector would let three pile up
	}
	body := bytes.NewBuffer(make([]byte, 0, object.left+bytes.MinRead))
	_, err = body.ReadFrom(object)
	return body.Bytes(), err
}

// Fetch returns a document that another party has addressed to this one. The first time, it asks the service, on the
// subject query, to copy the document into this store.
func (s Store) Fetch(ctx context.Context, query string, from agreement.Party, digest string) ([]byte, error) {
	name := Incoming(from, digest)
	if body, err := s.Get(ctx, name); !errors.Is(err, ErrMissing) {
		return body, err
	}
	if _, err := rpc.Fetch.Ask(ctx, s.JS.Conn(), query, payload.FetchRequest{From: string(from), Digest: digest}); err != nil {
		return nil, fmt.Errorf("fetch the document: %w", err)
	}
	return s.Get(ctx, name)
}

// Copy streams a document into another store.
func (s Store) Copy(ctx context.Context, name Name, target Store, as Name) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	object, err := s.open(ctx, name)
	if err != nil {
		return err
	}
	return target.put(ctx, as, object)
}

// Prune removes the documents that were last stored before a time, except those with a digest in keep.
func (s Store) Prune(ctx context.Context, before time.Time, keep map[string]bool) (removed int, err error) {
	bucket, err := s.JS.ObjectStore(ctx, s.Bucket)
	var objects []*jetstream.ObjectInfo
	if err == nil {
		objects, err = bucket.List(ctx)
	}
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrNoObjectsFound) {
		return 0, nil
	}
	for _, object := range objects {
		if keep[path.Base(object.Name)] || !object.ModTime.Before(before) {
			continue
		}
		// It may have been stored again since the list was made.
		if object, err = bucket.GetInfo(ctx, object.Name); err == nil && object.ModTime.Before(before) {
			err, removed = bucket.Delete(ctx, object.Name), removed+1
		}
		if err != nil {
			break
		}
	}
	return removed, err
}

// Stream is the name of the store's stream.
func (s Store) Stream() string { return "OBJ_" + s.Bucket }

// chunks reads an object one chunk at a time, and verifies it at its end.
// nats.go's own reader is not used: it cannot be cancelled while it waits, and it prefetches the whole object.
type chunks struct {
	info  *jetstream.ObjectInfo
	fetch func() ([]byte, error)
	chunk []byte
	left  int
	sum   hash.Hash
}

func (c *chunks) Read(p []byte) (n int, err error) {
	if len(c.chunk) == 0 && c.left == 0 {
		if jetstream.GetObjectDigestValue(c.sum) != c.info.Digest {
			return 0, jetstream.ErrDigestMismatch
		}
		return 0, io.EOF
	}
	if len(c.chunk) == 0 {
		if c.chunk, err = c.fetch(); err != nil {
			return 0, err
		}
		c.left -= len(c.chunk)
		if c.left < 0 {
			return 0, errors.New("the document is longer than its store says")
		}
		c.sum.Write(c.chunk)
	}
	n = copy(p, c.chunk)
	c.chunk = c.chunk[n:]
	return n, nil
}
