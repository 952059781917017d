package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
)

// maxMigration bounds what a migration writes. It changes all open scopes of an instance in one step, and so in one commit.
const maxMigration = 640 << 10

// A Migration moves an instance to a newer version of its process.
type Migration struct {
	Ref
	// Version is the target. Zero means the current one.
	Version int `json:"version,omitzero"`
}

// A removedTask lets a task that a later version adds again go on counting, so that it gets no call key or scope twice.
type removedTask struct {
	Name   string `cbor:"1,keyasint"`
	Run    int    `cbor:"2,keyasint,omitempty"`
	Serial int    `cbor:"3,keyasint,omitempty"`
}

// A move is the change of one scope to a block of the new version. The block is nil for a pattern's implementation.
type move struct {
	*Frame
	to             *plan.Block
	task           int // its index in the new parent
	outerIncidents bool
}

// CheckMigration returns the version that an instance has, the one that it would get, and why it cannot.
func (r *Reader) CheckMigration(m Migration) (from, to int, err error) {
	moves, to, err := r.planMigration(m)
	if len(moves) > 0 {
		from = moves[0].Version
	}
	return from, to, cmp.Or(r.Err, err)
}

// planMigration lists the scopes to change. The outermost is the first, even after an error.
func (r *Reader) planMigration(m Migration) (moves []move, version int, err error) {
	if m.Ref, err = m.Canonical(); err != nil {
		return nil, 0, err
	}
	root, p := r.Frame(m.Key()), cmp.Or(repository.Get(r, m.Process), &repository.Process{})
	if root == nil {
		return nil, 0, noInstance(m.Ref)
	}
	moves, version = []move{{Frame: root}}, cmp.Or(m.Version, p.Current)
	switch {
	case root.Sites != nil || root.Part != nil:
		return moves, version, cannot("it runs at several parties, which must all have the same definition")
	case version < 1 || version > len(p.Digests):
		return moves, version, store.Refuse(store.CodeUnknown, "process %s has no version %d", m.Process, version)
	case version == root.Version:
		return moves, version, nil
	case version < root.Version:
		return moves, version, cannot("it has version %d, and version %d is older", root.Version, version)
	case root.Verdict == plan.Done || root.block == nil:
		return moves, version, cannot("it is done, or has never begun")
	}
	d := r.definition(p.Digests[version-1])
	switch {
	case d == nil:
		return moves, version, r.Err
	case d.Root.HasSites():
		return moves, version, cannot("version %d runs at several sites", version)
	}
	if err := CheckInput(d.Root, root.Input); err != nil {
		return moves, version, cannot("its input does not fit version %d: %v", version, err)
	}
	moves[0].to = d.Root
	if err := root.checkMove(d.Root, root.Phase == closed); err != nil {
		return moves, version, err
	}
	if root.Phase != closed {
		moves = moves[0].withOpenChildren(nil)
	}
	size := 0
	for _, one := range moves {
		size += one.cost()
	}
	if size > maxMigration {
		err = cannot("too much of it is running at once: try again when fewer items are")
	}
	return moves, version, err
}

// checkMove returns why a scope, or one inside it, cannot go on in another block. In an instance that has failed, the tasks
// that a rerun would do again may change.
func (f *Frame) checkMove(to *plan.Block, failed bool) error {
	if f.List != nil {
		items, indexes := f.failedItems(), f.List.Running
		if f.Verdict == plan.Done { // its items have all run the same task
			indexes = []int{0}
		}
		for _, index := range indexes {
			if item := f.reader.Frame(f.ItemKey(index)); item != nil {
				items = append(items, item)
			}
		}
		for _, item := range items {
			if err := item.checkMove(to, failed); err != nil {
				return err
			}
		}
	}
	if len(f.Tasks) == 0 {
		return nil
	}
	if f.Phase != fresh && f.block.Terms != to.Terms {
		return cannot("the transaction of %s has begun, and is different there", cmp.Or(f.ownPath(), "the process"))
	}
	var redo plan.TaskSet
	if failed && f.Verdict == plan.Failed {
		redo, _ = f.toRedo(nil, false)
	}
	for _, t := range f.block.Tasks {
		if err := f.checkTaskMove(t, to.Task(t.Name), redo.Has(t.Index)); err != nil {
			return err
		}
	}
	return nil
}

