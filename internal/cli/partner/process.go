package partner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/dispatch"
	"github.com/synservice/synservice/internal/engine"
	"github.com/synservice/synservice/internal/hint"
	"github.com/synservice/synservice/internal/host"
	"github.com/synservice/synservice/internal/machine"
	"github.com/synservice/synservice/internal/plan"
	"github.com/synservice/synservice/internal/policy"
	"github.com/synservice/synservice/internal/queues"
	"github.com/synservice/synservice/internal/station"
	"github.com/synservice/synservice/internal/text"
	"github.com/synservice/synservice/process"
)

func (p *program) process() *cobra.Command {
	return group("process", "Check, run and follow this party's processes",
		`A process is a set of tasks behind gates, defined in YAML or WIDL. "partner serve" keeps its instances going.`,
		p.processCheck(), p.processRun(), p.processAdd(), p.processRemove(), p.processDefinitions(), p.processStatus(), p.processList(),
		p.processSignal(), p.processEvents(), p.processCancel(), p.processGraph())
}

// definition prints a file's mistakes, and then gives exit code 3.
func (p *program) definition(cmd *cobra.Command, name string) (*plan.Definition, *policy.Policy, error) {
	config, err := p.policy()
	if err != nil {
		return nil, nil, err
	}
	d, err := plan.LoadFile(name)
	if err == nil {
		err = d.CheckPIPs(config.Catalogue)
	}
	mistakes, invalid := errors.AsType[plan.Mistakes](err)
	if !invalid {
		return d, config, err
	}
	for _, m := range mistakes {
		if p.JSON && cmd.Name() == "check" {
			err = cli.PrintJSON(cmd.OutOrStdout(), m)
		} else {
			cmd.PrintErrln(text.Line(plan.Mistakes{m}.Error()))
		}
	}
	if cmd.Name() == "run" { // where 3 would say that the process has failed
		return nil, nil, fmt.Errorf("%s is invalid, and nothing was started", name)
	}
	return nil, nil, cli.ExitFailure
}

func (p *program) processCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Find unknown names, type errors and unreachable tasks; needs no server",
		Args:  cli.Args("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, _, err := p.definition(cmd, args[0])
			if err != nil {
				return err
			}
			if p.JSON {
				return cli.PrintJSON(cmd.OutOrStdout(), struct {
					Process  string   `json:"process"`
					Handlers []string `json:"handlers"`
				}{d.Name, d.Handlers()})
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "valid: process %s; handlers: %s\n", d.Name, cmp.Or(strings.Join(d.Handlers(), ", "), "none"))
			return err
		},
	}
	p.addConfigFlag(cmd)
	return cmd
}

type runFlags struct {
	id, input, exec string
	sites           map[string]string
	wait            wait
}

func (p *program) processRun() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run FILE --id ID",
		Short: "Start an instance of a definition, and wait for its end",
		Long: `Store FILE as its process's current version, start an instance, and print its output when it is done.
Running the same command again is safe: it gives the same instance, even after its end.

The command runs the party's engine for as long as it waits, beside "partner serve" or without it.
Tasks call the handlers of --config, of "partner serve" and of workers, or else --exec: it runs through "sh -c",
with the input on stdin, and SYN_HANDLER, SYN_TASK, SYN_ID and SYN_KEY set. Its stdout is the output, in JSON.
Exit 3 fails the task, with stderr as the reason. Any other fault is tried again.

Exit codes: 0 done; 3 failed; 4 not ended yet, or stuck.`,
		Example: `  partner process run purchase.yaml --party buyer --id PO-1 --input '{"total": 120.50}'`,
		Args:    cli.Args("FILE"),
		RunE:    func(cmd *cobra.Command, args []string) error { return p.runProcess(cmd, args[0], &f) },
	}
	cmd.Flags().StringVar(&f.id, "id", "", "the instance's `ID`, such as the order number")
	cmd.Flags().StringVar(&f.input, "input", "", "the input: `JSON`, @FILE, or - for stdin")
	cmd.Flags().StringVar(&f.exec, "exec", "", "`COMMAND` for each of the definition's handlers that --config lacks")
	cmd.Flags().StringToStringVar(&f.sites, "site", nil, "run an outermost task at another party's engine, as `TASK=PARTY`")
	f.wait.add(cmd)
	p.addConfigFlag(cmd)
	cli.Require(cmd, "id")
	return cmd
}

