package engine

import (
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// An Effect is something that a task has done inside a transaction, and that is yet to be committed or undone.
type Effect struct {
	Task int `cbor:"1,keyasint,omitempty"`
	// Child is a prepared scope's name, after this one's. Write is an object as it was before. With neither, a handler acts.
	Child string `cbor:"2,keyasint,omitempty"`
	Write *Image `cbor:"3,keyasint,omitempty"`

	Serial int  `cbor:"4,keyasint,omitempty"`
	Input  Data `cbor:"5,keyasint,omitempty"`
	Output Data `cbor:"6,keyasint,omitempty"`
	// Void means that it is undone whatever the verdict: its task was forced to fail.
	Void bool `cbor:"7,keyasint,omitempty"`
}

func (e *Effect) size() int {
	n := len(e.Child) + len(e.Input) + len(e.Output) + 32
	if e.Write != nil {
		n += len(e.Write.Type) + len(e.Write.ID) + len(e.Write.Value) + len(e.Write.Writer)
	}
	return n
}

// record notes the effects of a task that has succeeded, and reports whether there are any.
func (r *run) record(t *plan.Task, output Data, held bool, void bool) bool {
	state, before := &r.Tasks[t.Index], len(r.Effects)
	if held {
		r.Effects = append(r.Effects, Effect{Task: t.Index, Child: r.childKey(t.Index).Name[len(r.Key.Name):], Void: void})
	}
	if t.Undo != "" {
		r.Effects = append(r.Effects, Effect{Task: t.Index, Serial: state.Serial, Input: state.Input, Output: output, Void: void})
		state.Input = nil
	}
	return len(r.Effects) > before
}

func (s *Scope) undoes(e *Effect) bool { return e.Void || s.Phase == aborting }

// settleEffect begins on the next effect. They commit in order, and are undone in reverse.
func (r *run) settleEffect() bool {
	if r.Settling != nil {
		return false
	}
	i := len(r.Effects) - 1
	for i >= 0 && !r.undoes(&r.Effects[i]) {
		i--
	}
	if r.Phase == committing && len(r.Effects) > 0 {
		i = max(i, 0)
	}
	switch {
	case i >= 0:
		r.Settling = new(r.Effects[i])
		r.Effects = slices.Delete(r.Effects, i, i+1)
	case r.List != nil && (r.Phase == committing || r.Phase == aborting):
		r.Settling = r.List.nextHeld(r.Phase)
		if r.Settling == nil {
			return false
		}
	default:
		return false
	}
	switch e := r.Settling; {
	case e.Child != "":
		r.settleBy(machine.Key{Group: r.Key.Group, Name: r.Key.Name + e.Child})
	case e.Write != nil && r.undoes(e):
		r.restore(r.Scope.Transaction, *e.Write)
		r.settled()
	case r.settlingHandler() == "":
		r.settled()
	}
	return true
}

// settlingHandler names the handler that the scope waits for, if any.
func (f *Frame) settlingHandler() string {
	switch e := f.Settling; {
	case e == nil || e.Task == itself || e.Child != "" || e.Write != nil:
		return ""
	case f.undoes(e):
		return f.block.Tasks[e.Task].Undo
	default:
		return f.block.Tasks[e.Task].Commit
	}
}

// settleBy leaves the effect to a scope or a transaction.
func (r *run) settleBy(key machine.Key) {
	n := note{Kind: noteCommit, Reply: new(addressOf(r.Key))}
	if r.undoes(r.Settling) {
		n.Kind = noteAbort
	}
	r.send(key, n)
}

// settles reports whether the scope waits for the child with this name, or with none for its transaction.
func (r *run) settles(child string) bool {
	return r.Settling != nil && r.settlingHandler() == "" && r.Settling.Child == strings.TrimPrefix(child, r.Key.Name)
}

func (r *run) settled() {
	e := r.Settling
	r.Settling = nil
	if e == nil || e.Task == itself || !r.undoes(e) {
		return
	}
	r.Tasks[e.Task].Undone = true
	if e.Void && !slices.ContainsFunc(r.Effects, func(other Effect) bool { return other.Void && other.Task == e.Task }) {
		r.doomed(r.block.Tasks[e.Task])
	}
}