func (f *Frame) checkTaskMove(t, next *plan.Task, redone bool) error {
	state, child := &f.Tasks[t.Index], f.child(t)
	started := (state.State != "" || state.Kept != "") && (state.Incident == "" || state.Stands) && !redone
	own := func(e Effect) bool { return e.Task == t.Index }
	unsettled := slices.ContainsFunc(f.Effects, own) || f.Settling != nil && own(*f.Settling)
	carries := state.Output != nil && !state.ended() && !redone // from an earlier round
	started = started || carries && state.Incident == "" && f.readBeforeItsTurn(t)
	switch {
	case !started && (f.keepsKey(t) || f.partlyDone(t)) && (next == nil || next.Form != t.Form):
		return cannot("%s may have had its effect, and is missing or different there: retry it or skip it first", f.path(t.Index))
	case next == nil && carries && !started:
		return cannot("%s has an output from an earlier round, and is missing there: keep its name", f.path(t.Index))
	case next == nil && (started || unsettled || child != nil):
		return cannot("%s has started, and is missing there", f.path(t.Index))
	case next == nil:
		return nil
	case started && next.Form != t.Form, child != nil && next.Kind != t.Kind:
		return cannot("%s has started, and is different there", f.path(t.Index))
	case unsettled && (next.Undo != t.Undo || next.Commit != t.Commit):
		return cannot("%s has work to undo or commit, and has other handlers for that there", f.path(t.Index))
	case child != nil && t.Kind != plan.Pattern:
		return child.checkMove(next.Body, redone || state.Resumes && (state.Stage == held || state.State == ""))
	}
	return nil
}

// readBeforeItsTurn reports whether a task's output of the last round can be read before it ends again, as a total is.
func (f *Frame) readBeforeItsTurn(t *plan.Task) bool {
	after := f.block.After(plan.Only(t.Index))
	return slices.ContainsFunc(f.block.Tasks, func(reader *plan.Task) bool {
		return reader.Reads.Has(t.Index) && (reader == t || !after.Has(reader.Index) && f.Tasks[reader.Index].State == "")
	})
}

// withOpenChildren appends the move, and those of the scopes that run inside it. A prepared scope stays as it is, since it
// only has its own handlers left to call.
func (m move) withOpenChildren(moves []move) []move {
	moves = append(moves, m)
	incidents := m.outerIncidents
	if m.to == nil {
		return moves
	} else if m.List == nil && m.to.Incidents != nil {
		incidents = *m.to.Incidents
	}
	add := func(child *Frame, to *plan.Block, task int) {
		if child != nil && child.Phase != closed && child.Phase != prepared {
			moves = move{child, to, task, incidents}.withOpenChildren(moves)
		}
	}
	for _, index := range cmp.Or(m.List, &List{}).Running {
		add(m.reader.Frame(m.ItemKey(index)), m.to, index)
	}
	for i := range m.Tasks {
		if t := m.block.Tasks[i]; m.Tasks[i].Stage == inChild {
			next := m.to.Task(t.Name)
			add(m.child(t), next.Body, next.Index)
		}
	}
	return moves
}

// cost is an upper bound on the bytes that the move writes.
func (m move) cost() int {
	const pages = 24 << 10 // of waiters, for one subscription that moves
	entry := len(m.Key.Group) + len(m.Key.Name) + 256
	size := len(codec.Encode(m.Scope)) + 2*entry
	for i, state := range m.Tasks {
		if state.State == plan.Executing {
			size += 2*entry + len(m.block.Tasks[i].Handlers)*agreement.MaxNameLength
		}
		if m.to != nil && m.newIndex(m.to, i) != i && state.State == plan.Executing {
			size += len(state.Waits) * pages
		}
	}
	return size
}

