package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/process"
)

func (p *program) process() *cobra.Command {
	return group("process", "Check, run, follow and repair this party's processes",
		`A process is a set of tasks behind gates, defined in YAML or WIDL. "partner serve" runs its instances.`,
		p.processCheck(), p.processRun(), p.processAdd(), p.processRemove(), p.processDefinitions(),
		p.processStatus(), p.processList(), p.processSignal(), p.processEvents(), p.processCancel(), p.processGraph(),
		p.processHistory(), p.processRetry(), p.processSkip(), p.processDiscard(), p.processMigrate(), p.processShow())
}

// definition loads and checks a file. If it is invalid, it prints each error, and returns exit code 3.
func (p *program) definition(cmd *cobra.Command, name string) (*plan.Definition, *policy.Policy, error) {
	config, err := p.policy()
	if err != nil {
		return nil, nil, err
	}
	d, err := plan.LoadFile(os.Open, name)
	if err == nil {
		err = d.CheckPIPs(config.Catalogue)
	}
	if err == nil {
		for _, w := range d.Warnings {
			cmd.PrintErrln("warning:", text.SingleLine(plan.ErrorList{w}.Error()))
		}
	}
	errs, invalid := errors.AsType[plan.ErrorList](err)
	if !invalid {
		return d, config, err
	}
	for _, m := range errs {
		if !p.JSON || cmd.Name() != "check" {
			cmd.PrintErrln(text.SingleLine(plan.ErrorList{m}.Error()))
		} else if err := cli.PrintJSON(cmd.OutOrStdout(), m); err != nil {
			return nil, nil, err
		}
	}
	if cmd.Name() == "run" { // there, exit code 3 would mean that the process has failed
		return nil, nil, fmt.Errorf("%s is invalid, and nothing was started", name)
	}
	return nil, nil, cli.ExitFailure
}

func (p *program) processCheck() *cobra.Command {
	return p.addConfigFlag(&cobra.Command{
		Use:   "check FILE",
		Short: "Find unknown names, type errors, unreachable tasks and races; needs no server",
		Args:  cli.Args("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, _, err := p.definition(cmd, args[0])
			if err != nil {
				return err
			}
			suggestion, line := suggestIncidents(d), ""
			if suggestion != "" {
				line = "hint: " + suggestion + "\n"
			}
			return cli.Print(cmd, struct {
				Process  string         `json:"process"`
				Handlers []string       `json:"handlers"`
				Warnings plan.ErrorList `json:"warnings,omitempty"`
				Hint     string         `json:"hint,omitempty"`
			}{d.Name, d.Handlers(), d.Warnings, suggestion},
				"valid: process %s; handlers: %s\n%s", d.Name, cmp.Or(strings.Join(d.Handlers(), ", "), "none"), line)
		},
	})
}

func suggestIncidents(d *plan.Definition) string {
	if d.Root.Incidents != nil {
		return ""
	}
	line := "incidents: true"
	if plan.IsWIDL(d.Files[0].Name) {
		line = "#pragma incidents"
	}
	return fmt.Sprintf("add the line %q, so that an expression that cannot be computed waits for a repair, and fails nothing",
		line)
}

func (p *program) processShow() *cobra.Command {
	var version int
	cmd := &cobra.Command{
		Use:   "show NAME",
		Short: "Print the text of a stored version, and of the files that it calls",
		Args:  cli.Args("NAME"),
		RunE: p.onEngine(func(cmd *cobra.Command, e *process.Engine, args []string) error {
			files, err := e.Source(cmd.Context(), args[0], version)
			if err != nil {
				return hint.Wrap(err, `"partner process definitions" shows the names and versions`)
			}
			for _, f := range files {
				if len(files) > 1 && !p.JSON {
					cmd.PrintErrf("==> %s <==\n", text.SingleLine(f.Name))
				}
				if err := cli.Print(cmd, f, "%s", f.Text); err != nil {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().IntVar(&version, "version", 0, "the version's `NUMBER` (default: the current one)")
	return cmd
}

func (p *program) processAdd() *cobra.Command {
	return p.addConfigFlag(&cobra.Command{
		Use:   "add FILE",
		Short: "Store a definition as its process's current version, so that events and documents start it",
		Args:  cli.Args("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, _, err := p.definition(cmd, args[0])
			if err != nil {
				return err
			}
			return p.withEngine(cmd, mayCreate, func(ctx context.Context, e *process.Engine) error {
				if err := (*host.Host)(e).Do(ctx, engine.Command{Define: d.Files}); err != nil {
					return err
				}
				return listDefinitions(cmd, e, d.Name)
			})
		},
	})
}

func (p *program) processRemove() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Start no more instances of a process, and leave its documents to the other handlers",
		Args:  cli.Args("NAME"),
		RunE: p.onEngine(func(cmd *cobra.Command, e *process.Engine, args []string) error {
			name := strings.ToLower(strings.TrimSpace(args[0]))
			if err := (*host.Host)(e).Do(cmd.Context(), engine.Command{Remove: &name}); err != nil {
				return hint.Wrap(err, `"partner process definitions" shows the names`)
			}
			cmd.PrintErrln("removed; its running instances go on")
			return nil
		}),
	}
}

func (p *program) processDefinitions() *cobra.Command {
	return &cobra.Command{
		Use:   "definitions",
		Short: "List the stored processes, with their versions",
		Args:  cli.Args(),
		RunE: p.onEngine(func(cmd *cobra.Command, e *process.Engine, _ []string) error {
			return listDefinitions(cmd, e, "")
		}),
	}
}

type storedProcess struct {
	Process string `json:"process"`
	// Version is zero for a process that has been removed.
	Version  int      `json:"version"`
	Versions int      `json:"versions"`
	Handlers []string `json:"handlers"`
}

func listDefinitions(cmd *cobra.Command, e *process.Engine, only string) error {
	h := (*host.Host)(e)
	r, err := h.Read(cmd.Context())
	if err != nil {
		return err
	}
	out := cli.NewListing(cmd, func(s storedProcess) []string {
		if s.Version == 0 {
			return []string{s.Process, "removed"}
		}
		return []string{s.Process, fmt.Sprint(s.Version, " of ", s.Versions), strings.Join(s.Handlers, ", ")}
	}, "PROCESS", "VERSION", "HANDLERS")
	for c, err := range h.Runner().State().Entries(machine.Key{Group: repository.ProcessGroup, Name: only}) {
		if err != nil {
			return err
		}
		if c.Key.Group != repository.ProcessGroup || only != "" && c.Key.Name != only {
			break
		}
		row := storedProcess{Process: c.Key.Name}
		if stored := repository.Get(r, row.Process); stored != nil {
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
