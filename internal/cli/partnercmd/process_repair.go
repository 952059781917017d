package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/process"
)

const (
	repairHint = `hint: "partner process retry", "skip", "discard" or "migrate" mends an incident, ` +
		`and "partner task fail" gives it up`
	// repairHelp ends the help of each repair.
	repairHelp = `

TASK is a path such as fulfil/ship, or lines/0 for the first item of a list, or a name that only one task has.
On an instance that has failed, this runs it again.
A repair is refused if it would contradict a result, or repeat an effect that stands.`
)

type repairFunc func(*process.Engine, context.Context, process.Repair) (process.Receipt, error)

func (p *program) processRetry() *cobra.Command {
	return p.repairCommand((*process.Engine).Retry, "input", &cobra.Command{
		Use:   "retry ID [TASK]",
		Short: "Do a task again, or run a failed instance again",
		Long: `Do a task again now, with other input if need be. Without TASK, retry the tasks that have an incident, or run a
failed instance again: what has failed or was undone is done again, and --input replaces the instance's input.
A gate that cannot be computed stays closed, unless you name its task and give --open-gate.` + repairHelp,
		Example: `  partner process retry PO-1 ship --party seller --input '{"quantity": 3}'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return cli.Args("ID")(cmd, args)
			}
			return cli.Args("ID", "TASK")(cmd, args)
		},
	})
}

func (p *program) processSkip() *cobra.Command {
	return p.repairCommand((*process.Engine).Skip, "output", &cobra.Command{
		Use:   "skip ID TASK",
		Short: "End a task as done, with a given output",
		Long: `End a task as done, without its work. For a wait, --output is the event's data.
With . as TASK, give the output that the process cannot compute.` + repairHelp,
		Example: `  partner process skip PO-1 credit --party seller --output '{"ok": true}' --reason "checked by telephone"`,
		Args:    cli.Args("ID", "TASK"),
	})
}

func (p *program) processDiscard() *cobra.Command {
	return p.repairCommand((*process.Engine).Discard, "", &cobra.Command{
		Use:   "discard ID TASK",
		Short: "Make a wait drop a bad event, and wait for another",
		Long: `Make a wait drop the event that it has taken, or the stored one that it would take. Then signal the right event,
under a new --id if the bad one had one.` + repairHelp,
		Example: `  partner process discard PO-1 picked --party seller --reason "qty for quantity"`,
		Args:    cli.Args("ID", "TASK"),
	})
}

// An actor is the flag that names who repairs.
type actor string

func (a *actor) add(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(a), "as", "", "your `NAME`, for the history (default: your user name)")
}

func (a actor) context(ctx context.Context) context.Context {
	if a == "" {
		return asUser(ctx)
	}
	return conversation.WithActor(ctx, string(a))
}

// repairCommand completes a command. dataFlag names the flag for its JSON, or is empty if it takes none.
func (p *program) repairCommand(do repairFunc, dataFlag string, cmd *cobra.Command) *cobra.Command {
	var which selection
	var who actor
	var data string
	var repair process.Repair
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if repair.Data, err = readJSON(cmd, "--"+dataFlag, data); err != nil {
			return err
		}
		if len(args) > 1 {
			repair.Task = args[1]
		}
		return p.withEngine(cmd, mustExist, func(ctx context.Context, e *process.Engine) error {
			i, err := which.findOne(ctx, e, args[0], repair.Task)
			if err != nil {
				return err
			}
			repair.Ref = i.Ref
			receipt, err := do(e, who.context(ctx), repair)
			if receipt.Repeat {
				cmd.PrintErrln("note: this repair was made before, so nothing was done now")
			} else if receipt.Warning != "" {
				cmd.PrintErrln("warning:", text.SingleLine(receipt.Warning))
			}
			return p.printAfter(cmd, e, i.Ref, err)
		})
	}
	which.add(cmd)
	who.add(cmd)
	cmd.Flags().StringVar(&repair.Reason, "reason", "", "`TEXT` that says why, for the history")
	cmd.Flags().StringVar(&repair.Key, "key", "", "a `KEY` with which running the command again does nothing")
	cli.AllowEmpty(cmd, "reason")
	if cmd.Name() == "retry" {
		cmd.Flags().BoolVar(&repair.OpenGate, "open-gate", false, "start TASK although its gate cannot be computed")
	}
	if dataFlag != "" {
		cmd.Flags().StringVar(&data, dataFlag, "", "`JSON`, @FILE, or - for stdin")
		cli.AllowEmpty(cmd, dataFlag)
	}
	return cmd
}

func (p *program) processMigrate() *cobra.Command {
	var which selection
	var who actor
	var all bool
	var m process.Migration
	cmd := &cobra.Command{
		Use:   "migrate ID",
		Short: "Move an instance, or all of a process, to a newer version",
		Long: `Move an instance to a newer version, which "partner process add" has stored. The tasks that it has started must be
unchanged there, but one that has an incident may change. A new task whose gate is open starts at once.
An instance that has failed can move too, before "partner process retry".

It exits with 1 if an instance cannot move, and says why. --dry-run only says so.`,
		Example: "  partner process migrate PO-1 --party seller\n" +
			"  partner process migrate --all --process sell --party seller --dry-run",
		Args: func(cmd *cobra.Command, args []string) error {
			if !all {
				return cli.Args("ID")(cmd, args)
			} else if which.process == "" || which.from+which.part != "" {
				return errors.New("--all needs --process, and takes neither --from nor --part")
			}
			return cli.Args()(cmd, args)
		},
		RunE: p.onEngine(func(cmd *cobra.Command, e *process.Engine, args []string) error {
			ctx := who.context(cmd.Context())
			if all {
				m.Process = which.process
				return printMoves(cmd, m.DryRun, e.MigrateAll(ctx, m))
			}
			i, err := which.findOne(ctx, e, args[0], "")
			if err != nil {
				return err
			}
			m.Ref = i.Ref
			move, err := e.Migrate(ctx, m)
			return printMoves(cmd, m.DryRun, func(yield func(*process.Move, error) bool) { yield(&move, err) })
		}),
	}
	which.add(cmd)
	who.add(cmd)
	cmd.Flags().IntVar(&m.To, "to", 0, "the `VERSION` to move to (default: the current one)")
	cmd.Flags().BoolVar(&m.DryRun, "dry-run", false, "say which instances can move, and why the others cannot")
	cmd.Flags().BoolVar(&all, "all", false, "move all instances of --process that have not ended")
	return cmd
}

func printMoves(cmd *cobra.Command, dryRun bool, moves iter.Seq2[*process.Move, error]) error {
	var refusals []string
	err := cli.NewListing(cmd, func(m *process.Move) []string {
		result := fmt.Sprint("moved to ", m.New)
		switch {
		case m.Refusal != "":
			result = fmt.Sprintf("cannot move to %d: %s", m.New, m.Refusal)
		case m.Old == m.New:
			result = "has that version"
		case dryRun:
			result = fmt.Sprint("can move to ", m.New)
		}
		return []string{m.ID, m.Process, origin(m.Ref), strconv.Itoa(m.Old), result}
	}, "ID", "PROCESS", "FROM", "VERSION", "RESULT").Stream(func(m *process.Move) bool {
		if m.Refusal != "" {
			refusals = append(refusals, m.ID+": "+m.Refusal)
		}
		return true
	}, moves)
	if err == nil && len(refusals) > 0 && !dryRun {
		return fmt.Errorf("%d cannot move; %s", len(refusals), refusals[0])
	}
	return err
}

func (p *program) processHistory() *cobra.Command {
	var which selection
	cmd := &cobra.Command{
		Use:   "history ID",
		Short: "List every round, attempt, event, compensation and repair of an instance, oldest first",
		Args:  cli.Args("ID"),
		RunE: p.onEngine(func(cmd *cobra.Command, e *process.Engine, args []string) error {
			i, err := which.findOne(cmd.Context(), e, args[0], "")
			if err != nil {
				return err
			}
			records, err := e.History(cmd.Context(), i.Ref)
			if err != nil {
				return err
			}
			if len(records) == 0 || records[0].What != process.WhatBegan || records[0].Task != "" {
				cmd.PrintErrln("note: the start of this instance is not recorded, since release 0.1.0 kept no history")
			}
			return cli.NewListing(cmd, func(r process.Record) []string {
				round := "-"
				if r.Round > 0 {
					round = strconv.Itoa(r.Round)
				}
				if r.Attempt > 1 {
					round += fmt.Sprint(", attempt ", r.Attempt)
				}
				detail := cmp.Or(r.Detail, "-") // a row with fewer cells would begin a new alignment
				return []string{cli.Time(r.At), cmp.Or(r.Task, "-"), round, string(r.What), cmp.Or(r.By, "-"), detail}
			}, "AT", "TASK", "ROUND", "WHAT", "BY", "DETAIL").Print(records)
		}),
	}
	which.add(cmd)
	return cmd
}
