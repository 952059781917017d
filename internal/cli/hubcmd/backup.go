package hubcmd

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/internal/hub/backup"
	"github.com/synservice/synservice/internal/hub/inventory"
)

func (p program) backup() *cobra.Command {
	var encryptTo []string
	var forAudit bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a running hub, with its keys and all parties' conversations and documents, to one file, which it replaces",
		Args:  cli.Args("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			recipients, err := parseRecipients(encryptTo)
			if err != nil {
				return err
			}
			write := backup.Write
			if forAudit {
				write = backup.WriteForAudit
			}
			return p.withStreams(func(streams *inventory.Inventory) error {
				var summary backup.Summary
				progress, finish := cli.Progress(cmd, "backing up")
				err := files.WriteSecretStream(args[0], func(w io.Writer) error {
					return encrypting(w, recipients, func(w io.Writer) (err error) {
						summary, err = write(cmd.Context(), streams, w, progress)
						return err
					})
				})
				finish()
				if err != nil {
					return err
				}
				if forAudit {
					return cli.Print(cmd, summary, "%s holds the log and the results as of %s, for \"synservice audit %[1]s\"\n",
						args[0], cli.Time(summary.Taken))
				}
				return cli.Print(cmd, summary, "%s holds the hub as it was at %s (parties: %d; messages: %d)\n",
					args[0], cli.Time(summary.Taken), summary.Parties, summary.Messages)
			})
		},
	}
	cmd.Flags().StringArrayVar(&encryptTo, "encrypt-to", nil, "encrypt it to an age `RECIPIENT` (age1…); may be repeated")
	cmd.Flags().BoolVar(&forAudit, "for-audit", false, "copy only the log and the results, without keys or documents")
	return cmd
}

const afterRestore = `Restored the hub as it was at %s. Open agreements: %d, of which overdue: %d.

Whatever was stored after that time is lost: outcomes, documents, and results that parties may have acted on.
Members are as they were then: files that were issued since do not work, and whoever was revoked since is back.
If your own file is lost, "synservice operator rotate operator" writes a new one.

%s`

const (
	nextWithCredentials = `Start the hub. It holds each agreement until its parties have handed back their signed results, which
"partner serve" does by itself. "synservice epoch" shows who has. The hold ends when all have, or with "synservice resume".
If the hub's keys have been rotated since the backup, serve it with --trust-from and the old hub's folder.
`
	nextWithoutCredentials = `Start the hub. Nothing expires until you resume. Have the parties repeat their outcomes
and sends, which "partner serve" does by itself, and check their books with "partner reconcile". Then run "synservice resume".
`
)

func (p program) restore() *cobra.Command {
	var dir, identity string
	var replicas int
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Restore a backup into a new data folder, or with --server into a NATS that has no hub yet",
		Args:  cli.Args("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (dir == "") == (p.Server == "") {
				return cli.Usagef("say where to restore to, with either --data or --server")
			}
			if err := checkReplicas(replicas); err != nil {
				return err
			}
			if dir != "" && replicas > 1 {
				return cli.Usagef("--replicas needs a cluster: name one with --server")
			}
			plan, closeFile, err := openBackup(args[0], identity)
			if err != nil {
				return err
			}
			defer closeFile()
			if plan.ForAudit {
				return hint.Wrap(fmt.Errorf("%s has no keys and no documents, so it cannot be served", args[0]),
					`it is for "synservice audit %s"`, args[0])
			}
			if cmd.Flags().Changed("namespace") {
				if ns, err := p.Namespace(); err != nil {
					return err
				} else if ns.String() != plan.Namespace {
					return cli.Usagef("the backup is of namespace %s, and a restore cannot change that: leave out --namespace",
						plan.Namespace)
				}
			}
			if err := p.runRestore(cmd, plan, dir, replicas); err != nil {
				return err
			}
			for _, party := range plan.Damaged {
				cmd.PrintErrf("warning: the journal of %s is damaged: run \"synservice repair\"\n", party)
			}
			if plan.Namespace != "syn" {
				cmd.PrintErrf("note: serve it with --namespace %s\n", plan.Namespace)
			}
			next := nextWithoutCredentials
			if plan.HasCredentials() {
				next = nextWithCredentials
			}
			return cli.Print(cmd, plan.Summary, afterRestore, cli.Time(plan.Taken), plan.Open, plan.Overdue, next)
		},
	}
	cmd.Flags().StringVar(&dir, "data", "", "the new hub's `DIR`")
	addIdentityFlag(cmd, &identity)
	cmd.Flags().IntVar(&replicas, "replicas", 0, "servers that hold each stream, with --server (default 3 in a cluster, else 1)")
	return cmd
}

func (p program) runRestore(cmd *cobra.Command, plan *backup.Plan, dir string, replicas int) error {
	progress, finish := cli.Progress(cmd, "restoring")
	defer finish()
	if dir != "" {
		return plan.RestoreFolder(cmd.Context(), dir, progress)
	}
	nc, err := p.Connect("synservice operator")
	if err != nil {
		return err
	}
	defer nc.Close()
	if replicas == 0 {
		replicas = hub.DefaultReplicas(nc)
	}
	plan.MaxBytes = hub.DefaultMaxBytes(cmd.Context(), nc, replicas)
	return plan.Restore(cmd.Context(), nc, replicas, progress)
}