func (p *program) runProcess(cmd *cobra.Command, file string, f *runFlags) (err error) {
	request := process.Request{Sites: map[string]agreement.Party{}}
	if request.ID, err = agreement.ParseID(f.id); err != nil {
		return cli.ExitUsage.With(err)
	}
	if request.Input, err = readJSON(cmd, "--input", f.input); err != nil {
		return err
	}
	for task, party := range f.sites {
		request.Sites[strings.TrimSpace(task)] = agreement.Party(party)
	}
	d, config, err := p.definition(cmd, file)
	if err != nil {
		return err
	}
	if err := engine.CheckInput(d.Root, request.Input); err != nil {
		return cli.Usagef("--input: %w", err)
	}
	if _, err := p.speaker(); err != nil {
		return err
	}
	s, err := p.connect()
	if err != nil {
		return err
	}
	defer s.Close()
	for _, name := range d.Handlers() {
		if _, configured := config.Engine.Handlers[name]; !configured && f.exec != "" {
			config.Engine.Handle(name, f.exec)
		}
	}
	setup := station.Engine(s.config(p.Logger(cmd, slog.LevelWarn)), config, host.Guest)
	setup.Definitions, request.Process = []*plan.Definition{d}, d.Name
	h, err := dispatch.Open(cmd.Context(), s.Conn, setup)
	if err != nil {
		return err
	}
	err = p.awaitInstance(cmd, (*process.Engine)(h), request, &f.wait)
	if closeErr := h.Close(); closeErr != nil {
		return closeErr
	}
	return err
}

// patience is how long a command waits in silence, before it says what for.
const patience = 2 * time.Second

func (p *program) awaitInstance(cmd *cobra.Command, e *process.Engine, request process.Request, w *wait) error {
	ref, err := e.Start(cmd.Context(), request)
	if err != nil {
		return err
	}
	ctx, cancel := w.context(cmd.Context())
	defer cancel()
	for said := ""; ; {
		round, cancel := context.WithTimeout(ctx, patience)
		instance, err := e.Wait(round, ref)
		cancel()
		pending, ok := errors.AsType[*process.PendingError](err)
		switch {
		case err == nil:
			return p.printRun(cmd, e, instance)
		case !ok || pending.Instance == nil || round.Err() == nil || errors.Is(err, queues.ErrStopped):
			return err
		case ctx.Err() != nil:
			return p.printRun(cmd, e, pending.Instance)
		case pending.Instance.Awaiting != said:
			said = pending.Instance.Awaiting
			cmd.PrintErrln("waiting for", text.Line(said))
		}
	}
}

func (p *program) printRun(cmd *cobra.Command, e *process.Engine, i *process.Instance) (err error) {
	if i.Output, err = e.Resolve(cmd.Context(), i.Output); err != nil {
		return err
	}
	if p.JSON {
		err = cli.PrintJSON(cmd.OutOrStdout(), i)
	} else if i.State == process.Done && i.Output != nil {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", i.Output)
	}
	if err != nil {
		return err
	}
	switch i.State {
	case process.Done:
		cmd.PrintErrln("done:", title(i.Ref))
		return nil
	case process.Failed:
		cmd.PrintErrf("failed: %s: %s\n", title(i.Ref), text.Line(i.Reason))
		return cli.ExitFailure
	case process.Stuck:
		cmd.PrintErrf("stuck: %s waits for %s\n", title(i.Ref), text.Line(i.Awaiting))
		cmd.PrintErrln(`hint: nothing can open that any more; "partner process cancel" ends the instance, and undoes its transactions`)
	default:
		cmd.PrintErrf("pending: %s is stored, and has not ended: waiting for %s\n", title(i.Ref), text.Line(awaitingOf(i.Progress)))
		cmd.PrintErrln(`hint: it goes on while an engine of this party runs: run the same command again, or "partner serve"`)
	}
	return cli.ExitPending
}

