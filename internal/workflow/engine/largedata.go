package engine

import (
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// CheckData checks the type of a command's data, as the step would. A step cannot look inside a reference, so the sender
// calls this with a large value before it stores that. Whatever else is wrong with the command is left to the step.
// For the same reason, it unwraps the event's data that a skip gives to a wait.
func (r *Reader) CheckData(c Command) error {
	switch {
	case c.Start != nil:
		return r.checkStart(c.Start.Process, c.Start.Digest, c.Start.Input)
	case c.Repair != nil:
		return r.checkRepairData(c.Repair)
	case c.Person != nil && c.Person.Act == Complete:
		if _, t := r.personTask(c.Person); t != nil {
			return t.Returns.Check("output", expr.Read(c.Person.Data))
		}
	case c.Post != nil && !eventlog.IsRepeat(r, c.Post):
		return eventRefusal(r.turningAway(c.Post, c.Instances))
	}
	return nil
}

// checkStart checks input against the type of a stored version, or with no digest of the current one, if there is one.
func (r *Reader) checkStart(process, digest string, input Data) error {
	d := r.Current(process)
	if digest != "" {
		d = r.definition(digest)
	}
	if d == nil {
		return nil
	}
	return CheckInput(d.Root, input)
}

func (r *Reader) checkRepairData(p *Repair) error {
	root := r.Frame(p.Ref.Key())
	if root == nil {
		return nil
	}
	f, t, _ := root.locate(p.Task)
	switch {
	case f == nil || p.Verb == DiscardEvent:
		return nil
	case p.Verb == Retry && t == nil:
		return r.checkStart(p.Process, root.Definition, p.Data)
	case p.Verb == Retry && t.Kind == plan.Process:
		return CheckInput(t.Body, p.Data)
	case p.Verb == Retry || t == nil && root.block == nil:
		return nil
	case t == nil:
		return root.block.Returns.Check("output", expr.Read(p.Data))
	case f.childLacksOutput(t) != nil:
		return f.childLacksOutput(t).block.Returns.Check("output", expr.Read(p.Data))
	}
	_, err := f.givenOutput(t, p.Data)
	if t.Kind == plan.Wait && t.AnyOne {
		p.Data = eventData(p.Data)
	}
	return err
}
