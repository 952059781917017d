package hubcmd

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/audit"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/queue/machine"
)

func (p program) audit() *cobra.Command {
	var identity string
	cmd := &cobra.Command{
		Use:   "audit [BACKUP]",
		Short: "Recompute all results from the outcome log, of a running hub or a backup; exit 0 only if all match",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			withStreams := p.withStreams
			if len(args) > 0 {
				withStreams = func(use func(*inventory.Inventory) error) error { return withBackup(cmd, args[0], identity, use) }
			}
			return withStreams(func(streams *inventory.Inventory) error {
				progress, finish := cli.Progress(cmd, "auditing")
				report, err := audit.Run(cmd.Context(), streams, progress)
				finish()
				if errors.Is(err, machine.ErrDamaged) && hint.Of(err) == "" {
					return hint.Wrap(err, `stop the hub and run "synservice repair", which names the way out`)
				}
				if err == nil {
					err = p.printAudit(cmd, report)
				}
				if err != nil || report.Mismatches == 0 {
					return err
				}
				return hint.Wrap(fmt.Errorf("results that do not follow from the outcome log: %d", report.Mismatches),
					`keep a backup as evidence, and tell these agreements' parties; "synservice repair --rebuild" recomputes the journal`)
			})
		},
	}
	addIdentityFlag(cmd, &identity)
	return cmd
}

// withBackup gives use the streams of a backup, in a temporary folder.
func withBackup(cmd *cobra.Command, name, identity string, use func(*inventory.Inventory) error) (err error) {
	plan, closeFile, err := openBackup(name, identity)
	if err != nil {
		return err
	}
	defer closeFile()
	dir, err := os.MkdirTemp("", "synservice-audit-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return plan.Inspect(cmd.Context(), dir, func(int64, int64) {}, use)
}

func (p program) printAudit(cmd *cobra.Command, r audit.Report) error {
	if p.JSON {
		return cli.PrintJSON(cmd.OutOrStdout(), r)
	}
	t := cli.NewTable(cmd.OutOrStdout())
	for _, f := range r.Findings {
		t.Row("MISMATCH", f.ID, string(f.Key), f.Mismatch)
	}
	t.Row(fmt.Sprintf("inputs read: %d; results recomputed: %d; mismatches: %d", r.Outcomes, r.Results, r.Mismatches))
	if r.Fingerprint != "" {
		t.Row("signatures were verified with the hub's keys, whose fingerprint is " + r.Fingerprint)
	}
	if r.Lost > 0 {
		t.Row(fmt.Sprintf("not covered: the log up to %s, with %d results, since damage has destroyed %d of its messages",
			cli.Time(r.Since), r.Uncovered, r.Lost))
	} else if !r.Since.IsZero() {
		t.Row(fmt.Sprintf("not covered: retention has removed the log up to %s, with %d results, which are kept as they are",
			cli.Time(r.Since), r.Uncovered))
	}
	return t.Flush()
}
