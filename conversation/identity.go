package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/internal/exchange/protocol"
)

// Duplicates says what becomes of a document whose identity the same two parties have open or agreed under another id.
// The identity is its issuer, kind, number and year of issue, and for a change its sequence too.
type Duplicates string

const (
	// AllowDuplicates takes no notice of them.
	AllowDuplicates Duplicates = "allow"
	// FlagDuplicates lets them through with [Conversation.DuplicateOf] set.
	FlagDuplicates Duplicates = "flag"
	// RefuseDuplicates ensures that at most one of them is ever agreed.
	RefuseDuplicates Duplicates = "refuse"
)

// ParseDuplicates reads a policy in either letter case. Empty stays empty, which means the default.
func ParseDuplicates(s string) (Duplicates, error) {
	switch d := Duplicates(strings.ToLower(strings.TrimSpace(s))); d {
	case "", AllowDuplicates, FlagDuplicates, RefuseDuplicates:
		return d, nil
	}
	return "", fmt.Errorf("unknown policy for duplicates %.40q: use allow, flag or refuse", s)
}

// ErrNoNumber means that a request has no id, and that its document has no number that could serve as one.
var ErrNoNumber = errors.New("the document has no number of its own, so it needs an id")

// lookUp is load for a conversation that need not exist. It then returns nil.
func (l *Ledger) lookUp(ref protocol.Ref, id string) (*protocol.Conversation, error) {
	ref.ID = id
	c, err := l.load(Ref(ref))
	if errors.Is(err, ErrUnknown) {
		return nil, nil
	}
	return c, err
}

// claim returns the state of a start's identity. With an id, it leaves out the start's own conversation.
func (l *Ledger) claim(start *protocol.Command) (protocol.Claim, error) {
	return protocol.ClaimOf(l.state().Get, l.own.Party, start.Ref, start.Header.Identity(start.PIP))
}

// deriveID gives a start the id of the conversation that has its identity, or else one that follows from its number.
func (l *Ledger) deriveID(start *protocol.Command) error {
	identity := start.Header.Identity(start.PIP)
	if identity.Number == "" {
		return ErrNoNumber
	}
	start.ID, start.Derived = "", true
	claim, err := l.claim(start)
	if err != nil {
		return err
	}
	holder := claim.Original
	if n := len(claim.Failed); holder == nil && n > 0 {
		holder = claim.Failed[n-1]
	}
	if holder != nil && holder.PIP == start.PIP {
		start.ID = holder.ID
		return nil
	}
	start.ID = identity.Number
	taken, err := l.lookUp(start.Ref, start.ID)
	if taken != nil && taken.Header != nil && taken.Identity() != identity {
		start.ID = identity.LongID()
	}
	return err
}

// checkDuplicate refuses early what the state machine would refuse, so that no snapshot is kept of it.
func (l *Ledger) checkDuplicate(start *protocol.Command) error {
	if start.Duplicates != protocol.RefuseDuplicates {
		return nil
	}
	claim, err := l.claim(start)
	if err == nil && claim.Original != nil {
		return claim.Refusal()
	}
	return err
}

// numberLocks make one process start the documents with one number in turn. Each then sees the earlier ones.
type numberLocks struct {
	once    sync.Once
	seed    maphash.Seed
	stripes [256]*semaphore.Weighted
}

func (l *numberLocks) lock(ctx context.Context, start *protocol.Command) (unlock func(), _ error) {
	l.once.Do(func() {
		l.seed = maphash.MakeSeed()
		for i := range l.stripes {
			l.stripes[i] = semaphore.NewWeighted(1)
		}
	})
	key := [2]string{string(start.Responder), cmp.Or(start.Header.Identity(start.PIP).Number, start.ID)}
	stripe := l.stripes[maphash.Comparable(l.seed, key)%uint64(len(l.stripes))]
	return func() { stripe.Release(1) }, stripe.Acquire(ctx, 1)
}
