package engine

import (
	"cmp"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
)

// cancelMemory is how long a cancellation waits for its instance. It is as long as an event does.
const cancelMemory = 7 * 24 * time.Hour

// Cancel makes an instance fail. One that has not begun fails when it does. Without Process, that holds for every process.
type Cancel struct {
	Ref
	Reason string `json:"reason,omitzero"`
}

// A rememberedCancel has come before its instance.
type rememberedCancel struct {
	Reason string     `cbor:"1,keyasint,omitempty"`
	By     string     `cbor:"2,keyasint,omitempty"`
	Until  codec.Time `cbor:"3,keyasint"`
}

func cancelKey(ref Ref) machine.Key {
	return machine.Key{Group: "\x00x" + store.Hash(ref.ID, ref.Key().Name)}
}

func (s *step) earlyCancel(ref Ref) *rememberedCancel {
	for _, key := range []machine.Key{cancelKey(ref), cancelKey(Ref{ID: ref.ID, From: ref.From})} {
		if c := store.Load[rememberedCancel](s, key); c != nil && c.Until > s.now {
			return c
		}
	}
	return nil
}

func (s *step) cancel(c Cancel) (err error) {
	process := c.Process
	c.Process = cmp.Or(process, "any")
	if c.Ref, err = c.Canonical(); err != nil {
		return err
	}
	if process == "" {
		c.Process = ""
	}
	switch r := s.run(c.Key(), store.Load[Scope](s, c.Key())); {
	case r == nil && (c.Part != "" || c.Process != "" && repository.Get(s, c.Process) == nil):
		return noInstance(c.Ref)
	case r == nil:
		s.receipt.Remembered = true
		store.PutClosed(s, cancelKey(c.Ref), &rememberedCancel{store.Clip(c.Reason), s.by, s.now.Add(cancelMemory)})
	case r.Verdict == plan.Failed:
	case r.Phase == awaitingResult:
		return store.Refuse(agreement.CodeConflict, "%s has said success, so only its result can end it", c.ID)
	case r.Verdict != "":
		return store.Refuse(agreement.CodeConflict, "%s has done all its tasks, and can no longer be cancelled", c.ID)
	case r.awayFromHome():
		return store.Refuse(agreement.CodeForbidden, "%s runs at several sites, and only %s can cancel it", c.ID, c.From)
	default:
		r.cancelFor(c.Reason)
		r.advanceAndSave()
	}
	return nil
}

func (r *run) cancelFor(reason string) {
	r.recordScope(cancelled, reason)
	r.stop(plan.Failed, strings.TrimSuffix("cancelled: "+reason, ": "))
}
