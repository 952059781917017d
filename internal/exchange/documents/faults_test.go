package documents_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/shaper"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

const chunk = 256 << 10

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func random(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	return body
}

func storeOf(party string, nc *nats.Conn) documents.Store {
	return documents.Store{JS: must(jetstream.New(nc)), Bucket: "syn_documents_" + party}
}

func slow(t *testing.T) context.Context {
	if testing.Short() {
		t.Skip("skipped: waiting for a fault to pass takes seconds")
	}
	t.Parallel()
	return hubtest.Context(t)
}

// holds also reads with nats.go, since the format must stay the object store's.
func holds(t *testing.T, s documents.Store, name documents.Name, want []byte) {
	t.Helper()
	ctx := hubtest.Context(t)
	if got, err := s.Get(ctx, name); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes of %d, %v", len(got), len(want), err)
	}
	if got, err := must(s.JS.ObjectStore(ctx, s.Bucket)).GetBytes(ctx, string(name)); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("nats.go got %d bytes of %d, %v", len(got), len(want), err)
	}
}

func messages(t *testing.T, s documents.Store) uint64 {
	return must(s.JS.Stream(t.Context(), s.Stream())).CachedInfo().State.Msgs
}

// putPart begins an upload, and gives it up after so many chunks.
func putPart(t *testing.T, s documents.Store, name documents.Name, body []byte, chunks int64) {
	t.Helper()
	ctx, cancel := context.WithCancel(hubtest.Context(t))
	defer cancel()
	ctx = documents.WithProgress(ctx, func(done, _ int64) {
		if done == chunks*chunk {
			cancel()
		}
	})
	if err := s.Put(ctx, name, body); !errors.Is(err, context.Canceled) {
		t.Fatalf("the upload ended with %v", err)
	}
}

// spoil replaces the chunks of an object with others, or with none.
func spoil(t *testing.T, s documents.Store, name documents.Name, chunks ...[]byte) {
	ctx := hubtest.Context(t)
	subject := "$O." + s.Bucket + ".C." + must(must(s.JS.ObjectStore(ctx, s.Bucket)).GetInfo(ctx, string(name))).NUID
	check(t, must(s.JS.Stream(ctx, s.Stream())).Purge(ctx, jetstream.WithPurgeSubject(subject)))
	for _, data := range chunks {
		must(s.JS.Publish(ctx, subject, data))
	}
}

func TestAnotherProcessResumesAnUpload(t *testing.T) {
	t.Parallel()
	hub, body := hubtest.Broker(t), random(8*chunk)
	first := storeOf("buyer", hub.Connect())
	putPart(t, first, "d", body, 6)
	if _, err := first.Get(t.Context(), "d"); !errors.Is(err, documents.ErrMissing) {
		t.Errorf("an unfinished upload gave %v", err)
	}
	nc, proxy := hub.ConnectSlowly(shaper.Shape{})
	check(t, storeOf("buyer", nc).Put(hubtest.Context(t), "d", body))
	if sent := proxy.Up.Bytes(); sent > 4*chunk {
		t.Errorf("%d bytes were sent for the last two chunks", sent)
	}
	holds(t, first, "d", body)
}

func TestAChunkIsStoredOnceIfItsAckIsLost(t *testing.T) {
	ctx, proxy, body := slow(t), hubtest.Broker(t).Link(), random(3*chunk)
	s := storeOf("buyer", proxy.Connect())
	lost := proxy.At(hubtest.Drop, hubtest.ReplyTo(func(m hubtest.Message) bool {
		return bytes.Equal(m.Data, body[chunk:2*chunk])
	}))
	check(t, s.Put(ctx, "d", body))
	hubtest.Receive(t, "the lost ack", lost)
	holds(t, s, "d", body)
}

func TestWritersOfOneDocumentShareItsChunks(t *testing.T) {
	t.Parallel()
	hub, body, done := hubtest.Broker(t), random(6*chunk+1), make(chan error)
	for range 4 {
		s := storeOf("buyer", hub.Connect())
		go func() { done <- s.Put(t.Context(), "d", body) }()
	}
	for range 4 {
		check(t, hubtest.Receive(t, "a writer", done))
	}
	s := storeOf("buyer", hub.Connect())
	holds(t, s, "d", body)
	if n := messages(t, s); n != 7+1 {
		t.Errorf("the store has %d messages", n)
	}
}

func TestACutDownloadResumesAndIsThenKept(t *testing.T) {
	ctx, hub, body := slow(t), hubtest.Broker(t), random(8*chunk)
	check(t, storeOf("buyer", hub.Connect()).Put(ctx, "d", body))
	nc, proxy := hub.ConnectSlowly(shaper.Shape{Rate: 2 << 20, RoundTrip: 60 * time.Millisecond})
	s, done := storeOf("buyer", nc).WithCache(), make(chan []byte)
	go func() { done <- must(s.Get(ctx, "d")) }()
	hubtest.Eventually(t, "half has arrived", func() bool { return proxy.Down.Bytes() > len(body)/2 })
	proxy.Cut()
	got := hubtest.Receive(t, "the document", done)
	if !bytes.Equal(got, body) {
		t.Error("the document differs")
	}
	clear(got) // a handler may change what it is given
	if !bytes.Equal(must(s.Get(ctx, "d")), body) || proxy.Down.Bytes() > len(body)+2*chunk {
		t.Errorf("reading it twice moved %d bytes for %d", proxy.Down.Bytes(), len(body))
	}
}

