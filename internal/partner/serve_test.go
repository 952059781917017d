package partner

import (
	"context"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/memory"
)

func TestALargeDocumentLeavesMemoryWhileItWaitsForASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease, slots := memory.NewBudget(9).Lease("buyer", 9), semaphore.NewWeighted(1)
		lease.Reload = func(context.Context) ([]byte, error) { return []byte("reloaded"), nil }
		ctx, doc := memory.WithLease(t.Context(), lease), &conversation.Received{Body: []byte("first")}
		if err := lease.Resize(ctx, 9); err != nil {
			t.Fatal(err)
		}
		if err := acquire(ctx, slots, doc); err != nil || string(doc.Body) != "first" {
			t.Fatalf("with a free slot: %q, %v", doc.Body, err)
		}
		done := make(chan error)
		go func() { done <- acquire(ctx, slots, doc) }()
		synctest.Wait()
		if doc.Body != nil || lease.Held() {
			t.Errorf("while it waits, it holds %q, and its lease: %v", doc.Body, lease.Held())
		}
		slots.Release(1)
		if err := <-done; err != nil || string(doc.Body) != "reloaded" {
			t.Errorf("after the wait: %q, %v", doc.Body, err)
		}
	})
}
