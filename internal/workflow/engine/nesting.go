package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/synservice/synservice/internal/queue/machine"
)

// This file has the locks within one transaction. Undoing a write puts back what was there before it, and so takes
// every later write away too. So a block may write over another's write only if that cannot be undone without it.
// It reads by the same rule: a write that can be undone without it is hidden from it.

// lockedByBlock refuses a write over that of a block which can still fail by itself.
func (r *run) lockedByBlock(ref ObjectRef, o *Object) error {
	if o.Writer == "" || o.Lock.Transaction != r.Scope.Transaction {
		return nil
	}
	if block := r.beside(o.Writer); block != "" {
		return fmt.Errorf("%s is locked by %s, which runs beside this task: order them with a gate, or a list with width: 1",
			ref, block)
	}
	return r.Err
}

// visibleImage is the object as it was before the blocks beside this scope wrote it. It is nil if there is none.
func (r *run) visibleImage(ref ObjectRef, o *Object) Data {
	if !o.Written || o.Lock.Transaction != r.Scope.Transaction {
		return o.Public
	}
	image := &Image{Written: true, Value: o.Private, Writer: o.Writer}
	for image.Writer != "" && r.beside(image.Writer) != "" {
		writer := cmp.Or(loadOpen[Scope](r.Reader, machine.Key{Group: r.Key.Group, Name: image.Writer}), &Scope{})
		first := slices.IndexFunc(writer.Effects, func(e Effect) bool { return e.Write != nil && e.Write.ObjectRef == ref })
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

// beside returns the path of the block that holds a scope's writes and can still fail without this one, or "".
func (r *run) beside(writer string) string {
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

// inherits reports whether a child's writes have become this scope's, to be undone after those from below next.
func (f *Frame) inherits(child string, next []string) bool {
	if f.List == nil {
		return slices.ContainsFunc(f.Effects, func(e Effect) bool { return e.Child == "/"+child && !e.Void })
	}
	earlier, _ := strconv.Atoi(child)
	later, _ := strconv.Atoi(next[0]) // a list has no tasks of its own
	item := loadOpen[Scope](f.reader, f.ItemKey(earlier))
	return earlier < later && item != nil && item.Phase == prepared
}