func TestAnUploadOutlastsARestartOfTheStoresLeader(t *testing.T) {
	ctx, hub, body := slow(t), hubtest.Cluster(t), random(12*chunk)
	s := storeOf("buyer", hub.Connect())
	s.Replicas = 3
	check(t, s.Put(ctx, "first", []byte("creates the store")))
	leader := int(must(s.JS.Stream(ctx, s.Stream())).CachedInfo().Cluster.Leader[len("node")] - '0')
	reached, done := make(chan struct{}), make(chan error)
	go func() {
		done <- s.Put(documents.WithProgress(ctx, func(done, _ int64) {
			if done == 2*chunk {
				close(reached)
			}
		}), "d", body)
	}()
	hubtest.Receive(t, "two chunks", reached)
	hub.StopNode(leader)
	hub.StartNode(leader)
	check(t, hubtest.Receive(t, "the upload", done))
	for range 3 { // any replica may answer, even the one that is behind
		if got, err := s.Get(ctx, "d"); err != nil || !bytes.Equal(got, body) {
			t.Fatalf("got %d bytes, %v", len(got), err)
		}
	}
}

func TestARefusedUploadLeavesNothingAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	ctx, s, body := hubtest.Context(t), storeOf("buyer", hubtest.Broker(t).Connect()), random(4*chunk)
	must(s.JS.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: s.Bucket, MaxBytes: 3 * chunk}))
	for range 2 {
		if err := s.Put(ctx, "d", body); !strings.Contains(hint.Of(err), "--max-bytes") || messages(t, s) != 0 {
			t.Fatalf("got %v, and %d messages stay", err, messages(t, s))
		}
	}
	must(s.JS.UpdateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: s.Bucket, MaxBytes: 5 * chunk}))
	check(t, s.Put(ctx, "d", body))
	holds(t, s, "d", body)
}

func TestWhatAnEarlierReleaseStoredIsVerifiedBeforeItIsReused(t *testing.T) {
	t.Parallel()
	ctx, s, body := hubtest.Context(t), storeOf("buyer", hubtest.Broker(t).Connect()), []byte("pay 100")
	old := must(s.JS.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: s.Bucket}))
	for _, name := range []string{"whole", "wrong", "empty"} {
		must(old.PutBytes(ctx, name, body))
	}
	spoil(t, s, "wrong", []byte("pay 900"))
	spoil(t, s, "empty")
	for _, name := range []documents.Name{"whole", "wrong", "empty"} {
		check(t, s.Put(ctx, name, body))
		holds(t, s, name, body)
	}
	if n := messages(t, s); n != 3*2 {
		t.Errorf("the store has %d messages", n)
	}
}

func TestADamagedCopyIsFetchedAgainAndADamagedOriginalIsReplaced(t *testing.T) {
	t.Parallel()
	ctx, nc, body := hubtest.Context(t), hubtest.Start(t).Connect(), []byte("pay 100")
	buyer, seller := storeOf("buyer", nc), storeOf("seller", nc)
	original, copied := documents.Outgoing("seller", "d"), documents.Incoming("buyer", "d")
	fetch := func(want error) {
		t.Helper()
		got, err := seller.Fetch(ctx, "syn.query.seller.fetch", "buyer", "d")
		if !errors.Is(err, want) || err == nil && !bytes.Equal(got, body) {
			t.Fatalf("got %q and %v, want %v", got, err, want)
		}
	}
	fetch(documents.ErrMissing)
	check(t, buyer.Put(ctx, original, body))
	fetch(nil)
	spoil(t, seller, copied, []byte("pay 900"))
	fetch(nil)
	spoil(t, seller, copied)
	spoil(t, buyer, original, []byte("pay 900"))
	fetch(documents.ErrDamaged)
	check(t, buyer.Put(ctx, original, body))
	fetch(nil)
}

func TestAFetchWhoseQuestionIsLostAsksAgain(t *testing.T) {
	ctx, hub := slow(t), hubtest.Start(t)
	check(t, storeOf("buyer", hub.Connect()).Put(ctx, documents.Outgoing("seller", "d"), []byte("pay 100")))
	proxy := hub.Link()
	lost := proxy.At(hubtest.Drop, hubtest.Publishing(".fetch"))
	got, err := storeOf("seller", proxy.Connect()).Fetch(ctx, "syn.query.seller.fetch", "buyer", "d")
	if string(got) != "pay 100" {
		t.Errorf("got %q, %v", got, err)
	}
	hubtest.Receive(t, "the lost question", lost)
}

func TestPruneFreesOnlyTheUploadsThatWereAbandoned(t *testing.T) {
	t.Parallel()
	ctx, s, body := hubtest.Context(t), storeOf("buyer", hubtest.Broker(t).Connect()), random(2*chunk)
	check(t, s.Put(ctx, "value/kept", body))
	must(must(s.JS.ObjectStore(ctx, s.Bucket)).PutBytes(ctx, "value/older", []byte("from 0.1.0")))
	must(s.JS.Publish(ctx, "$O."+s.Bucket+".C.leftBehindByRelease010", []byte("a chunk")))
	putPart(t, s, "abandoned", body, 1)
	before := time.Now()
	putPart(t, s, "under way", body, 1)
	must(s.Prune(ctx, before, map[string]bool{"kept": true, "older": true}))
	holds(t, s, "value/kept", body)
	holds(t, s, "value/older", []byte("from 0.1.0"))
	if n := messages(t, s); n != 3+2+1 {
		t.Errorf("the store has %d messages", n)
	}
}
