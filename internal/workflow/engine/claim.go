package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// This file gives each two-phase agreement to one scope. The hub counts one outcome for each party,
// so a second scope with the same terms would commit on a success that was meant for the first.

// claimKey holds the address of the scope that has an agreement. It stays after that scope's end.
func claimKey(v *Vote) machine.Key { return v.Wait.topic().key("\x00v", 0) }

// claim gives an agreement to this scope, and reports false if another has it.
func (r *run) claim(v *Vote) bool {
	if holder := load[address](r.Reader, claimKey(v)); holder != nil {
		return holder.key() == r.Key
	}
	r.put(claimKey(v), machine.Entry{Value: codec.Encode(new(addressOf(r.Key))), Closed: true})
	return true
}

// inUse recognises an agreement of a scope that release 0.1.0 began, which wrote no claim: that scope still waits
// for the result, or the result is a success, which needed this party's outcome.
func (s *step) inUse(v *Vote) bool {
	t := v.Wait.topic()
	if at := load[address](s.Reader, t.pointer()); at != nil {
		if result := load[Event](s.Reader, at.key()); result != nil && result.Error == "" {
			return true
		}
	}
	for n := range s.page(t, 0).Last + 1 {
		if slices.ContainsFunc(s.page(t, n).Waiters, func(w waiter) bool { return w.Task == itself }) {
			return true
		}
	}
	return false
}

// sharedAgreement does not name the other instance, since a reason can reach a counterpart.
func (r *run) sharedAgreement(v *Vote) error {
	name, _, _ := strings.Cut(strings.TrimPrefix(v.Scope, "process/"), "/")
	return fmt.Errorf("agreement %.100s in scope %s belongs to another instance or block with this id: "+
		`give each its own with a computed scope, such as scope: '="%s/" + sender'`, r.Key.Group, v.Scope, cmp.Or(name, r.block.Name))
}
