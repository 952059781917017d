// Package documents keeps documents that are too large for a message, in a party's own object store.
package documents

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/cache"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/pip"
)

const (
	// collectBytes is the size from which a document is most of a process's memory, and is worth a collection.
	collectBytes = 16 << 20
	// cacheBytes is room for the largest document.
	cacheBytes = pip.MaxDocumentBytes + 1<<20
)

// The service sends these errors' texts to the party that fetches a document.
var (
	// ErrMissing means that the store has no such document.
	ErrMissing = errors.New("the document is not in the object store")
	// ErrDamaged means that the store had the document, and can no longer return it.
	ErrDamaged = errors.New("the hub's storage has damaged the document")
	// ErrNoRoom means that the store is full. It is a passing fault.
	ErrNoRoom = errors.New("the hub has no room for the document")
)

// A Name is a document's name in its store. The service copies an outgoing one only to the party that it names.
type Name string

// Outgoing names a document for a recipient.
func Outgoing(to agreement.Party, digest string) Name { return Name("to/" + string(to) + "/" + digest) }

// Incoming names a document from a sender.
func Incoming(from agreement.Party, digest string) Name {
	return Name("from/" + string(from) + "/" + digest)
}

// Value names a large value that the party's process engine or its bridge holds by reference.
func Value(digest string) Name { return Name("value/" + digest) }

// A Store is one party's bucket, which is created by the first write.
type Store struct {
	JS       jetstream.JetStream
	Bucket   string
	Replicas int

	recent *cache.Cache[Name, []byte] // may be nil
}

// WithCache returns a store that keeps in memory the documents that have lately crossed a slow link. One document is read
// several times: to validate it, to handle it, and at the end.
func (s Store) WithCache() Store {
	s.recent = cache.New[Name, []byte](func() int { return cacheBytes })
	return s
}

func (s Store) remember(name Name, body []byte) {
	if s.recent != nil && link.Slow(s.JS.Conn()) {
		s.recent.Add(name, bytes.Clone(body), len(body))
	}
}

// Stream is the name of the store's stream.
func (s Store) Stream() string { return "OBJ_" + s.Bucket }

type progressKey struct{}

