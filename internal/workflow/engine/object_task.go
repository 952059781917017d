package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// useObject runs a read or a write task. Outside a transaction a write is public at once.
func (r *run) useObject(t *plan.Task) error {
	objectType, typeErr := t.Type.Text(r.vars, "")
	id, idErr := t.ID.Text(r.vars, "")
	ref, err := objectstore.Ref{Type: objectType, ID: id}.Canonical()
	if err = cmp.Or(typeErr, idErr, err); err != nil {
		return err
	}
	o := objectstore.Get(r, ref)
	if t.Kind == plan.Write {
		return r.writeObject(t, ref, o)
	}
	image := r.visibleImage(ref, o)
	if image == nil {
		return errors.New("there is no object " + ref.String())
	}
	r.completeTask(t, image, false)
	return nil
}

func (r *run) writeObject(t *plan.Task, ref objectstore.Ref, o *objectstore.Object) error {
	value, err := r.value(t.Value)
	if err != nil || value == nil {
		return cmp.Or(err, errNullObject)
	}
	before := &objectstore.BeforeImage{Ref: ref, Written: o.Written, Locked: o.Lock != nil, Value: o.Private, Writer: o.Writer}
	effect, undoable := Effect{Task: t.Index, Write: before}, r.Nested || r.Caller != nil
	if undoable && r.size()+effect.size() > maxScopeData {
		return r.fits(maxScopeData)
	}
	if o.Writer != "" && o.Lock.Transaction == r.Transaction {
		if block := r.concurrentBlock(o.Writer); block != "" {
			return fmt.Errorf("%s is locked by %s, which runs beside this task: order them with a gate, or a list with width: 1",
				ref, block)
		}
	}
	owner := fmt.Sprintf("process %s, instance %s", r.Ref().Process, r.Key.Group)
	if err := objectstore.Write(r, r.Transaction, owner, ref, &value); err != nil {
		return err
	}
	if undoable {
		r.Effects = append(r.Effects, effect)
		objectstore.SetWriter(r, ref, r.Key.Name)
	}
	r.completeTask(t, jsondata.Marshal(ref), false)
	return nil
}

// visibleImage is the object as it was before concurrent blocks of this transaction wrote it. It is nil if there is none.
func (r *run) visibleImage(ref objectstore.Ref, o *objectstore.Object) Data {
	if !o.Written || o.Lock.Transaction != r.Transaction {
		return o.Public
	}
	image := &objectstore.BeforeImage{Written: true, Value: o.Private, Writer: o.Writer}
	for image.Writer != "" && r.concurrentBlock(image.Writer) != "" {
		writer := cmp.Or(store.LoadOpen[Scope](r, machine.Key{Group: r.Key.Group, Name: image.Writer}), &Scope{})
		first := slices.IndexFunc(writer.Effects, func(e Effect) bool { return e.Write != nil && e.Write.Ref == ref })
		if first < 0 {
			return o.Public
		}
		image = writer.Effects[first].Write
	}
	if !image.Written {
		return o.Public
	}
	return image.Value
}

// concurrentBlock isolates the blocks of one transaction from each other. Undoing a write restores the image from before
// it, which also wipes out every later write. So a scope must neither overwrite nor read a write that can be undone while
// its own work stands. For such a write it returns the path of the block that can still undo it, and otherwise "".
func (r *run) concurrentBlock(writer string) string {
	theirs, ours := strings.Split(writer, "/"), strings.Split(r.Key.Name, "/")
	depth := 0
	for depth < min(len(theirs), len(ours)) && theirs[depth] == ours[depth] {
		depth++
	}
	if depth == len(theirs) {
		return "" // this block, or one around it
	}
	around := r.Frame
	for range len(ours) - depth {
		around = around.parent()
		if around == nil {
			return ""
		}
	}
	if around.inherits(theirs[depth], ours[depth:]) {
		return ""
	}
	return strings.Join(theirs[1:depth+1], "/")
}

// inherits reports whether a child's writes have passed to this scope, so that they can be undone only after those of
// the descendant at the path next.
func (f *Frame) inherits(child string, next []string) bool {
	if f.List == nil {
		return slices.ContainsFunc(f.Effects, func(e Effect) bool { return e.Child == "/"+child && !e.MustUndo })
	}
	earlier, _ := strconv.Atoi(child)
	later, _ := strconv.Atoi(next[0]) // a list has no tasks of its own
	item := store.LoadOpen[Scope](f.reader, f.ItemKey(earlier))
	return earlier < later && item != nil && item.Phase == prepared
}
