package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/partner"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/workflow/dispatch"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/process"
)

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
		Long: `Start an instance of FILE, and print its output when it is done. A changed FILE becomes the current version.
Running the same command again is safe: it gives the same instance, even after its end.

The command runs the party's engine for as long as it waits, beside "partner serve" or without it.
Tasks call the handlers of --config, of "partner serve" and of workers, or else --exec: it runs through sh or cmd.exe,
with the input on stdin, and SYN_HANDLER, SYN_TASK, SYN_ID and SYN_KEY set. Its stdout is the output, in JSON.
Exit 3 fails the task, with stderr as the reason. Any other fault is tried again.
--exec gets the calls of this instance only. The handlers of --config are the party's, and serve all its instances.

Exit codes: 0 done; 3 failed; 4 not ended yet, stuck, or held by an incident.`,
		Example: `  partner process run purchase.yaml --party buyer --id PO-1 --input '{"total": 120.50}'`,
		Args:    cli.Args("FILE"),
		RunE:    func(cmd *cobra.Command, args []string) error { return p.runProcess(cmd, args[0], &f) },
	}
	cmd.Flags().StringVar(&f.id, "id", "", "the instance's `ID`, such as the order number")
	cmd.Flags().StringVar(&f.input, "input", "", "the input: `JSON`, @FILE, or - for stdin")
	cmd.Flags().StringVar(&f.exec, "exec", "", "`COMMAND` for this instance's calls that no other handler takes")
	cmd.Flags().StringToStringVar(&f.sites, "site", nil, "run an outermost task at another party's engine, as `TASK=PARTY`")
	f.wait.add(cmd)
	cli.AllowEmpty(cmd, "input", "exec")
	cli.Require(cmd, "id")
	return p.addConfigFlag(cmd)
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
	request.Process = d.Name
	return p.withPartySession(func(s session) error {
		setup := partner.EngineConfig(s.config(p.Logger(cmd, slog.LevelWarn)), config, host.Temporary)
		setup.Host.PIPs = d.PIPs()
		if f.exec != "" {
			setup.Fallback = partner.Fallback(engine.Ref{ID: request.ID, Process: d.Name}, d.Handlers(), f.exec)
		}
		h, err := dispatch.Open(cmd.Context(), s.Conn, setup)
		if err != nil {
			return err
		}
		request.Version, err = storeForRun(cmd, h, d, request.ID)
		if err == nil {
			err = p.awaitInstance(cmd, (*process.Engine)(h), request, &f.wait)
		}
		return cmp.Or(h.Close(), err)
	})
}

// storeForRun returns the version to start, or zero if the instance exists, so that a repeat changes nothing.
func storeForRun(cmd *cobra.Command, h *host.Host, d *plan.Definition, id string) (int, error) {
	_, err := (*process.Engine)(h).Get(cmd.Context(), process.Ref{Process: d.Name, ID: id})
	if !errors.Is(err, process.ErrUnknown) {
		return 0, err
	}
	version, current, err := dispatch.Store(cmd.Context(), h, d)
	if err == nil && version != current {
		cmd.PrintErrf("note: this is version %d of %s, and version %d stays the current one\n", version, d.Name, current)
	}
	return version, err
}

// progressInterval is how often run looks at what its instance is waiting for, and prints it if it has changed.
const progressInterval = 2 * time.Second

func (p *program) awaitInstance(cmd *cobra.Command, e *process.Engine, request process.Request, w *wait) error {
	ref, err := e.Start(cmd.Context(), request)
	if err != nil {
		return err
	}
	ctx, cancel := w.context(cmd.Context())
	defer cancel()
	for printed := ""; ; {
		round, cancel := context.WithTimeout(ctx, progressInterval)
		instance, err := e.Wait(round, ref)
		cancel()
		pending, ok := errors.AsType[*process.PendingError](err)
		stillRunning := ok && pending.Instance != nil && round.Err() != nil && !errors.Is(err, runner.ErrStopped)
		switch {
		case err == nil:
			return p.printRun(cmd, e, instance)
		case !stillRunning:
			return err
		case ctx.Err() != nil:
			return p.printRun(cmd, e, pending.Instance)
		case pending.Instance.Awaiting != printed:
			printed = pending.Instance.Awaiting
			cmd.PrintErrln("waiting for", text.SingleLine(printed))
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
		err = cli.Printf(cmd, "%s\n", i.Output)
	}
	if err != nil {
		return err
	}
	switch i.State {
	case process.Done:
		cmd.PrintErrln("done:", title(i.Ref))
		return nil
	case process.Failed:
		cmd.PrintErrf("failed: %s: %s\n", title(i.Ref), text.SingleLine(i.Reason))
		return cli.ExitFailure
	case process.Stuck:
		cmd.PrintErrf("stuck: %s waits for %s\n", title(i.Ref), text.SingleLine(i.Awaiting))
		cmd.PrintErrln(`hint: nothing can open that any more; "partner process retry", "skip" or "migrate" may mend it, and`,
			`"partner process cancel" ends the instance, and undoes its transactions`)
	case process.Held:
		cmd.PrintErrf("incident: %s waits for %s\n", title(i.Ref), text.SingleLine(i.Awaiting))
		cmd.PrintErrln(repairHint)
	default:
		cmd.PrintErrf("pending: %s is stored, and has not ended: waiting for %s\n",
			title(i.Ref), text.SingleLine(describeWait(i.Progress)))
		cmd.PrintErrln(`hint: it goes on while an engine of this party runs: run the same command again, or "partner serve"`)
	}
	return cli.ExitPending
}