// WithProgress returns a context under which Put reports how many bytes are stored.
func WithProgress(ctx context.Context, report func(done, total int64)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// Put stores a document, unless it is already there. After an error, any process's next Put goes on where this one ended.
func (s Store) Put(ctx context.Context, name Name, body []byte) error {
	b, err := s.open(ctx, true)
	if err != nil {
		return err
	}
	report, _ := ctx.Value(progressKey{}).(func(done, total int64))
	sum := sha256.New()
	sum.Write(body)
	err = b.write(ctx, name, uint64(len(body)), jetstream.GetObjectDigestValue(sum), func(take func([]byte) error) error {
		done := 0
		for part := range slices.Chunk(body, chunkBytes) {
			if err := take(part); err != nil {
				return err
			}
			done += len(part)
			if report != nil {
				report(int64(done), int64(len(body)))
			}
		}
		return nil
	})
	if err == nil {
		s.remember(name, body)
	}
	return err
}

// Get returns a document.
func (s Store) Get(ctx context.Context, name Name) ([]byte, error) {
	return s.get(ctx, name, false, protocol.MaxStoredBytes)
}

// MaxMessageBytes bounds what a bridge stores: a document in its transport's form.
const MaxMessageBytes = 96 << 20

// GetMessage is Get for a bridge's message.
func (s Store) GetMessage(ctx context.Context, name Name) ([]byte, error) {
	return s.get(ctx, name, false, MaxMessageBytes)
}

// get removes a damaged document if that is only a copy.
func (s Store) get(ctx context.Context, name Name, isCopy bool, limit uint64) ([]byte, error) {
	if s.recent != nil {
		if body, ok := s.recent.Get(name); ok {
			return bytes.Clone(body), nil
		}
	}
	b, err := s.open(ctx, false)
	if err != nil {
		return nil, err
	}
	var body []byte
	o, err := b.verified(ctx, name, func(o object) error {
		if o.Size > limit {
			return fmt.Errorf("document %s has %d bytes, and %w", name, o.Size, ErrTooLarge)
		}
		if o.Size > collectBytes {
			runtime.GC() // the previous step's copy is garbage, and the collector would let three pile up
		}
		body = make([]byte, 0, o.Size)
		return b.read(ctx, o, func(chunk []byte) error {
			body = append(body, chunk...)
			return nil
		})
	})
	if isCopy && errors.Is(err, ErrDamaged) {
		return nil, cmp.Or(b.remove(ctx, name, o.NUID), ErrMissing)
	} else if err != nil {
		return nil, err
	}
	s.remember(name, body)
	return body, nil
}

// verified finds an object and has read read it. If it is damaged, it is marked, so that the next Put replaces it.
func (b bucket) verified(ctx context.Context, name Name, read func(object) error) (o object, err error) {
	// Each chunk comes from any replica, and only one of those may be damaged or behind.
	for tries := b.stream.CachedInfo().Config.Replicas; ; tries-- {
		if o, err = b.find(ctx, name); err == nil {
			err = read(o)
		}
		if tries <= 0 || !errors.Is(err, ErrDamaged) && !errors.Is(err, errReplaced) {
			break
		}
	}
	if errors.Is(err, ErrDamaged) && o.sequence != 0 && o.Metadata[damagedKey] == "" {
		o.Metadata = map[string]string{damagedKey: "true"}
		_ = b.describe(ctx, o, jetstream.WithExpectLastSequencePerSubject(o.sequence)) // or else the next reader tries
	}
	return o, err
}

// Fetch returns a document that another party has addressed to this one. If this store has no whole copy, it asks the
// service for one, on the subject query. ErrMissing and ErrDamaged are about the sender's store, and
// ErrNoRoom is about this one.
func (s Store) Fetch(ctx context.Context, query string, from agreement.Party, digest string) ([]byte, error) {
	name := Incoming(from, digest)
	if body, err := s.get(ctx, name, true, protocol.MaxStoredBytes); !errors.Is(err, ErrMissing) {
		return body, err
	}
	// The question is repeated, since a service that dies never answers it. A repeat joins the copying that is under way.
	err := patience.Do(ctx, func() error {
		_, err := rpc.Fetch.Ask(ctx, s.JS.Conn(), query, payload.FetchRequest{From: string(from), Digest: digest})
		if rpc.IsFinal(err) {
			return retry.Permanent(err)
		}
		if err != nil && strings.Contains(err.Error(), ErrNoRoom.Error()) { // the caller reports it, and tries again
			return retry.Permanent(ErrNoRoom)
		}
		return err
	})
	if refusal, ok := errors.AsType[*rpc.Error](err); ok && refusal.Final {
		for _, known := range []error{ErrDamaged, ErrMissing} {
			if strings.HasPrefix(refusal.Message, known.Error()) {
				err = known
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("fetch the document: %w", err)
	}
	body, err := s.get(ctx, name, true, protocol.MaxStoredBytes)
	if errors.Is(err, ErrMissing) {
		err = errors.New("the hub's copy of the document is not whole: try again")
	}
	return body, err
}

// Copy streams a document into another store.
func (s Store) Copy(ctx context.Context, name Name, target Store, as Name) error {
	from, err := s.open(ctx, false)
	if err != nil {
		return err
	}
	_, err = from.verified(ctx, name, func(o object) error {
		to, err := target.open(ctx, true)
		if err != nil {
			return err
		}
		return to.write(ctx, as, o.Size, o.Digest, func(take func([]byte) error) error { return from.read(ctx, o, take) })
	})
	return err
}

// Prune removes the documents that were last stored before a time, except those with a digest in keep. It also removes
// uploads that were left unfinished before then.
func (s Store) Prune(ctx context.Context, before time.Time, keep map[string]bool) (removed int, err error) {
	b, err := s.open(ctx, false)
	if errors.Is(err, ErrMissing) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	state, err := b.stream.LeaderState(ctx, jetstream.WithSubjectFilter(b.metaSubject("*")))
	if err != nil {
		return 0, err
	}
	inUse := map[string]bool{}
	for subject := range state.Subjects {
		name, _ := base64.URLEncoding.DecodeString(strings.TrimPrefix(subject, b.metaSubject(""))) // junk is then not found
		o, err := b.find(ctx, Name(name))
		switch {
		case errors.Is(err, ErrMissing) || errors.Is(err, ErrDamaged):
		case err != nil:
			return removed, err
		case keep[path.Base(o.Name)] || !o.ModTime.Before(before):
			inUse[o.NUID] = true
		default:
			if err := b.remove(ctx, Name(name), o.NUID); err != nil {
				return removed, err
			}
			removed++
		}
	}
	return removed, b.freeAbandoned(ctx, before, inUse)
}
