package documents_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLargeDocumentReachesOnlyItsAddresseesStore(t *testing.T) {
	t.Parallel()
	ctx, nc := hubtest.Context(t), hubtest.Start(t).Connect()
	js, err := jetstream.New(nc)
	check(t, err)
	buyer, seller := documents.Store{JS: js, Bucket: "syn_documents_buyer"}, documents.Store{JS: js, Bucket: "syn_documents_seller"}
	body := make([]byte, 2<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	if _, err := seller.Get(ctx, documents.Incoming("buyer", "d")); !errors.Is(err, documents.ErrMissing) {
		t.Errorf("before the fetch: got %v, want ErrMissing", err)
	}
	check(t, buyer.Put(ctx, documents.Outgoing("seller", "d"), body))
	check(t, buyer.Put(ctx, documents.Outgoing("seller", "d"), body))

	request := payload.FetchRequest{From: "buyer", Digest: "d"}
	if _, err := rpc.Fetch.Ask(ctx, nc, "syn.query.shipper.fetch", request); err == nil {
		t.Error("another party fetched it")
	}
	for range 2 {
		_, err := rpc.Fetch.Ask(ctx, nc, "syn.query.seller.fetch", request)
		check(t, err)
	}
	if got, err := seller.Get(ctx, documents.Incoming("buyer", "d")); err != nil || !bytes.Equal(got, body) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestDamagedDocumentIsNeitherReturnedNorCopied(t *testing.T) {
	t.Parallel()
	ctx := hubtest.Context(t)
	js, err := jetstream.New(hubtest.Broker(t).Connect())
	check(t, err)
	source, target := documents.Store{JS: js, Bucket: "source"}, documents.Store{JS: js, Bucket: "target"}
	check(t, source.Put(ctx, "d", []byte("pay 100")))
	stream, err := js.Stream(ctx, "OBJ_source")
	check(t, err)
	chunk, err := stream.GetMsg(ctx, 1)
	check(t, err)
	check(t, stream.DeleteMsg(ctx, 1))
	_, err = js.Publish(ctx, chunk.Subject, []byte("pay 900"))
	check(t, err)

	if got, err := source.Get(ctx, "d"); err == nil {
		t.Errorf("got %q", got)
	}
	if err := source.Copy(ctx, "d", target, "d"); err == nil {
		t.Error("it was copied")
	}
	if _, err := target.Get(ctx, "d"); !errors.Is(err, documents.ErrMissing) {
		t.Errorf("the copy: got %v, want ErrMissing", err)
	}
}