// newIndex returns a task's index in another block, or noTask.
func (f *Frame) newIndex(to *plan.Block, task int) int {
	if next := to.Task(f.block.Tasks[task].Name); next != nil {
		return next.Index
	}
	return noTask
}

func refuseInBurst() error {
	return store.Refuse(store.CodeLocked, "the engine is busy with a burst of work: try again")
}

func (s *step) migrate(m Migration) error {
	moves, version, err := s.planMigration(m)
	if err != nil || moves[0].Version == version {
		return err
	}
	if s.clock().Last >= s.now { // messages are under way, which name tasks by their numbers
		return refuseInBurst()
	}
	digest := repository.Get(s, moves[0].Ref().Process).Digests[version-1]
	s.record(moves[0].Ref(), Record{What: "migrate", Detail: fmt.Sprintf("from version %d to %d", moves[0].Version, version)})
	moves[0].Version = version
	for _, one := range moves {
		r := s.run(one.Key, one.Scope)
		r.Task, r.OuterIncidents = one.task, one.outerIncidents
		if one.to != nil {
			r.moveTo(one.to)
			r.Definition, r.Block = digest, one.to.Path
		}
		if r.Phase == closed {
			store.PutClosed(s, r.Key, r.Scope)
		} else {
			r.save()
			s.send(r.Key, message{Kind: msgResume})
		}
	}
	return nil
}

// moveTo gives all that refers to a task by its number the number that it has in another block.
func (r *run) moveTo(to *plan.Block) {
	for i := range r.Tasks {
		t, state, index := r.block.Tasks[i], &r.Tasks[i], r.newIndex(to, i)
		if r.stored[i] != (pending{}) {
			r.Delete(taskKey(r.Key, i))
		}
		if state.Stage == held && !state.Stands && (index == noTask || to.Tasks[index].Form != t.Form) {
			*state = r.reset(t, nil) // it begins anew, as it is written there
		}
		if index != i && state.State == plan.Executing {
			r.moveWaits(t, index)
		}
	}
	if r.List == nil {
		r.renumber(to)
		r.stored = make([]pending, len(r.Tasks))
	}
}

func (r *run) moveWaits(t *plan.Task, index int) {
	state, waiter := &r.Tasks[t.Index], eventlog.WaiterAt(r.Key, index)
	for i := range state.Waits {
		if w := &state.Waits[i]; w.Page != 0 {
			r.unsubscribe(t.Index, w)
			eventlog.Subscribe(r, r.Key, index, w)
		}
	}
	if state.Conversation != nil {
		if held := r.binding(*state.Conversation); held != nil && held.Holder.Is(r.Key, t.Index) {
			held.Holder = &waiter
			r.putBinding(*state.Conversation, held)
		}
	}
	if state.Choice != nil && state.Choice.Gateway != "" && store.IsOpen(r, partKey(r.part(t).Part)) {
		store.PutOpen(r, partKey(r.part(t).Part), &waiter)
	}
}

// renumber puts the scope's tasks and effects in the order of another block.
func (f *Frame) renumber(to *plan.Block) {
	if len(f.Tasks) == 0 {
		f.block = to
		return
	}
	tasks, moved := make([]Task, len(to.Tasks)), false
	for i, state := range f.Tasks {
		index := f.newIndex(to, i)
		if index != noTask {
			tasks[index] = state
		} else if state.Serial > 0 || state.Run > 0 {
			f.Removed = append(f.Removed, removedTask{f.block.Tasks[i].Name, state.Run, state.Serial})
		}
		moved = moved || index != i
	}
	f.Removed = slices.DeleteFunc(f.Removed, func(old removedTask) bool {
		t := to.Task(old.Name)
		if t != nil {
			tasks[t.Index] = Task{Run: old.Run, Serial: old.Serial}
		}
		return t != nil
	})
	for i := range f.Effects {
		f.Effects[i].Task = f.newIndex(to, f.Effects[i].Task)
	}
	if f.Settling != nil && f.Settling.Task != noTask {
		f.Settling.Task = f.newIndex(to, f.Settling.Task)
	}
	if moved {
		f.Moves++
	}
	f.Tasks, f.block = tasks, to
}
