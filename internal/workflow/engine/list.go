package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
)

const (
	// maxItems bounds one list, each of whose items stays in the index for good.
	maxItems = 100_000
	// defaultWidth is how many items run at once, and maxWidth the most that a definition may ask for.
	defaultWidth = 16
	maxWidth     = 512
)

// A List is the state of the scope of an "each" task, which has a child scope for each item.
type List struct {
	// Items are the next to start. A list that is held by reference is the scope's input, and is read page by page.
	Items   []Data `cbor:"1,keyasint,omitempty"`
	Total   int    `cbor:"2,keyasint,omitempty"` // -1 until the first page has come
	Width   int    `cbor:"3,keyasint,omitempty"`
	Started int    `cbor:"4,keyasint,omitempty"`
	Running []int  `cbor:"5,keyasint,omitempty"`
	Stuck   []int  `cbor:"6,keyasint,omitempty"`
	Stopped int    `cbor:"7,keyasint,omitempty"` // how many of Running, from its start, have been sent a cancel message
	Failed  []int  `cbor:"8,keyasint,omitempty"` // only the first item that failed
	// Outputs are collected here until Bytes is too large for one value. Then a work item reads them from the items' scopes.
	Outputs []Data `cbor:"9,keyasint,omitempty"`
	Bytes   int    `cbor:"10,keyasint,omitempty"`
	// Prepared means that some item is. Settled counts the items that have been committed or undone since.
	Prepared bool  `cbor:"11,keyasint,omitempty"`
	Settled  int   `cbor:"12,keyasint,omitempty"`
	Held     []int `cbor:"13,keyasint,omitempty"` // the items that have an incident
}

func (r *run) beginList(t *plan.Task) error {
	items, err := r.valueOf(t)
	if err != nil {
		return err
	}
	child := &Scope{Definition: r.Definition, Block: t.Body.Path, List: &List{Width: defaultWidth, Bytes: 2}}
	if t.Width != nil {
		width, err := r.value(t.Width)
		if err != nil {
			return err
		}
		if json.Unmarshal(width, &child.List.Width) != nil || child.List.Width < 1 || child.List.Width > maxWidth {
			return fmt.Errorf("the width must be a whole number from 1 to %d, and is %.40s", maxWidth, string(width))
		}
	}
	switch {
	case jsondata.IsReference(items):
		child.Input, child.List.Total = items, -1
	case items.Kind() != '[' || json.Unmarshal(items, &child.List.Items) != nil:
		return errors.New("each needs a list")
	default:
		child.List.Total = len(child.List.Items)
	}
	return r.beginChild(t, child)
}

// ItemKey is the scope of one item of a list.
func (f *Frame) ItemKey(index int) machine.Key {
	return machine.Key{Group: f.Key.Group, Name: fmt.Sprint(f.Key.Name, "/", index)}
}

func (l *List) spilled() bool { return l.Bytes > jsondata.MaxBytes }

func (l *List) finished() bool { return l.Started == l.Total && len(l.Running) == 0 }

func (r *run) advanceList() bool {
	l := r.List
	switch {
	case len(l.Items) > 0 && len(l.Running) < l.Width:
		item := &Scope{Definition: r.Definition, Block: r.Block, Task: l.Started, Input: l.Items[0], Binds: "item"}
		err := jsondata.Normalize(fmt.Sprint("item ", l.Started), &item.Input)
		if err == nil {
			err = r.spawn(r.ItemKey(l.Started), item)
		}
		if err != nil {
			return r.stop(plan.Failed, err.Error())
		}
		l.Items, l.Running, l.Started = l.Items[1:], append(l.Running, l.Started), l.Started+1
		return true
	case l.finished() && !l.spilled():
		outputs := make([]Data, l.Total)
		copy(outputs, l.Outputs)
		r.Output, l.Outputs = jsondata.Marshal(outputs), nil
		return r.stop(plan.Done, "")
	}
	r.Stuck = len(l.Running) > 0 && len(l.Stuck) == len(l.Running) && r.ownPending().work.Kind == ""
	return false
}

func (r *run) onItemChange(index int, item *Scope) {
	l := r.List
	at := slices.Index(l.Running, index)
	l.Stuck = slices.DeleteFunc(l.Stuck, func(i int) bool { return i == index })
	l.Held = slices.DeleteFunc(l.Held, func(i int) bool { return i == index })
	if at < 0 {
		return
	}
	if item.Phase != closed && item.Phase != prepared {
		if item.Stuck {
			l.Stuck = append(l.Stuck, index)
		} else if item.Held {
			l.Held = append(l.Held, index)
		}
		return
	}
	l.Running = slices.Delete(l.Running, at, at+1)
	if at < l.Stopped {
		l.Stopped--
	}
	l.Prepared = l.Prepared || item.Phase == prepared
	if item.Verdict == plan.Failed {
		if r.stop(plan.Failed, fmt.Sprintf("item %d: %s", index, item.Reason)) {
			l.Failed = []int{index}
		}
		return
	}
	l.Bytes += max(len(item.Output), len("null")) + 1
	if l.spilled() || r.Phase != running {
		l.Outputs = nil
	} else if item.Output != nil {
		l.Outputs = append(l.Outputs, make([]Data, max(index+1-len(l.Outputs), 0))...)
		l.Outputs[index] = item.Output
	}
}

// stopItem sends a cancel message to one more of the running items, and reports whether there was one.
func (r *run) stopItem() bool {
	l := r.List
	l.Items, l.Outputs = nil, nil
	if l.Stopped == len(l.Running) {
		return false
	}
	r.send(r.ItemKey(l.Running[l.Stopped]), message{Kind: msgCancel, Reason: r.Reason})
	l.Stopped++
	return true
}

// nextPrepared returns the next item to commit, or in reverse order to undo, or nil.
func (l *List) nextPrepared(phase Phase) *Effect {
	if !l.Prepared || l.Settled == l.Started {
		return nil
	}
	index := l.Settled
	l.Settled++
	if phase == aborting {
		index = l.Started - l.Settled
	}
	return &Effect{Task: noTask, Child: fmt.Sprint("/", index)}
}

func (r *run) onListAnswer(a *Answer) {
	size := 0
	for _, item := range a.Items {
		size += len(item) + 1
	}
	switch l := r.List; {
	case a.Failure != "":
		r.stop(plan.Failed, a.Failure)
	case l.finished():
		r.Output = a.Output
		r.stop(plan.Done, "")
	case a.Total > maxItems:
		r.stop(plan.Failed, fmt.Sprintf("the list has %d items, and the limit is %d", a.Total, maxItems))
	case size > 2*jsondata.MaxBytes || l.Started+len(a.Items) > a.Total:
		r.stop(plan.Failed, "a page of the list is too large")
	default:
		l.Items, l.Total = a.Items, a.Total
	}
}
