package partnercmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli"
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
		agreement.WithParties(names(f.parties)...), agreement.WithRule(agreement.Rule(f.rule)), agreement.FromTopic(agreement.Party(f.topic)),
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
			if err := p.runWatch(cmd, f); cmd.Context().Err() == nil {
				return err
			}
			return nil // an interrupt is how a watch ends
		},
	}
	cmd.Flags().Uint64Var(&f.after, "after", 0, "start after this `POSITION`")
	cmd.Flags().StringVar(&f.name, "name", "", "go on where the last watch of this `FEED` name stopped")
	cmd.Flags().UintVar(&f.count, "count", 0, "stop after `N` results")
	cmd.Flags().StringSliceVar(&f.parties, "parties", nil, "only results of exactly these `PARTIES`")
	cmd.Flags().StringVar(&f.rule, "rule", "", "only results under this `RULE`; * for every rule. By default a listener is shown rule all only")
	cmd.Flags().StringVar(&f.topic, "topic", "", "read the feed of the topic with this `NAME`")
	cmd.Flags().BoolVar(&f.final, "final", false, "only results to act on: of a conversation's two agreements, only the last")
	cmd.MarkFlagsMutuallyExclusive("after", "name")
	return cmd
}

func (p *program) runWatch(cmd *cobra.Command, f watchFlags) error {
	s, err := p.connect()
	if err != nil {
		return err
	}
	defer s.Close()
	client, err := s.client()
	if err != nil {
		return err
	}
	defer client.Close()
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
		if problem, ok := errors.AsType[*rpc.Problem](err); ok && problem.Code == string(agreement.CodeInvalid) { // one of the filters
			return cli.ExitUsage.With(err)
		} else if err != nil {
			return err
		}
		line := fmt.Sprintf("%d  %s", item.Position, cli.ResultLine(item.Result))
		if p.JSON {
			line = fmt.Sprintf(`%s,"position":%d}`, bytes.TrimSuffix(item.Result.Bytes(), []byte("}")), item.Position)
		}
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), line); err != nil {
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

// setBookmark outlasts an outage. After an interrupt it still gets a moment, since the result has been printed.
func setBookmark(ctx context.Context, client *agreement.Client, name string, position agreement.Position) error {
	for {
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastLook)
		err := client.SetBookmark(attempt, name, position)
		timedOut := attempt.Err() != nil
		cancel()
		if err == nil || !timedOut || ctx.Err() != nil {
			return err
		}
	}
}
