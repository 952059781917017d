package partnercmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/process"
)

func describeWait(p process.Progress) string {
	if p.Until.IsZero() {
		return p.Awaiting
	}
	return p.Awaiting + ", until " + cli.Time(p.Until)
}

func describeProgress(p process.Progress) string {
	switch {
	case p.Awaiting != "" && p.Reason != "":
		return fmt.Sprintf("%s; waiting for %s", p.Reason, describeWait(p))
	case p.Awaiting != "":
		return "waiting for " + describeWait(p)
	}
	return p.Reason
}

func (p *program) processStatus() *cobra.Command {
	var which selection
	cmd := &cobra.Command{
		Use:   "status ID",
		Short: "Show an instance's tasks, and what it waits for",
		Args:  cli.Args("ID"),
		RunE: p.onEngine(func(cmd *cobra.Command, e *process.Engine, args []string) error {
			found, err := which.find(cmd.Context(), e, args[0])
			if err != nil {
				return err
			}
			return p.printInstances(cmd, found...)
		}),
	}
	which.add(cmd)
	return cmd
}

func (p *program) printInstances(cmd *cobra.Command, all ...*process.Instance) error {
	t := cli.NewTable(cmd.OutOrStdout())
	for n, i := range all {
		if p.JSON {
			if err := cli.PrintJSON(cmd.OutOrStdout(), i); err != nil {
				return err
			}
			continue
		}
		if n > 0 {
			t.Row()
		}
		head := fmt.Sprintf("%s: %s; began %s", title(i.Ref), i.State, cli.Time(i.Began))
		if i.Version > 0 {
			head += fmt.Sprint(" in version ", i.Version)
		}
		t.Row(head)
		if describeProgress(i.Progress) != "" {
			t.Row(describeProgress(i.Progress))
		}
		printTasks(t, i.Tasks, "  ")
		if i.Output != nil {
			t.Row("output: " + text.Clip(string(i.Output), 400))
		}
	}
	return t.Flush()
}

func printTasks(w io.Writer, tasks []process.Task, indent string) {
	for _, task := range tasks {
		var details []string
		if task.Site != "" {
			details = append(details, "at "+string(task.Site))
		}
		if task.Round > 1 {
			details = append(details, fmt.Sprint("round ", task.Round))
		}
		if task.Chosen != "" {
			details = append(details, "pattern "+task.Chosen)
		}
		if task.State == process.Initial && task.Gate != "" {
			details = append(details, "when "+task.Gate)
		}
		// A compound task would only repeat what its subtasks are waiting for.
		repeats := task.Kind != "each" && slices.ContainsFunc(task.Tasks, func(t process.Task) bool { return t.Awaiting != "" })
		if progress := describeProgress(task.Progress); progress != "" && !repeats {
			details = append(details, text.Clip(progress, 600))
		}
		for _, e := range task.Late {
			details = append(details, fmt.Sprintf("late, and not taken: event %s at %s", e.Type, cli.Time(e.At)))
		}
		name, state := text.SingleLine(task.Name), text.SingleLine(string(task.State))
		detail := text.SingleLine(strings.Join(details, "; "))
		_, _ = fmt.Fprintf(w, "%s%s\t%s\t%s\n", indent, name, state, detail) // Flush reports any error
		printTasks(w, task.Tasks, indent+"  ")
	}
}

func (p *program) processList() *cobra.Command {
	var which selection
	var state string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the instances that run, and then those that have ended, the latest first",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			want := process.State(strings.ToLower(strings.TrimSpace(state)))
			if !slices.Contains([]process.State{"", process.Executing, process.Stuck, process.Done, process.Failed}, want) {
				return cli.Usagef("unknown state %.40q: use executing, stuck, done or failed", state)
			}
			return p.withEngine(cmd, mustExist, func(ctx context.Context, e *process.Engine) error {
				lists := []iter.Seq2[*process.Instance, error]{e.Running(ctx), e.Ended(ctx)}
				if want == process.Executing || want == process.Stuck {
					lists = lists[:1]
				}
				out := cli.NewListing(cmd, func(i *process.Instance) []string {
					detail := text.Clip(describeProgress(i.Progress), 160)
					return []string{i.ID, i.Process, origin(i.Ref), string(i.State), cli.Time(i.Began), detail}
				}, "ID", "PROCESS", "FROM", "STATE", "BEGAN", "DETAIL")
				keep := func(i *process.Instance) bool { return which.selects(e, i.Ref) && (want == "" || i.State == want) }
				return out.Stream(keep, lists...)
			})
		},
	}
	which.add(cmd)
	cmd.Flags().StringVar(&state, "state", "", "only those that are `executing|stuck|done|failed`")
	return cmd
}

