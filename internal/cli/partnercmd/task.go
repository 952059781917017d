package partnercmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/process"
)

func (p *program) task() *cobra.Command {
	return group("task", "Do the tasks that processes ask of people",
		`Take a task, save work on it, leave it for somebody else, and complete or fail it.
"complete" and "fail" also end a call that its handler will never answer, and "fail" a task that has an incident.`,
		p.taskList(),
		p.taskAct(process.ActTake, "Take a task, and show its question, its input and any saved work", ""),
		p.taskAct(process.ActSave, "Save work on a task, and keep it", "draft"),
		p.taskAct(process.ActLeave, "Leave a task for anyone to resume, with the work that is saved", "draft"),
		p.taskAct(process.ActComplete, "End a task with its output", "output"),
		p.taskAct(process.ActFail, "Make a task fail", ""))
}

func (p *program) taskList() *cobra.Command {
	var which selection
	var role string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the tasks that wait for a person",
		Args:  cli.Args(),
		RunE: p.onEngine(func(cmd *cobra.Command, e *process.Engine, _ []string) error {
			out := cli.NewListing(cmd, func(q *process.Question) []string {
				until := "-"
				if !q.Until.IsZero() {
					until = cli.Time(q.Until)
				}
				holder, question := cmp.Or(q.Holder, "-"), text.Clip(q.Question, 160)
				return []string{q.ID, q.Path, q.Process, origin(q.Ref), cmp.Or(q.Role, "-"), holder, until, question}
			}, "ID", "TASK", "PROCESS", "FROM", "ROLE", "TAKEN BY", "UNTIL", "QUESTION")
			return out.Stream(func(q *process.Question) bool {
				return which.selects(e, q.Ref) && (role == "" || strings.EqualFold(strings.TrimSpace(role), q.Role))
			}, e.Questions(cmd.Context()))
		}),
	}
	cmd.Flags().StringVar(&role, "role", "", "only the tasks that ask this `ROLE`")
	which.add(cmd)
	return cmd
}

// taskAct returns the command for one act on a task. dataFlag names the flag for its JSON, or is empty if it takes none.
func (p *program) taskAct(act process.Act, short, dataFlag string) *cobra.Command {
	var which selection
	var data string
	reply := process.Reply{Act: act}
	cmd := &cobra.Command{
		Use:   string(act) + " ID TASK --as NAME",
		Short: short,
		Args:  cli.Args("ID", "TASK"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if reply.Data, err = readJSON(cmd, "--"+dataFlag, data); err != nil {
				return err
			}
			return p.withEngine(cmd, mustExist, func(ctx context.Context, e *process.Engine) error {
				i, err := which.findOne(ctx, e, args[0], args[1])
				if err != nil {
					return err
				}
				reply.Ref, reply.Task = i.Ref, args[1]
				if err := e.Reply(ctx, reply); err != nil {
					return err
				}
				if i, err = e.Get(ctx, i.Ref); err != nil {
					return err
				}
				return p.printTask(cmd, i, i.Tasks, args[1])
			})
		},
	}
	which.add(cmd)
	cmd.Flags().StringVar(&reply.Person, "as", "", "your `NAME`")
	cmd.Flags().BoolVar(&reply.Force, "force", false,
		"act although somebody else has taken the task, or fail a call whose effect would not be undone")
	if dataFlag != "" {
		cmd.Flags().StringVar(&data, dataFlag, "", "`JSON`, @FILE, or - for stdin")
		cli.AllowEmpty(cmd, dataFlag)
	}
	if act == process.ActFail {
		cmd.Flags().StringVar(&reply.Reason, "reason", "", "`TEXT` that says why")
		cli.AllowEmpty(cmd, "reason")
	}
	cli.Require(cmd, "as")
	return cmd
}

// printTask prints the task at path, or nothing if the instance no longer has it.
func (p *program) printTask(cmd *cobra.Command, i *process.Instance, tasks []process.Task, path string) error {
	for _, task := range tasks {
		if engine.ShortPath(task.Path) != engine.ShortPath(path) || len(task.Tasks) > 0 {
			if err := p.printTask(cmd, i, task.Tasks, path); err != nil {
				return err
			}
			continue
		}
		if p.JSON {
			return cli.PrintJSON(cmd.OutOrStdout(), process.Question{Ref: i.Ref, Task: task})
		}
		t := cli.NewTable(cmd.OutOrStdout())
		t.Row(fmt.Sprintf("%s, task %s: %s", title(i.Ref), path, task.State))
		if task.State == process.Executing {
			t.Field("question:", task.Question)
			t.Field("taken by:", task.Holder)
			t.Field("input:", string(task.Input))
			t.Field("draft:", string(task.Draft))
		}
		return t.Flush()
	}
	return nil
}
