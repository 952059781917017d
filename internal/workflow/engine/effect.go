package engine

import (
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// An Effect is something that a task has done inside a transaction, and that has yet to be settled: committed or undone.
type Effect struct {
	Task int `cbor:"1,keyasint,omitempty"`
	// Child is the name of a prepared scope, relative to this one's. Write is an object as it was before the task wrote it.
	// With neither, the task's commit or undo handler settles the effect.
	Child  string                   `cbor:"2,keyasint,omitempty"`
	Write  *objectstore.BeforeImage `cbor:"3,keyasint,omitempty"`
	Serial int                      `cbor:"4,keyasint,omitempty"`
	Input  Data                     `cbor:"5,keyasint,omitempty"`
	Output Data                     `cbor:"6,keyasint,omitempty"`
	// MustUndo means that it is undone whatever the scope's verdict, because its task was forced to fail.
	MustUndo bool `cbor:"7,keyasint,omitempty"`
	Round    int  `cbor:"8,keyasint,omitempty"`
}

func (e *Effect) size() int {
	n := len(e.Child) + len(e.Input) + len(e.Output) + 32
	if e.Write != nil {
		n += len(e.Write.Type) + len(e.Write.ID) + len(e.Write.Value) + len(e.Write.Writer)
	}
	return n
}

// recordEffects records those of a task that has succeeded, and reports whether there are any.
func (r *run) recordEffects(t *plan.Task, output Data, childPrepared, mustUndo bool) bool {
	if childPrepared {
		child := r.childKey(t.Index).Name[len(r.Key.Name):]
		r.Effects = append(r.Effects, Effect{Task: t.Index, Child: child, MustUndo: mustUndo})
	}
	if state := &r.Tasks[t.Index]; t.Undo != "" {
		call := Effect{Task: t.Index, Serial: state.Serial, Input: state.Input, Output: output, MustUndo: mustUndo}
		call.Round = state.Round
		r.Effects, state.Input = append(r.Effects, call), nil
		if t.Kind == plan.Call {
			state.Key = keyFree
		}
	}
	return childPrepared || t.Undo != ""
}

func (s *Scope) undoes(e *Effect) bool { return e.MustUndo || s.Phase == aborting }

func (s *Scope) settlingVerb() string {
	if s.undoes(s.Settling) {
		return "undo"
	}
	return "commit"
}

// settleEffect begins to settle the next effect, and reports whether there was one. Effects commit in order,
// and are undone in reverse order.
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
	if i >= 0 {
		r.Settling = new(r.Effects[i])
		r.Effects = slices.Delete(r.Effects, i, i+1)
	} else if r.List != nil && (r.Phase == committing || r.Phase == aborting) {
		r.Settling = r.List.nextPrepared(r.Phase)
	}
	switch e := r.Settling; {
	case e == nil:
		return false
	case e.Child != "":
		r.settleBy(machine.Key{Group: r.Key.Group, Name: r.Key.Name + e.Child})
	case e.Write != nil && r.undoes(e):
		objectstore.Restore(r, r.Transaction, *e.Write)
		r.settled()
	case r.settlingHandler() == "":
		r.settled()
	}
	return true
}

// settlingHandler names the commit or undo handler that the scope waits for, if any.
func (f *Frame) settlingHandler() string {
	switch e := f.Settling; {
	case e == nil || e.Task == noTask || e.Child != "" || e.Write != nil:
		return ""
	case f.undoes(e):
		return f.block.Tasks[e.Task].Undo
	default:
		return f.block.Tasks[e.Task].Commit
	}
}

// settleBy asks a child scope or an object transaction to settle the current effect, and to reply when it has.
func (r *run) settleBy(key machine.Key) {
	m := message{Kind: msgCommit, Reply: new(store.AddressOf(r.Key))}
	if r.undoes(r.Settling) {
		m.Kind = msgAbort
	}
	r.send(key, m)
}

// settles reports whether the scope waits for the named child to settle, or with no name for its object transaction.
func (r *run) settles(child string) bool {
	return r.Settling != nil && r.settlingHandler() == "" && r.Settling.Child == strings.TrimPrefix(child, r.Key.Name)
}

// settled finishes the current effect. A task that was forced to fail ends when the last of its effects is undone.
func (r *run) settled() {
	e := r.Settling
	if handler := r.settlingHandler(); handler != "" || e != nil && e.Write != nil && r.undoes(e) {
		record := Record{What: committed, Task: r.path(e.Task), Round: e.Round}
		if r.undoes(e) {
			record.What = undone
		}
		if handler != "" {
			record.Detail = strings.TrimSpace("handler " + handler + " " + excerpt(e.Input))
		}
		r.record(r.Ref(), record)
	}
	r.Settling = nil
	if e == nil || e.Task == noTask || !r.undoes(e) {
		return
	}
	r.Tasks[e.Task].Undone = true
	if e.MustUndo && !slices.ContainsFunc(r.Effects, func(other Effect) bool { return other.MustUndo && other.Task == e.Task }) {
		r.endForced(r.block.Tasks[e.Task])
	}
}