func (p *program) processGraph() *cobra.Command {
	var which selection
	cmd := &cobra.Command{
		Use:   "graph FILE|ID",
		Short: "Draw a definition, or an instance with each task's state, as a Mermaid flowchart",
		Long:  "Draw a definition, which needs no server. If there is no such file, draw the instance with that id.",
		Args:  cli.Args("FILE or ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			draw := func(tasks []process.Task) error {
				graph := process.Mermaid(tasks)
				return cli.Print(cmd, map[string]string{"mermaid": graph}, "%s", graph)
			}
			looksLikeFile := slices.Contains([]string{".yaml", ".yml", ".widl", ".idl"}, strings.ToLower(filepath.Ext(args[0])))
			if info, err := os.Stat(args[0]); looksLikeFile || err == nil && !info.IsDir() {
				if _, _, err := p.definition(cmd, args[0]); err != nil {
					return err
				}
				d, err := process.Load(os.DirFS(filepath.Dir(args[0])), filepath.Base(args[0]))
				if err != nil {
					return err
				}
				return draw(d.Tasks())
			}
			return p.withEngine(cmd, mustExist, func(ctx context.Context, e *process.Engine) error {
				i, err := which.findOne(ctx, e, args[0], "")
				if err != nil {
					return err
				}
				return draw(i.Tasks)
			})
		},
	}
	which.add(cmd)
	return p.addConfigFlag(cmd)
}

func (p *program) processCancel() *cobra.Command {
	var which selection
	var reason string
	cmd := &cobra.Command{
		Use:   "cancel ID",
		Short: "Make an instance fail, and undo its transactions",
		Long: `Make an instance fail, and undo its transactions. A conversation that has begun, and a call that can be undone,
must end first, so the instance may go on for a while: "partner process status" shows what it waits for.`,
		Args: cli.Args("ID"),
		RunE: p.onEngine(func(cmd *cobra.Command, e *process.Engine, args []string) error {
			i, err := which.findOne(cmd.Context(), e, args[0], "")
			if err == nil {
				err = e.Cancel(cmd.Context(), i.Ref, reason)
			}
			if err == nil {
				i, err = e.Get(cmd.Context(), i.Ref)
			}
			if err != nil {
				return err
			}
			return p.printInstances(cmd, i)
		}),
	}
	which.add(cmd)
	cmd.Flags().StringVar(&reason, "reason", "", "`TEXT` that says why")
	cli.AllowEmpty(cmd, "reason")
	return cmd
}

// A selection holds the flags that choose among instances with the same id.
type selection struct{ process, from, part string }

func (s *selection) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.process, "process", "", "only instances of the process with this `NAME`")
	cmd.Flags().StringVar(&s.from, "from", "", "only instances that this `PARTY` has started; your own name selects your own")
	cmd.Flags().StringVar(&s.part, "part", "", "only the `PART` with this name, of those that another party has handed over")
}

func (s selection) selects(e *process.Engine, ref process.Ref) bool {
	matches := func(flag, value string) bool { return flag == "" || strings.EqualFold(strings.TrimSpace(flag), value) }
	return matches(s.process, ref.Process) && matches(s.from, string(starter(e, ref))) && matches(s.part, ref.Part)
}

// starter returns the party that has started an instance, which may be this one.
func starter(e *process.Engine, ref process.Ref) agreement.Party {
	return cmp.Or(ref.From, (*host.Host)(e).Party())
}

func (s selection) find(ctx context.Context, e *process.Engine, id string) ([]*process.Instance, error) {
	if _, err := agreement.ParseID(id); err != nil {
		return nil, cli.ExitUsage.With(err)
	}
	all, err := e.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, hint.Wrap(fmt.Errorf("there is no instance with the id %q", id),
			`check --party; "partner process list" shows the instances`)
	}
	found := slices.DeleteFunc(slices.Clone(all), func(i *process.Instance) bool { return !s.selects(e, i.Ref) })
	if len(found) == 0 {
		return nil, hint.Wrap(fmt.Errorf("there is no instance with the id %q that these flags select", id),
			"there is %s", candidates(e, all))
	}
	return found, nil
}

// findOne prefers the instances that have the outermost task of path, which may be empty.
func (s selection) findOne(ctx context.Context, e *process.Engine, id, path string) (*process.Instance, error) {
	found, err := s.find(ctx, e, id)
	if err != nil {
		return nil, err
	}
	outermost, _, _ := strings.Cut(strings.TrimSpace(path), "/")
	outermost, _, _ = strings.Cut(outermost, "#")
	having := slices.DeleteFunc(slices.Clone(found), func(i *process.Instance) bool {
		return !slices.ContainsFunc(i.Tasks, func(t process.Task) bool { return t.Name == outermost })
	})
	if len(having) > 0 {
		found = having
	}
	// Ended instances count too. Otherwise, repeating a command after its instance has ended would act on another party's.
	if len(found) > 1 {
		err := cli.Usagef("several instances have this id: %s", candidates(e, found))
		return nil, hint.Wrap(err, "pick one by adding its flags")
	}
	return found[0], nil
}

// candidates lists the flags that select each instance.
func candidates(e *process.Engine, all []*process.Instance) string {
	var lines []string
	for _, i := range all {
		flags := fmt.Sprintf("--process %s --from %s", i.Process, starter(e, i.Ref))
		if i.Part != "" {
			flags += " --part " + i.Part
		}
		lines = append(lines, fmt.Sprintf("%s (%s)", flags, i.State))
	}
	return text.Clip(strings.Join(lines, "; "), 1000)
}

// origin is the FROM column of a listing.
func origin(ref process.Ref) string {
	if ref.Part != "" {
		return fmt.Sprintf("%s, part %s", ref.From, ref.Part)
	}
	return cmp.Or(string(ref.From), "-")
}

func title(ref process.Ref) string {
	if ref.From != "" {
		return fmt.Sprintf("%s (%s, from %s)", ref.ID, ref.Process, origin(ref))
	}
	return fmt.Sprintf("%s (%s)", ref.ID, ref.Process)
}
