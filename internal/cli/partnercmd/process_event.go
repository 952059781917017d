package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/process"
)

func (p *program) processSignal() *cobra.Command {
	var event process.Event
	var data string
	var keep limit
	cmd := &cobra.Command{
		Use:   "signal KEY TYPE",
		Short: "Post an event, which wakes the tasks that wait for it, or starts processes",
		Long: `Post an event. KEY is the id of the instance that waits for it, unless the wait names another key.
The event is kept, so it may come before the instance does. With --id, running the command again is safe.
It reaches the instances of one party only. Where several parties have used that id, --from says which.`,
		Example: `  partner process signal PO-1 paid --party seller --id payment-4711 --data '{"amount": 120.50}'`,
		Args:    cli.Args("KEY", "TYPE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			event.Key, event.Type, event.Keep = args[0], args[1], time.Duration(keep)
			if event.Data, err = readJSON(cmd, "--data", data); err != nil {
				return err
			}
			return p.withEngine(cmd, mayCreate, func(ctx context.Context, e *process.Engine) error {
				receipt, err := e.Signal(ctx, event)
				if refusal, ok := errors.AsType[*agreement.Refusal](err); ok && refusal.Code == agreement.CodeConflict {
					return hint.Wrap(cli.ExitUsage.With(err), "pick one with --from")
				} else if err != nil {
					return err
				}
				return p.printReceipt(cmd, event, receipt)
			})
		},
	}
	cmd.Flags().StringVar(&data, "data", "", "the event's data: `JSON`, @FILE, or - for stdin")
	cmd.Flags().StringVar(&event.ID, "id", "", "an `ID` that identifies a repeat from the same source")
	cmd.Flags().StringVar((*string)(&event.From), "from", "",
		"only for instances that this `PARTY` has started; also the default source")
	cmd.Flags().StringVar(&event.Source, "source", "", "`NAME` of what the event comes from")
	cmd.Flags().StringVar(&event.Error, "error", "", "make the task that takes it fail, for this `REASON`")
	cmd.Flags().Var(&keep, "keep", "how long it is kept for waits that begin later (default 168h)")
	cli.AllowEmpty(cmd, "data", "id", "source", "error")
	return cmd
}

func (p *program) printReceipt(cmd *cobra.Command, event process.Event, receipt process.Receipt) error {
	switch {
	case p.JSON:
		return cli.PrintJSON(cmd.OutOrStdout(), struct {
			process.Event
			process.Receipt
		}{event, receipt})
	case receipt.Repeat:
		cmd.PrintErrln("a repeat: an event with this type, key, source and id came before, and that one stands")
	case receipt.Warning != "":
		cmd.PrintErrln("warning:", text.SingleLine(receipt.Warning))
	default:
		cmd.PrintErrln("stored")
	}
	return nil
}

func (p *program) processEvents() *cobra.Command {
	var only process.Event
	cmd := &cobra.Command{
		Use:   "events",
		Short: "List events, the latest first: posted ones, results, conversations and changes of objects",
		Args:  cli.Args(),
		RunE: p.onEngine(func(cmd *cobra.Command, e *process.Engine, _ []string) error {
			return cli.NewListing(cmd, func(e *process.Event) []string {
				detail := string(e.Data)
				if e.Error != "" {
					detail = "error: " + e.Error
				}
				source, from := cmp.Or(e.Source, "-"), cmp.Or(string(e.From), "-")
				return []string{cli.Time(e.At), e.Type, e.Key, source, from, text.Clip(detail, 120)}
			}, "AT", "TYPE", "KEY", "SOURCE", "FROM", "DATA").Stream(func(e *process.Event) bool {
				sameType := only.Type == "" || strings.EqualFold(only.Type, e.Type)
				sameParty := only.From == "" || strings.EqualFold(string(only.From), string(e.From))
				return sameType && sameParty && cmp.Or(only.Key, e.Key) == e.Key && cmp.Or(only.Source, e.Source) == e.Source
			}, e.Events(cmd.Context()))
		}),
	}
	cmd.Flags().StringVar(&only.Type, "type", "", "only events of this `TYPE`")
	cmd.Flags().StringVar(&only.Key, "key", "", "only events with this `KEY`")
	cmd.Flags().StringVar(&only.Source, "source", "", "only events from this `NAME`")
	cmd.Flags().StringVar((*string)(&only.From), "from", "", "only events that were signalled with this --from `PARTY`")
	return cmd
}
