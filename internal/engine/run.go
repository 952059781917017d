package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/expr"
	"github.com/synservice/synservice/internal/machine"
	"github.com/synservice/synservice/internal/plan"
	"github.com/synservice/synservice/internal/stored"
)

const (
	// advanceCost stands for the job that an advance may change, and makes a loop that writes nothing use up its step's budget too.
	advanceCost = 256
	// deep is the nesting from which a new scope asks whether its instance still runs.
	deep = 6
)

// A run is one scope inside one step.
type run struct {
	*step
	*Frame
	jobs     []job // as stored
	wasStuck bool
}

// open returns nil if the scope is absent or closed.
func (s *step) open(key machine.Key) *run { return s.run(key, loadOpen[Scope](s.Reader, key)) }

func (s *step) run(key machine.Key, scope *Scope) *run {
	f := s.frame(key, scope)
	if f == nil {
		return nil
	}
	f.clock = s.now
	r := &run{step: s, Frame: f, wasStuck: scope.Stuck}
	for i := range f.Tasks {
		r.jobs = append(r.jobs, r.job(i))
	}
	return r
}

// Start begins an instance.
type Start struct {
	Ref
	// Digest is the version. Empty means the current one.
	Digest string                     `json:"digest,omitzero"`
	Input  Data                       `json:"input,omitzero"`
	Sites  map[string]agreement.Party `json:"sites,omitempty"`

	transaction string
	caller      *address
}

func (s *step) start(c Start) (err error) {
	if c.Ref, err = c.Canonical(); err != nil {
		return err
	}
	if err := admit("the input", &c.Input); err != nil {
		return err
	}
	if c.Part != "" || c.From != "" && len(c.Sites) > 0 {
		return refuse(agreement.CodeForbidden, "only %.70q itself can hand this over, or start it at several sites", c.From)
	}
	if old := load[Scope](s.Reader, c.Key()); old != nil {
		if !sameData(old.Input, c.Input) {
			return refuse(agreement.CodeConflict, "%s of %s was started with other input, which stands: use a new id", c.ID, c.Process)
		}
		return nil
	}
	scope, err := s.instantiate(c)
	if err != nil {
		return err
	}
	scope.Transaction, scope.Caller = c.transaction, c.caller
	if r := s.run(c.Key(), scope); r != nil {
		r.settle()
	}
	return nil
}

// sameData disregards the order of fields.
func sameData(a, b Data) bool {
	a, _ = expr.Write(expr.Read(a))
	b, _ = expr.Write(expr.Read(b))
	return bytes.Equal(a, b)
}

func (s *step) instantiate(c Start) (*Scope, error) {
	p := s.Process(c.Process)
	if p == nil || p.Current == 0 {
		return nil, refuse(CodeUnknown, "%s has no process %s", s.Party, c.Process)
	}
	version := p.Current
	if c.Digest != "" {
		if version = slices.Index(p.Digests, c.Digest) + 1; version == 0 {
			return nil, refuse(CodeUnknown, "%s has process %s, but not in this version: give it the same file", s.Party, c.Process)
		}
	}
	d := s.Definition(p.Digests[version-1])
	if d == nil {
		return nil, s.Err
	}
	scope := &Scope{Definition: d.Digest, Version: version, Input: c.Input, Began: s.now}
	if err := CheckInput(d.Root, c.Input); err != nil || len(c.Sites) == 0 {
		return scope, err
	}
	var err error
	scope.Sites, err = newSites(d.Root, c.Sites)
	return scope, err
}

// CheckStart holds input to the type of a process's current version, if there is one.
func (r *Reader) CheckStart(process string, input Data) error {
	if d := r.Current(process); d != nil {
		return CheckInput(d.Root, input)
	}
	return nil
}

// CheckInput holds input to a process's type. No input is an object without fields.
func CheckInput(b *plan.Block, input Data) error {
	if b.Input == nil {
		return nil
	}
	if input == nil && b.Input.Kind == expr.KindObject {
		input = Data("{}")
	}
	return b.Input.Check("input", expr.Read(input))
}

