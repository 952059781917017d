package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/workflow/engine"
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
		if i.State == process.Held {
			defer cmd.PrintErrln(repairHint)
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
			states := []process.State{"", process.Executing, process.Held, process.Stuck, process.Done, process.Failed}
			if !slices.Contains(states, want) {
				return cli.Usagef("unknown state %.40q: use executing, incident, stuck, done or failed", state)
			}
			return p.withEngine(cmd, mustExist, func(ctx context.Context, e *process.Engine) error {
				lists := []iter.Seq2[*process.Instance, error]{e.Running(ctx), e.Ended(ctx)}
				if want == process.Executing || want == process.Held || want == process.Stuck {
					lists = lists[:1]
				}
				out := cli.NewListing(cmd, func(i *process.Instance) []string {
					detail := text.Clip(describeProgress(i.Progress), 160)
					version := strconv.Itoa(i.Version)
					return []string{i.ID, i.Process, origin(i.Ref), string(i.State), cli.Time(i.Began), version, detail}
				}, "ID", "PROCESS", "FROM", "STATE", "BEGAN", "VERSION", "DETAIL")
				keep := func(i *process.Instance) bool { return which.selects(e, i.Ref) && (want == "" || i.State == want) }
				return out.Stream(keep, lists...)
			})
		},
	}
	which.add(cmd)
	cmd.Flags().StringVar(&state, "state", "", "only those that are `executing|incident|stuck|done|failed`")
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
must end first, so the instance may go on for a while: "partner process status" shows what it waits for.

If the instance has not begun, the cancellation is remembered for seven days. It then holds for this party's own instance
with that id, or with --from for the one that another party starts.`,
		Args: cli.Args("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return p.withEngine(cmd, mayCreate, func(ctx context.Context, e *process.Engine) error {
				i, err := which.findOne(ctx, e, args[0], "")
				if errors.Is(err, errNoInstance) && which.part == "" {
					return p.cancelEarly(cmd, e, which, args[0], reason)
				} else if err != nil {
					return err
				}
				return p.printAfter(cmd, e, i.Ref, e.Cancel(asUser(ctx), i.Ref, reason))
			})
		},
	}
	which.add(cmd)
	cmd.Flags().StringVar(&reason, "reason", "", "`TEXT` that says why")
	cli.AllowEmpty(cmd, "reason")
	return cmd
}

// checkKnown refuses a name that the hub does not know. A hub without credentials cannot tell, and so allows all.
func (p *program) checkKnown(ctx context.Context, name agreement.Party) error {
	return p.withSession(func(s session) error {
		request := payload.KeysRequest{Party: string(name)}
		_, err := rpc.Keys.Ask(ctx, s.Conn, s.ns.Query(string(s.party), string(rpc.Keys)), request)
		if refusal, ok := errors.AsType[*rpc.Error](err); ok && refusal.Code == string(agreement.CodeUnknownParty) {
			return err
		}
		return nil
	})
}

func (p *program) cancelEarly(cmd *cobra.Command, e *process.Engine, which selection, id, reason string) error {
	h := (*host.Host)(e)
	from, err := agreement.ParseParty(cmp.Or(which.from, string(h.Party())))
	if err != nil {
		return cli.ExitUsage.With(err)
	}
	ref := engine.Ref{ID: id, Process: which.process}
	if from != h.Party() {
		if err := p.checkKnown(cmd.Context(), from); err != nil {
			return err
		}
		ref.From = from
	}
	remembered, err := h.Cancel(asUser(cmd.Context()), ref, reason)
	if err != nil || !remembered { // it has begun meanwhile
		return err
	}
	// Without a process, the engine cannot see an instance that has begun meanwhile.
	if _, err := which.find(cmd.Context(), e, id); err == nil {
		return errors.New("an instance has just begun: run the same command again")
	}
	if which.from == "" {
		defer cmd.PrintErrln("hint: for an instance that another party starts, give --from")
	}
	return cli.Print(cmd, struct {
		process.Ref
		Remembered bool `json:"remembered"`
	}{process.Ref(ref), true}, "remembered: %s has started no instance %s; if it does within seven days, that is cancelled\n",
		from, text.SingleLine(id))
}

// printAfter prints an instance after a command on it, unless that has failed.
func (p *program) printAfter(cmd *cobra.Command, e *process.Engine, ref process.Ref, commandErr error) error {
	if commandErr != nil {
		return commandErr
	}
	i, err := e.Get(cmd.Context(), ref)
	if err != nil {
		return err
	}
	return p.printInstances(cmd, i)
}
