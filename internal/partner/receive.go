package partner

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/partner/handler"
	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/pip"
)

func (s *server) admit(_ context.Context, doc *conversation.Received) error {
	doc.Notify = s.Notify
	return s.Policy.Admit(doc)
}

func (s *server) validate(ctx context.Context, doc *conversation.Received) error {
	s.log.Info("received", "from", doc.From, "pip", doc.PIP, "id", doc.ID, "action", doc.Direction.String())
	if doc.DuplicateOf != "" && doc.Direction == pip.Request {
		s.log.Warn("a duplicate", "from", doc.From, "pip", doc.PIP, "id", doc.ID, "of", doc.DuplicateOf)
	}
	return doc.Validate(ctx, slices.Concat(s.Rules, s.Policy.Handling(doc).Rules)...)
}

func (s *server) handle(ctx context.Context, doc *conversation.Received) ([]byte, error) {
	// After a crash or a restore, the application is not asked again for a request that it has left in pending/.
	if pending, err := s.folders.IsPending(doc); err != nil {
		return nil, err
	} else if pending {
		return nil, s.folders.AddPending(doc)
	}
	if err := s.validate(ctx, doc); err != nil {
		return nil, err
	}
	h := s.Policy.Handling(doc)
	if !h.Folders && h.Command == "" && h.URL == "" {
		h.Command = s.Exec
	}
	response, err := s.call(ctx, h, doc)
	if errors.Is(err, conversation.ErrLater) || err == nil && h.Approval && !doc.NeedsResponse {
		return nil, s.park(ctx, doc)
	}
	return response, err
}

// park leaves a document in pending/ for a person.
func (s *server) park(ctx context.Context, doc *conversation.Received) (err error) {
	if doc.Body == nil { // the handler has moved it out of memory
		if doc.Body, err = memory.LeaseOf(ctx).Reload(ctx); err != nil {
			return err
		}
	}
	if err := s.folders.History.Keep(ctx, doc.Snapshot()); err != nil {
		return err
	}
	return s.folders.AddPending(doc)
}

func (s *server) call(ctx context.Context, h policy.Handling, doc *conversation.Received) ([]byte, error) {
	if h.Command == "" && h.URL == "" {
		if doc.NeedsResponse || doc.Postponed { // what has awaited a person in the hub's inbox goes on doing so
			return nil, conversation.ErrLater
		}
		return nil, nil
	}
	slots := s.slotsOf(slotKey{party: doc.From, pip: doc.PIP})
	if err := acquire(ctx, slots, doc); err != nil {
		return nil, err
	}
	defer slots.Release(1)
	if h.URL != "" {
		return handler.Post(ctx, h.URL, h.Headers, doc)
	}
	return handler.Command(ctx, h.Command, doc)
}

// acquire takes a slot. If it must wait for one, it keeps no large document in memory meanwhile.
func acquire(ctx context.Context, slots *semaphore.Weighted, doc *conversation.Received) (err error) {
	lease := memory.LeaseOf(ctx)
	if !lease.Held() {
		return slots.Acquire(ctx, 1)
	}
	if slots.TryAcquire(1) {
		return nil
	}
	doc.Body = nil
	lease.Release()
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	doc.Body, err = lease.Reload(ctx)
	if err != nil {
		slots.Release(1)
	}
	return err
}

func (s *server) slotsOf(key slotKey) *semaphore.Weighted {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[key] == nil {
		s.slots[key] = semaphore.NewWeighted(maxHandlers)
	}
	return s.slots[key]
}