func (p *program) processAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add FILE",
		Short: "Store a definition as its process's current version, so that events and documents start it",
		Args:  cli.Args("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, _, err := p.definition(cmd, args[0])
			if err != nil {
				return err
			}
			return p.withEngine(cmd, writing, func(ctx context.Context, e *process.Engine) error {
				h := (*host.Host)(e)
				if err := h.Do(ctx, engine.Command{Define: d.Files}); err != nil {
					return err
				}
				return p.listDefinitions(cmd, h, d.Name)
			})
		},
	}
	p.addConfigFlag(cmd)
	return cmd
}

func (p *program) processRemove() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Start no more instances of a process, and leave its documents to the other handlers",
		Args:  cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return p.withEngine(cmd, reading, func(ctx context.Context, e *process.Engine) error {
				if err := (*host.Host)(e).Do(ctx, engine.Command{Remove: new(strings.ToLower(strings.TrimSpace(args[0])))}); err != nil {
					return hint.Wrap(err, `"partner process definitions" shows the names`)
				}
				cmd.PrintErrln("removed; its running instances go on")
				return nil
			})
		},
	}
}

func (p *program) processDefinitions() *cobra.Command {
	return &cobra.Command{
		Use:   "definitions",
		Short: "List the stored processes, with their versions",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withEngine(cmd, reading, func(_ context.Context, e *process.Engine) error { return p.listDefinitions(cmd, (*host.Host)(e), "") })
		},
	}
}

type storedProcess struct {
	Process string `json:"process"`
	// Version is zero for a process that has been removed.
	Version  int      `json:"version"`
	Versions int      `json:"versions"`
	Handlers []string `json:"handlers"`
}

func (p *program) listDefinitions(cmd *cobra.Command, h *host.Host, only string) error {
	r, err := h.Read(cmd.Context())
	if err != nil {
		return err
	}
	out := cli.NewListing(cmd, p.JSON, []string{"PROCESS", "VERSION", "HANDLERS"}, func(s storedProcess) []string {
		if s.Version == 0 {
			return []string{s.Process, "removed"}
		}
		return []string{s.Process, fmt.Sprint(s.Version, " of ", s.Versions), strings.Join(s.Handlers, ", ")}
	})
	for c := range h.Runner().State().Snapshot(machine.Key{Group: engine.ProcessGroup, Name: only}) {
		if c.Key.Group != engine.ProcessGroup || only != "" && c.Key.Name != only {
			break
		}
		row := storedProcess{Process: c.Key.Name}
		if stored := r.Process(row.Process); stored != nil {
			row.Version, row.Versions = stored.Current, len(stored.Digests)
		}
		if d := r.Current(row.Process); d != nil {
			row.Handlers = d.Handlers()
		}
		if err := errors.Join(r.Err, out.Add(row)); err != nil {
			return err
		}
	}
	return out.Close()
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
		RunE: func(cmd *cobra.Command, args []string) error {
			return p.withEngine(cmd, reading, func(ctx context.Context, e *process.Engine) error {
				i, err := which.one(ctx, e, args[0])
				if err == nil {
					err = e.Cancel(ctx, i.Ref, reason)
				}
				if err == nil {
					i, err = e.Get(ctx, i.Ref)
				}
				if err != nil {
					return err
				}
				return p.printInstances(cmd, i)
			})
		},
	}
	which.add(cmd)
	cmd.Flags().StringVar(&reason, "reason", "", "`TEXT` that says why")
	return cmd
}
