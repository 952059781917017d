package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// This file has the locks within one transaction. Undoing a write puts back what was there before it, and so takes
// every later write away too. So a block may write over another's write only if that cannot be undone without it.

// lockedByBlock refuses a write over that of a block which can still fail by itself.
func (r *run) lockedByBlock(ref ObjectRef, o *Object) error {
	if o.Writer == "" || o.Lock.Transaction != r.Scope.Transaction {
		return nil
	}
	theirs, ours := strings.Split(o.Writer, "/"), strings.Split(r.Key.Name, "/")
	depth := 0
	for depth < min(len(theirs), len(ours)) && theirs[depth] == ours[depth] {
		depth++
	}
	if depth == len(theirs) {
		return nil // this block, or one around it
	}
	around := r.Frame
	for range len(ours) - depth {
		if around = around.parent(); around == nil {
			return r.Err
		}
	}
	if around.inherits(theirs[depth], ours[depth:]) {
		return nil
	}
	return fmt.Errorf("%s is locked by %s, which runs beside this task: order them with a gate, or a list with width: 1", ref, strings.Join(theirs[1:depth+1], "/"))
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