func (s *step) cancel(c Cancel) (err error) {
	if c.Ref, err = c.Canonical(); err != nil {
		return err
	}
	scope := load[Scope](s.Reader, c.Key())
	if scope == nil {
		return refuse(CodeUnknown, "process %s has no instance %s", c.Process, c.ID)
	}
	r := s.run(c.Key(), scope)
	switch {
	case r == nil || scope.Verdict == plan.Failed:
	case scope.Verdict != "":
		return refuse(agreement.CodeConflict, "%s has done all its tasks, and can no longer be cancelled", c.ID)
	case r.follows():
		return refuse(agreement.CodeForbidden, "%s runs at several sites, and only %s can cancel it", c.ID, c.From)
	default:
		reason := "cancelled"
		if c.Reason != "" {
			reason += ": " + c.Reason
		}
		r.stop(plan.Failed, reason)
		r.settle()
	}
	return nil
}

// settle does all that the scope can do now, and stores it.
func (r *run) settle() {
	for r.advance() {
		if r.spent += advanceCost + len(r.Key.Group) + len(r.Key.Name); r.spent > stepBudget && r.Phase != closed {
			r.send(r.Key, note{Kind: noteResume})
			break
		}
	}
	r.save()
}

// advance does one thing, and reports whether there was one.
func (r *run) advance() bool {
	if r.tell() || r.settleEffect() {
		return true
	}
	switch r.Phase {
	case fresh:
		r.beginScope()
		return true
	case running:
		if r.List != nil {
			return r.advanceList()
		}
		return r.judge() || r.hear() || !r.halted() && r.advanceTasks()
	case stopping:
		return r.wrapUp()
	case committing, aborting:
		return r.close()
	case admitting, taking, voting, prepared, closed:
	}
	return false
}

func (r *run) beginScope() {
	r.Phase, r.Began = running, cmp.Or(r.Began, r.now)
	if r.abandoned() {
		r.stop(plan.Failed, "its instance has stopped")
		return
	}
	if r.List != nil {
		return
	}
	r.Tasks = make([]Task, len(r.block.Tasks))
	r.tellSites(linkBegin)
	err := errors.Join(r.beginTimeout(), r.beginVote())
	if r.Vote != nil && r.Caller == nil || r.block.Transaction != "" && r.Scope.Transaction == "" {
		r.Scope.Transaction, r.Held = fmt.Sprintf("%s%x", processPrefix, hash(r.Key.Group, r.Key.Name)), false
	}
	if err == nil && r.Binds == "document" {
		err = r.accept()
	}
	if err != nil {
		r.stop(plan.Failed, err.Error())
	}
	if r.Vote != nil && r.Vote.Wait.Page == 0 && !r.Vote.Decided {
		r.await(itself, &r.Vote.Wait)
	}
}

// abandoned lets a cancellation overtake a recursion, which spreads as fast as the notes that follow it.
// An answer must begin all the same, since it has a request to refuse.
func (r *run) abandoned() bool {
	if r.Vote != nil || strings.Count(r.Key.Name, "/") < deep {
		return false
	}
	root := loadOpen[Scope](r.Reader, r.Ref().Key())
	return root != nil && root.Verdict != ""
}

func (r *run) beginTimeout() error {
	if r.block.Timeout == nil || r.follows() {
		return nil
	}
	d, err := r.duration(r.block.Timeout)
	r.Deadline = r.now.Add(d)
	return err
}

func (r *run) advanceTasks() bool {
	busy, stuck := false, r.Deadline == 0
	for _, t := range r.block.Tasks {
		state := &r.Tasks[t.Index]
		cause, ready := r.ready(t)
		switch {
		case !r.local(t.Index):
		case ready:
			r.enter(t, cause)
			return true
		case state.State == plan.Executing && state.Doom == 0 && r.isOpen(t.Cancel):
			r.force(t, stopped, "cancelled by its gate ("+t.Cancel.Source+")")
			return true
		}
		if ready || state.State == plan.Executing {
			busy, stuck = true, stuck && state.Stuck && state.Deadline == 0
		}
	}
	if r.follows() {
		return false
	}
	if !busy && r.rest() {
		return true
	}
	r.Stuck = stuck && r.Vote == nil
	return false
}

