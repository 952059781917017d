package hubcmd

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/filestore"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/queue/runner"
)

func (p program) repair() *cobra.Command {
	var dir string
	var rebuild, acceptLoss bool
	cmd := &cobra.Command{
		Use:   "repair --data DIR",
		Short: "Rebuild damaged journals from their input logs",
		Long: `Read every journal, and remove those that are damaged. The next start computes them again from their logs,
with the same results at the same positions. Stop the hub first. With --server, stop the services and the managers.

With --data, every file is checked first, and a copy of each damaged one is kept in DIR/quarantine. A damaged log or
mailbox is changed only with --accept-loss, which gives up its damaged messages and keeps all others.

A hub that was killed needs no repair. In a cluster, empty the damaged node's folder instead: it catches up.`,
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			run := func(streams *inventory.Inventory) error { return runRepair(cmd, streams, rebuild) }
			switch {
			case (dir == "") == (p.Server == ""):
				return cli.Usagef("say what to repair, with either --data or --server")
			case dir == "" && acceptLoss:
				return cli.Usagef("--accept-loss changes files, so it needs --data")
			case dir == "":
				return p.withStreams(run)
			}
			return p.withFolder(cmd, dir, acceptLoss, run)
		},
	}
	cmd.Flags().StringVar(&dir, "data", "", "the stopped hub's `DIR`")
	cmd.Flags().BoolVar(&rebuild, "rebuild", false, "rebuild the hub's journal even if it can be read, as after a failed audit")
	cmd.Flags().BoolVar(&acceptLoss, "accept-loss", false, "give up the damaged messages of a log or a mailbox")
	return cmd
}

// withFolder is withStreams for a stopped hub. It mends the files, and starts a broker on them with no network listener.
func (p program) withFolder(cmd *cobra.Command, dir string, acceptLoss bool, use func(*inventory.Inventory) error) error {
	ns, err := p.Namespace()
	if err != nil {
		return err
	}
	if _, err := os.Stat(broker.Store(dir)); err != nil {
		return hint.Wrap(fmt.Errorf("the folder %s holds no hub", dir), "check --data")
	}
	log := p.Logger(cmd, slog.LevelError)
	mend := func(folder filestore.Folder) error {
		changes, err := folder.Repair(log, acceptLoss)
		for _, change := range changes {
			cmd.PrintErrln(change)
		}
		return err
	}
	b, err := broker.Start(cmd.Context(), broker.Config{Dir: dir, Namespace: ns, Prepare: mend, Logger: log})
	if err != nil {
		return err
	}
	defer b.Close()
	return session{b.Conn, ns}.withStreams(use)
}

// A repairView is what repair prints for one queue with --json.
type repairView struct {
	Queue   string `json:"queue"`
	Rebuilt bool   `json:"rebuilt"`
	Cause   string `json:"cause,omitempty"`
}

func runRepair(cmd *cobra.Command, streams *inventory.Inventory, rebuild bool) error {
	owners, err := streams.Owners(cmd.Context())
	for _, owner := range owners {
		if runner.Running(owner.JS.Conn(), owner.Queue) {
			err = errors.Join(err, hint.Wrap(fmt.Errorf("%s is running, and was not looked at", owner), "stop it first"))
			continue
		}
		cause, repairErr := owner.Repair(cmd.Context(), rebuild && owner.Party == "")
		switch {
		case repairErr != nil:
		case cause == nil:
			repairErr = cli.Print(cmd, repairView{Queue: owner.Queue.Name}, "%s: the journal is whole\n", owner)
		default:
			repairErr = cli.Print(cmd, repairView{owner.Queue.Name, true, cause.Error()},
				"%s: the journal will be rebuilt at the next start (%v)\n", owner, cause)
		}
		err = errors.Join(err, repairErr)
	}
	return err
}
