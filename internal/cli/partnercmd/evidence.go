package partnercmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/epoch"
)

func (p *program) evidence() *cobra.Command {
	var out string
	var query evidence.Query
	cmd := &cobra.Command{
		Use:   "evidence ID",
		Short: "Write one file that proves who agreed to which bytes, and when",
		Long: `Write one file that proves who agreed to which bytes, and when. It holds no document, and nothing of other
agreements. "partner verify" checks it offline. Keep it: after a restore of the hub, "partner reinstate" takes it.`,
		Args: cli.Args("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			query.ID = args[0]
			return p.withClient(func(s session) error {
				data, err := s.evidence(cmd, query)
				if err != nil {
					return err
				}
				if out != "" {
					return files.Replace(out, data)
				}
				return cli.Printf(cmd, "%s", data)
			})
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write to this `FILE` instead of stdout")
	cmd.Flags().StringVar(&query.Key, "key", "", "the start of the agreement's `KEY`, if several have the id")
	cli.AllowEmpty(cmd, "out")
	cli.AddSelector(cmd, &query.Selector)
	return cmd
}

func (s session) evidence(cmd *cobra.Command, query evidence.Query) ([]byte, error) {
	ledger, err := s.ledger(cmd.Context())
	if err != nil {
		return nil, err
	}
	own, err := ledger.Find(query.ID)
	if err != nil {
		return nil, err
	}
	for _, c := range own {
		if c.State == agreement.StateOpen {
			query.Open = append(query.Open, protocol.Ref(c.Ref))
		}
	}
	result, err := evidence.Find(cmd.Context(), s.client, query)
	if errors.Is(err, evidence.ErrPending) {
		return nil, cli.ExitPending.With(fmt.Errorf("%s has no result yet", query.ID))
	} else if err != nil {
		return nil, err
	}
	ref, ours := evidence.ConversationOf(result, s.party)
	for _, c := range own {
		if ours && protocol.Ref(c.Ref) == ref {
			return evidence.Write(result, &evidence.Preimage{
				Terms:   protocol.NewTerms(protocol.Mode(c.Sync), c.Limits),
				Request: protocol.Digest(c.Request.Digest), Response: protocol.Digest(c.Response.Digest),
			})
		}
	}
	return evidence.Write(result, nil)
}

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
			return cobra.MinimumNArgs(1)(cmd, args)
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
	data, err := documents.ReadFile(name, cmd.InOrStdin())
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