// judge ends the scope if its own gates say so, or if a task has failed that nothing is there to catch.
func (r *run) judge() bool {
	if r.follows() {
		return false
	}
	if r.block.Fail != nil {
		if cause, open := r.block.Fail.Open(r.Frame, 0); open {
			reason := "its gate for failure has opened (" + r.block.Fail.Source + ")"
			for task := range cause.Failures.All {
				reason = r.failure(r.block.Tasks[task])
			}
			return r.stop(plan.Failed, reason)
		}
	}
	if r.isOpen(r.block.Done) {
		return r.stop(plan.Done, "")
	}
	for _, t := range r.block.Tasks {
		if state := &r.Tasks[t.Index]; state.reached(plan.Failed) && state.Doom != stopped && (!t.Caught && r.block.Done == nil || state.Doom == aborted) {
			return r.stop(plan.Failed, r.failure(t))
		}
	}
	return false
}

// rest ends a scope in which nothing can happen any more, unless it is stuck before its gate.
func (r *run) rest() bool {
	if t := r.unhandled(); t != nil {
		return r.stop(plan.Failed, r.failure(t))
	}
	if err := r.brokenCondition(); err != nil {
		return r.stop(plan.Failed, "a gate cannot be computed: "+err.Error())
	}
	return r.block.Done == nil && r.stop(plan.Done, "")
}

func (r *run) failure(t *plan.Task) string {
	if r.Binds == "item" || r.Part != nil { // the only task, which the user has not named twice
		return r.Tasks[t.Index].Reason
	}
	return t.Name + ": " + r.Tasks[t.Index].Reason
}

// stop gives the scope its verdict, unless it has one.
func (r *run) stop(verdict plan.State, reason string) bool {
	if r.Verdict != "" {
		return false
	}
	if verdict == plan.Done && r.block != nil && !r.follows() {
		var err error
		if r.Output, err = r.output(); err != nil {
			verdict, reason, r.Output = plan.Failed, "the output: "+err.Error(), nil
		}
	}
	r.Phase, r.Verdict, r.Reason, r.Stuck = stopping, verdict, clip(reason), false
	r.Urgency, r.Deadline = earliest(r.Urgency, r.Deadline), 0
	r.tellEnd()
	return true
}

// output is what the block names, or else that of the task which was done last.
func (r *run) output() (output Data, err error) {
	if r.block.Output != nil {
		output, err = r.value(r.block.Output)
	} else if r.Binds != "document" {
		last := 0
		for _, t := range r.Tasks {
			if t.State == plan.Done && t.Order > last {
				output, last = t.Output, t.Order
			}
		}
	}
	if err == nil && r.block.Returns != nil {
		err = r.block.Returns.Check("output", expr.Read(output))
	}
	return output, err
}

// wrapUp stops the tasks that still run, and then acts on the verdict.
func (r *run) wrapUp() bool {
	if r.List != nil && (r.stopItem() || len(r.List.Running) > 0) {
		return len(r.List.Running) > r.List.Stopped
	}
	waiting := false
	for i := range r.Tasks {
		if state := &r.Tasks[i]; state.State == plan.Executing && r.local(i) {
			if waiting = true; state.Doom == 0 || state.Doom == retried || state.Doom == ignored {
				r.force(r.block.Tasks[i], stopped, "stopped, since "+cmp.Or(r.Reason, r.block.Name+" is done"))
				return true
			}
		}
	}
	switch {
	case waiting:
		return false
	case r.Vote != nil && !r.Vote.Decided:
		r.Phase = voting
		r.vote()
	case r.Verdict == plan.Failed:
		r.Phase = aborting
	case r.Held && (len(r.Effects) > 0 || r.List != nil && r.List.Held):
		r.Phase = prepared
		r.tellParent()
	default:
		r.Phase = committing
	}
	return true
}

// close follows the last effect. The objects of the scope's own transaction go first, so that whoever sees the end sees them.
func (r *run) close() bool {
	if r.Settling != nil || r.awaitsSites() {
		return false
	}
	if key := TransactionKey(r.Scope.Transaction); r.Scope.Transaction != "" && !r.Held && r.Caller == nil {
		if _, written := r.getOpen(key); written {
			r.Settling = &Effect{Task: itself}
			r.settleBy(key)
			return true
		}
	}
	if r.follows() && !r.Sites.Told {
		r.Sites.Told, r.Untold = true, append(r.Untold, Untold{To: r.home(), Kind: linkClosed})
		return true
	}
	if r.Vote != nil {
		r.unwait(itself, &r.Vote.Wait)
	}
	if r.Part != nil {
		r.unwait(itself, &r.Part.Wait)
	}
	r.Phase, r.Ended = closed, r.now
	r.tellParent()
	return true
}

