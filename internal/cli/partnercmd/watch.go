package partnercmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

type watchFlags struct {
	after       uint64
	name        string
	count       uint
	parties     []string
	rule, topic string
	final       bool
}

func (f watchFlags) options() []agreement.WatchOption {
	options := []agreement.WatchOption{
		agreement.WithParties(parties(f.parties)...), agreement.WithRule(agreement.Rule(f.rule)),
		agreement.FromTopic(agreement.Party(f.topic)),
	}
	if f.final {
		options = append(options, agreement.FinalOnly())
	}
	return options
}

func (p *program) watch() *cobra.Command {
	var f watchFlags
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Print this party's or listener's results, in order, and wait for more",
		Long: `Print this party's or listener's results, in order, and wait for more. Each has a position, from which
--after resumes. With --name the service remembers the position; a result may then be printed twice after a crash.`,
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("count") && f.count == 0 {
				return cli.Usagef("--count must be above zero")
			}
			err := p.withClient(func(s session) error { return p.runWatch(cmd, s.client, f) })
			if cmd.Context().Err() == nil {
				return err
			}
			return nil // an interrupt is how a watch ends
		},
	}
	cmd.Flags().Uint64Var(&f.after, "after", 0, "start after this `POSITION`")
	cmd.Flags().StringVar(&f.name, "name", "", "go on where the last watch of this `FEED` name stopped")
	cmd.Flags().UintVar(&f.count, "count", 0, "stop after `N` results")
	cmd.Flags().StringSliceVar(&f.parties, "parties", nil, "only results of exactly these `PARTIES`")
	cmd.Flags().StringVar(&f.rule, "rule", "", "only results under this `RULE`, or * for every rule (a listener's default: all)")
	cmd.Flags().StringVar(&f.topic, "topic", "", "read the feed of the topic with this `NAME`")
	cmd.Flags().BoolVar(&f.final, "final", false, "only results to act on: of a conversation's two agreements, only the last")
	cmd.MarkFlagsMutuallyExclusive("after", "name")
	return cmd
}

func (p *program) runWatch(cmd *cobra.Command, client *agreement.Client, f watchFlags) (err error) {
	after := agreement.Position(f.after)
	if f.name != "" && f.topic != "" { // positions in one feed mean nothing in another
		f.name = f.topic + "--" + f.name
	}
	if f.name != "" {
		if after, err = client.Bookmark(cmd.Context(), f.name); err != nil {
			return err
		}
	}
	printed := uint(0)
	for item, err := range client.Watch(cmd.Context(), after, f.options()...) {
		if refused, ok := errors.AsType[*rpc.Error](err); ok && refused.Code == string(agreement.CodeInvalid) { // a bad filter
			return cli.ExitUsage.With(err)
		} else if err != nil {
			return err
		}
		line := fmt.Sprintf("%d  %s", item.Position, cli.ResultLine(item.Result))
		if p.JSON {
			line = string(payload.FeedItem(item.Result.Bytes(), uint64(item.Position), item.AfterRestore))
		}
		if item.AfterRestore {
			cmd.PrintErrln("note: the hub was restored from a backup: results since that backup may come again, or differ")
		}
		if err := cli.Printf(cmd, "%s\n", line); err != nil {
			return err
		}
		if f.name != "" {
			if err := setBookmark(cmd.Context(), client, f.name, item.Position); err != nil {
				return err
			}
		}
		printed++
		if printed == f.count {
			break
		}
	}
	return nil
}

// setBookmark retries during an outage. It finishes one attempt even after an interrupt, since the result is printed.
func setBookmark(ctx context.Context, client *agreement.Client, name string, position agreement.Position) error {
	for {
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalQuery)
		err := client.SetBookmark(attempt, name, position)
		timedOut := attempt.Err() != nil
		cancel()
		if err == nil || !timedOut || ctx.Err() != nil {
			return err
		}
	}
}
