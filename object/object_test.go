package object_test

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/object"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func open(t *testing.T, hub *hubtest.Hub) *object.Store {
	s := must(object.Open(hubtest.Context(t), hub.Connect(), object.Config{Party: "seller", Logger: hubtest.Logger(t)}))
	t.Cleanup(func() { s.Close() })
	return s
}

func order(id string) object.Ref { return object.Ref{Type: "order", ID: id} }

func lists(t *testing.T, objects iter.Seq2[*object.Object, error], want string) {
	t.Helper()
	var got []string
	for o, err := range objects {
		check(err)
		got = append(got, fmt.Sprintf("%s=%s %s v%d", o.ID, o.Value, o.State, o.Version))
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("listed %q, want %q", strings.Join(got, ", "), want)
	}
}

func refused(t *testing.T, err error, code agreement.Code) {
	t.Helper()
	if r, ok := errors.AsType[*agreement.Refusal](err); !ok || r.Code != code {
		t.Errorf("got %v, want a refusal as %s", err, code)
	}
}

func TestPrivateImagesAndLocksSurviveRestartsAndArePublishedTogether(t *testing.T) {
	if testing.Short() {
		t.Skip("it restarts the store")
	}
	t.Parallel()
	hub, ctx := hubtest.Start(t), hubtest.Context(t)
	s := open(t, hub)
	check(errors.Join(s.Put(ctx, order("changed"), []byte("1")), s.Put(ctx, order("gone"), []byte("1")), s.Put(ctx, order("locked"), []byte("1"))))
	tx := s.Transaction("T")
	check(errors.Join(
		tx.Put(ctx, order("changed"), []byte("2.50")), tx.Delete(ctx, order("gone")), tx.Lock(ctx, order("locked")),
		tx.Put(ctx, order("new"), []byte("3")), tx.Put(ctx, order("passing"), []byte("4")), tx.Delete(ctx, order("passing")),
	))
	began := must(tx.Status(ctx)).Began

	check(s.Close())
	hub.StopNode(0)
	hub.StartNode(0)
	s = open(t, hub)
	tx = s.Transaction("T")
	const before = "changed=1 public v1, gone=1 public v1, locked=1 public v1"
	lists(t, s.List(ctx, "order", ""), before)
	lists(t, s.Transaction("U").List(ctx, "order", ""), before)
	lists(t, tx.List(ctx, "Order", ""), "changed=2.50 modified v1, locked=1 public v1, new=3 created v0")
	if _, err := tx.Get(ctx, order("gone")); !errors.Is(err, object.ErrUnknown) {
		t.Errorf("its owner reads a deleted object: %v", err)
	}
	for _, err := range []error{s.Delete(ctx, order("changed")), s.Transaction("U").Lock(ctx, order("changed"))} {
		if l, ok := errors.AsType[*object.LockedError](err); !ok || l.Transaction != "T" || !l.Since.Equal(began) {
			t.Errorf("another writer got %v, want T's lock since %v", err, began)
		}
	}

	check(errors.Join(tx.Publish(ctx), tx.Publish(ctx), tx.Put(ctx, order("new"), []byte("3"))))
	refused(t, tx.Put(ctx, order("new"), []byte("5")), agreement.CodeConflict)
	refused(t, tx.Discard(ctx), agreement.CodeConflict)
	lists(t, s.List(ctx, "", ""), "changed=2.50 public v2, locked=1 public v1, new=3 public v1")
	lists(t, s.List(ctx, "order", "locked"), "new=3 public v1")
	check(s.Put(ctx, order("passing"), []byte("6")))
}

func TestLimitsHoldToTheByteAndTheLargestTransactionIsPublished(t *testing.T) {
	if testing.Short() {
		t.Skip("it stores hundreds of objects one by one")
	}
	t.Parallel()
	s, ctx := open(t, hubtest.Start(t)), hubtest.Context(t)
	text := func(size int) []byte { return []byte(`"` + strings.Repeat("x", size-2) + `"`) }
	check(s.Put(ctx, order("large"), text(object.MaxBytes)))
	refused(t, s.Put(ctx, order("large"), text(object.MaxBytes+1)), agreement.CodeLimit)

	tx, each := s.Transaction("T"), object.MaxTransactionBytes/object.MaxObjects-6*len("000")
	for i := range object.MaxObjects {
		check(tx.Put(ctx, object.Ref{Type: "line", ID: fmt.Sprintf("%03d", i)}, text(each)))
	}
	refused(t, tx.Put(ctx, object.Ref{Type: "line", ID: "000"}, text(each+1)), agreement.CodeLimit)
	check(tx.Put(ctx, object.Ref{Type: "line", ID: "000"}, text(each-100)))
	refused(t, tx.Lock(ctx, order("1")), agreement.CodeLimit)
	check(errors.Join(s.Put(ctx, order("1"), []byte("1")), tx.Publish(ctx)))
	count := 0
	for _, err := range s.List(ctx, "line", "") {
		check(err)
		count++
	}
	if count != object.MaxObjects {
		t.Errorf("%d objects are public", count)
	}
}

func TestInvalidCallsAreRefusedAndWriteNothing(t *testing.T) {
	t.Parallel()
	s, ctx := open(t, hubtest.Start(t)), hubtest.Context(t)
	refused(t, s.Put(ctx, order("1"), []byte("{")), agreement.CodeMalformed)
	refused(t, s.Put(ctx, order("1"), []byte("null")), agreement.CodeInvalid)
	refused(t, s.Put(ctx, order(""), []byte("1")), agreement.CodeInvalid)
	refused(t, s.Put(ctx, object.Ref{Type: "a b", ID: "1"}, []byte("1")), agreement.CodeInvalid)
	refused(t, s.Transaction(" ").Put(ctx, order("1"), []byte("1")), agreement.CodeInvalid)
	refused(t, s.Transaction("process x").Put(ctx, order("1"), []byte("1")), agreement.CodeForbidden)
	var last error
	for _, err := range s.List(ctx, "", "1") {
		last = err
	}
	refused(t, last, agreement.CodeInvalid)
	if err := s.Transaction("none").Publish(ctx); !errors.Is(err, object.ErrUnknown) {
		t.Errorf("publishing nothing: %v", err)
	}
	lists(t, s.List(ctx, "", ""), "")
}

func TestTheStatedLimitsAreTheEngines(t *testing.T) {
	if object.MaxBytes != objectstore.MaxBytes || object.MaxObjects != objectstore.MaxObjects || object.MaxTransactionBytes != objectstore.MaxTransactionBytes {
		t.Error("they differ")
	}
}
