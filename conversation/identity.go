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

	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/pip"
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

// holderOf returns the conversation that has a start's identity, or nil. A failure has lost it if its retry has another.
func (l *Ledger) holderOf(start protocol.Command) (*protocol.Conversation, error) {
	start.ID = ""
	claim, err := l.claim(&start)
	holder := claim.Original
	if n := len(claim.Failed); holder == nil && n > 0 {
		holder = claim.Failed[n-1]
	}
	if holder == nil || holder.PIP != start.PIP || holder.RetriedAs != "" && holder.Out.Digest != start.Digest {
		return nil, err
	}
	return holder, err
}

// deriveID gives a start the id of the conversation that has its identity, or else one that follows from its number.
func (m *Manager) deriveID(ctx context.Context, start *protocol.Command) error {
	identity := start.Header.Identity(start.PIP)
	if identity.Number == "" {
		return ErrNoNumber
	}
	start.ID, start.Derived = identity.Number, true
	holder, err := m.holderOf(*start)
	if holder != nil {
		start.ID = holder.ID
	}
	if holder != nil || err != nil {
		return err
	}
	taken, err := m.lookUp(start.Ref, start.ID)
	if taken == nil || taken.Out.Digest == start.Digest {
		return err
	}
	header := taken.Header
	if header == nil {
		header, err = m.readHeader(ctx, taken)
	}
	if header != nil && (header.Identity(start.PIP) != identity || taken.Header != nil && taken.RetriedAs != "") {
		start.ID = identity.LongID()
	}
	return err
}

// readHeader reads the header of an own request from release 0.1.0. It is nil if the document is gone or no longer valid.
func (m *Manager) readHeader(ctx context.Context, c *protocol.Conversation) (*protocol.Header, error) {
	p, err := m.config.Catalogue.Lookup(c.PIP)
	if err != nil {
		return nil, err
	}
	body, err := m.document(ctx, c, true)
	if errors.Is(err, runner.ErrRemoved) || errors.Is(err, documents.ErrMissing) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	document, err := p.Check(ctx, pip.Request, body)
	if errors.As(err, new(*pip.InvalidError)) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return protocol.NewHeader(c.PIP, document.Header()), nil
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
