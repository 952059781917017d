package engine

import (
	"slices"
	"strconv"
	"strings"

	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// maxLocated bounds the tasks that a search by name finds, and so lists in its refusal.
const maxLocated = 8

// locate finds a task of an instance by its path, or by a name that only one task has. It returns the task's scope.
// For the process itself, the task is nil.
func (f *Frame) locate(path string) (*Frame, *plan.Task, error) {
	path = strings.TrimSpace(path)
	if path == "" || path == "." {
		return f, nil, nil
	}
	if scope, t := f.follow(strings.Split(path, "/")); t != nil {
		return scope, t, nil
	}
	switch found := f.pathsOf(path, nil); len(found) {
	case 0:
		return nil, nil, store.Refuse(store.CodeUnknown, "%s has no task %.200q in a block that has begun", f.Key.Group, path)
	case 1:
		scope, t := f.follow(strings.Split(found[0], "/"))
		return scope, t, nil
	default:
		return nil, nil, cannot("several tasks have the name %s: give one of the paths %s", path, strings.Join(found, ", "))
	}
}

// follow walks a path through the latest rounds. A name with the number of an earlier run leads nowhere.
func (f *Frame) follow(names []string) (*Frame, *plan.Task) {
	if f == nil || f.List == nil && len(f.Tasks) == 0 {
		return nil, nil
	}
	if f.List != nil {
		index, err := strconv.Atoi(names[0])
		item := f.reader.Frame(f.ItemKey(index))
		if err != nil || item == nil {
			return nil, nil
		} else if len(names) == 1 {
			return item.follow([]string{item.block.Tasks[0].Name})
		}
		return item.follow(names[1:])
	}
	name, _, numbered := strings.Cut(names[0], "#")
	t := f.block.Task(name)
	switch {
	case t == nil || numbered && !strings.HasSuffix(f.childKey(t.Index).Name, "/"+names[0]):
		return nil, nil
	case len(names) == 1:
		return f, t
	}
	return f.child(t).follow(names[1:])
}

// pathsOf appends the paths of the tasks with a name. Of a list, it looks only into the items that need a repair.
func (f *Frame) pathsOf(name string, found []string) []string {
	if f == nil || len(found) >= maxLocated {
		return found
	}
	if f.List != nil {
		for _, item := range slices.Concat(f.List.Held, f.List.Failed) {
			found = f.reader.Frame(f.ItemKey(item)).pathsOf(name, found)
		}
	}
	for i := range f.Tasks {
		t := f.block.Tasks[i]
		if t.Name == name {
			found = append(found, f.path(i))
		} else {
			found = f.child(t).pathsOf(name, found)
		}
	}
	return found
}

// towards returns the task of this scope that a path names or leads through, and whether it names it.
func (f *Frame) towards(taskPath string) (t *plan.Task, named bool) {
	for i := range f.Tasks {
		if _, child, _ := strings.Cut(f.childKey(i).Name, "/"); taskPath == f.path(i) || strings.HasPrefix(taskPath, child+"/") {
			return f.block.Tasks[i], taskPath == f.path(i)
		}
	}
	return nil, false
}

// ShortPath names the task of a list's item by the item alone: "lines/1" for "lines/1/lines". Commands take both.
func ShortPath(path string) string {
	names := strings.Split(path, "/")
	if n := len(names); n > 2 && isIndex(names[n-2]) && taskName(names[n-3]) == names[n-1] {
		return strings.Join(names[:n-1], "/")
	}
	return path
}

func isIndex(name string) bool {
	_, err := strconv.Atoi(name)
	return err == nil
}

// taskName removes the number of a run from a part of a path.
func taskName(part string) string {
	name, _, _ := strings.Cut(part, "#")
	return name
}
