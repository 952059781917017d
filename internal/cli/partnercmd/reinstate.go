package partnercmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/wire/epoch"
)

func (p *program) reinstate() *cobra.Command {
	var done bool
	cmd := &cobra.Command{
		Use:   "reinstate FILE...",
		Short: "Return signed results to a hub that was restored from a backup",
		Long: `Return signed results to a hub that was restored from a backup, before its operator resumes it.
Each FILE is evidence, or lines that outcome, send or watch printed with --json. Results that the hub has are skipped.
"partner serve" does all this by itself for its conversations.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if done {
				return nil
			}
			return cli.ArgsOrMore("FILE")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return p.withClient(func(s session) (err error) {
				for _, name := range args {
					err = errors.Join(err, p.reinstateFile(cmd, s.client, name))
				}
				if err != nil || !done {
					return err
				}
				return s.handBack(cmd.Context())
			})
		},
	}
	cmd.Flags().BoolVar(&done, "done", false,
		"then tell the hub that this party has no more results, so that it may decide again")
	return cmd
}

func (s session) handBack(ctx context.Context) error {
	current, err := epoch.Current(ctx, s.Conn, s.ns, string(s.party))
	if err != nil || current.ID == 0 {
		return err
	}
	return epoch.HandBack(ctx, s.Conn, s.ns, string(s.party), current.ID)
}

func (p *program) reinstateFile(cmd *cobra.Command, client *agreement.Client, name string) error {
	data, err := readEvidence(name, cmd.InOrStdin())
	if err != nil {
		return err
	}
	results, err := evidence.Results(data)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	var errs []error
	for _, result := range results {
		if err := client.Reinstate(cmd.Context(), result); err != nil {
			errs = append(errs, fmt.Errorf("%s: %s: %w", name, result.ID, err))
		} else if err := p.printResult(cmd, result); err != nil && !errors.Is(err, cli.ExitFailure) {
			return err
		}
	}
	return errors.Join(errs...)
}
