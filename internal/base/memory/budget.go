// Package memory bounds what large documents and values take: a [Budget] admits them to memory, and a [Spool] keeps
// them on disk while a handler takes its time.
package memory

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A Budget shares memory among owners. Each owner's leases are granted in order, and none waits behind another owner's.
type Budget struct {
	perOwner int64

	mu     sync.Mutex
	used   int64
	owners map[string]*semaphore.Weighted
	freed  chan struct{} // closed when used has fallen
}

// NewBudget returns a budget of which one owner holds at most perOwner bytes.
func NewBudget(perOwner int64) *Budget {
	return &Budget{perOwner: perOwner, owners: map[string]*semaphore.Weighted{}, freed: make(chan struct{})}
}

// A Lease is one goroutine's part of a budget. A nil Lease bounds nothing.
type Lease struct {
	// Reload, unless nil, reads again the document that the lease was taken for, and resizes the lease for it.
	Reload func(context.Context) ([]byte, error)

	budget *Budget
	owner  string
	total  int64
	size   int64
}

// Lease returns an empty lease, which can grow while all leases together stay within total bytes.
func (b *Budget) Lease(owner string, total int64) *Lease {
	return &Lease{budget: b, owner: owner, total: total}
}

func (b *Budget) shareOf(owner string) *semaphore.Weighted {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owners[owner] == nil {
		b.owners[owner] = semaphore.NewWeighted(b.perOwner)
	}
	return b.owners[owner]
}

// Resize waits until the lease has size bytes. It first gives up what it has, so that two leases cannot wait for each other.
func (l *Lease) Resize(ctx context.Context, size int64) error {
	l.Release()
	if l == nil || size == 0 {
		return nil
	}
	b := l.budget
	size = min(size, b.perOwner)
	share := b.shareOf(l.owner)
	if err := share.Acquire(ctx, size); err != nil {
		return err
	}
	for {
		b.mu.Lock()
		fits, freed := b.used+size <= l.total, b.freed
		if fits {
			b.used += size
			l.size = size
		}
		b.mu.Unlock()
		if fits {
			return nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			share.Release(size)
			return ctx.Err()
		}
	}
}

// Held reports whether the lease has any bytes.
func (l *Lease) Held() bool { return l != nil && l.size > 0 }

// Release empties the lease.
func (l *Lease) Release() {
	if !l.Held() {
		return
	}
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= l.size
	b.owners[l.owner].Release(l.size)
	l.size = 0
	close(b.freed)
	b.freed = make(chan struct{})
}

type leaseKey struct{}

// WithLease passes a lease through a public handler function, to our own handlers behind it.
func WithLease(ctx context.Context, l *Lease) context.Context {
	return context.WithValue(ctx, leaseKey{}, l)
}

// LeaseOf returns the lease in ctx, or nil.
func LeaseOf(ctx context.Context) *Lease {
	l, _ := ctx.Value(leaseKey{}).(*Lease)
	return l
}