func (r *run) tellParent() {
	if parent, ok := r.parentKey(); ok {
		r.send(parent, note{Kind: noteChild, From: r.Key.Name, Task: r.Task})
	} else if r.Caller != nil {
		r.send(r.Caller.key(), note{Kind: noteChild, From: r.Key.Name})
	}
}

func (r *run) note(n *note) {
	switch n.Kind {
	case noteChild:
		r.childChanged(n)
	case noteCancel:
		r.halt(n.Reason)
	case noteCommit:
		r.Phase = committing
	case noteAbort:
		r.Phase, r.Verdict, r.Reason, r.Output = aborting, plan.Failed, "undone", nil
	case noteSettled:
		if r.settles(n.From) {
			r.settled()
		}
	case noteEvent:
		r.deliver(n)
	case noteOffer:
		r.offered(n.Task)
	case noteResume, noteSpread, notePage, noteTrigger, noteMail:
	}
}

func (r *run) childChanged(n *note) {
	child := load[Scope](r.Reader, machine.Key{Group: r.Key.Group, Name: n.From})
	switch {
	case child == nil:
	case r.settles(n.From) && child.Phase == closed:
		r.settled()
	case r.List != nil:
		r.itemChanged(n.Task, child)
	case r.Tasks[n.Task].Stage != inside || r.childKey(n.Task).Name != n.From:
	case child.Phase != closed && child.Phase != prepared:
		if state := &r.Tasks[n.Task]; state.Stuck != child.Stuck {
			state.Stuck = child.Stuck
			r.tellState(r.block.Tasks[n.Task])
		}
	case child.Verdict == plan.Failed:
		r.fail(r.block.Tasks[n.Task], child.Reason)
	case child.Binds == "document":
		r.succeed(r.block.Tasks[n.Task], child.Input, false)
	default:
		r.succeed(r.block.Tasks[n.Task], child.Output, child.Phase == prepared)
	}
}

// expire moves or clears whatever has made an entry due.
func (r *run) expire(task int) {
	passed := func(t *stored.Time) bool {
		if *t == 0 || *t > r.now {
			return false
		}
		*t = 0
		return true
	}
	if task != itself {
		r.jobs[task].due = -1 // so that it is stored anew, even if it was due only for its priority
		r.expireTask(r.block.Tasks[task], passed)
		return
	}
	if passed(&r.Trouble.Until); passed(&r.Deadline) {
		r.stop(plan.Failed, "timeout")
	}
}

func (r *run) answer(task int, a *Answer) {
	trouble := &r.Trouble
	if task != itself {
		trouble = &r.Tasks[task].Trouble
	}
	if task == itself && r.Settling != nil && a.Failure != "" {
		a.Fault = "it has failed, and must not: " + a.Failure
	}
	if a.Fault != "" {
		trouble.add(clip(a.Fault), r.now)
		return
	}
	switch *trouble = (Trouble{}); {
	case task != itself:
		r.answerTask(r.block.Tasks[task], a)
	case r.Settling != nil:
		r.settled()
	case r.Phase == admitting:
		r.admitted(a.Failure)
	case r.List != nil:
		r.answerList(a)
	}
}

func (r *run) save() {
	if r.Stuck != r.wasStuck && r.Phase <= stopping {
		r.tellParent()
	}
	for i := range r.Tasks {
		var was job
		if i < len(r.jobs) {
			was = r.jobs[i]
		}
		if now := r.job(i); now == (job{}) && was != now {
			r.delete(jobKey(r.Key, i))
		} else if was != now {
			r.put(jobKey(r.Key, i), now.entry())
		}
	}
	own := r.ownJob()
	entry := machine.Entry{Value: stored.Encode(r.Scope), Due: own.due.Time(), Work: own.work, Closed: r.Phase == closed}
	if _, outermost := RefOf(r.Key); outermost && entry.Closed {
		r.put(r.Key, entry, FeedEnded)
	} else {
		r.put(r.Key, entry)
	}
}
