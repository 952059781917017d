package partner

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/text"
	"github.com/synservice/synservice/process"
)

func (p *program) processSignal() *cobra.Command {
	var event process.Event
	var data string
	var keep limit
	cmd := &cobra.Command{
		Use:   "signal KEY TYPE",
		Short: "Post an event, which wakes the tasks that wait for it, or starts processes",
		Long: `Post an event. KEY is what it is about: unless a wait names another key, the id of its instance.
The event is kept, so it may come before the instance does. With --id, running the command again is safe.`,
		Example: `  partner process signal PO-1 paid --party seller --id payment-4711 --data '{"amount": 120.50}'`,
		Args:    cli.Args("KEY", "TYPE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			event.Key, event.Type, event.Keep = args[0], args[1], time.Duration(keep)
			if event.Data, err = readJSON(cmd, "--data", data); err != nil {
				return err
			}
			return p.withEngine(cmd, writing, func(ctx context.Context, e *process.Engine) error {
				if err := e.Post(ctx, event); err != nil {
					return err
				}
				if p.JSON {
					return cli.PrintJSON(cmd.OutOrStdout(), event)
				}
				cmd.PrintErrln("stored")
				return nil
			})
		},
	}
	cmd.Flags().StringVar(&data, "data", "", "the event's data: `JSON`, @FILE, or - for stdin")
	cmd.Flags().StringVar(&event.ID, "id", "", "an `ID` by which a repeat is known")
	cmd.Flags().StringVar(&event.Source, "source", "", "`NAME` of what the event comes from")
	cmd.Flags().StringVar(&event.Error, "error", "", "make the task that takes it fail, for this `REASON`")
	cmd.Flags().Var(&keep, "keep", "how long it can wake a wait that begins later (default 168h)")
	return cmd
}

func (p *program) processEvents() *cobra.Command {
	var only process.Event
	cmd := &cobra.Command{
		Use:   "events",
		Short: "List events, the latest first: posted ones, results, conversations and changes of objects",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withEngine(cmd, reading, func(ctx context.Context, e *process.Engine) error {
				return list(cli.NewListing(cmd, p.JSON, []string{"AT", "TYPE", "KEY", "SOURCE", "DATA"}, func(e *process.Event) []string {
					if e.Error != "" {
						return []string{cli.Time(e.At), e.Type, e.Key, cmp.Or(e.Source, "-"), text.Clip("error: "+e.Error, 120)}
					}
					return []string{cli.Time(e.At), e.Type, e.Key, cmp.Or(e.Source, "-"), text.Clip(string(e.Data), 120)}
				}), func(e *process.Event) bool {
					return strings.EqualFold(cmp.Or(only.Type, e.Type), e.Type) && cmp.Or(only.Key, e.Key) == e.Key && cmp.Or(only.Source, e.Source) == e.Source
				}, e.Events(ctx))
			})
		},
	}
	cmd.Flags().StringVar(&only.Type, "type", "", "only events of this `TYPE`")
	cmd.Flags().StringVar(&only.Key, "key", "", "only events with this `KEY`")
	cmd.Flags().StringVar(&only.Source, "source", "", "only events from this `NAME`")
	return cmd
}
