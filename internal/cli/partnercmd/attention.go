package partnercmd

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/attention"
	"github.com/synservice/synservice/internal/workflow/host"
)

func (p *program) attention() *cobra.Command {
	var check bool
	var dismiss []string
	cmd := &cobra.Command{
		Use:   "attention",
		Short: "List all that needs a person",
		Long: `List all that needs a person, the most urgent first: conflicts after a restore, sealing keys that have changed,
what awaits this party's answer, what is nearly due, handlers that keep faulting, processes that have an incident or are
stuck, what a bridge could not deliver or had no timely answer to, failures that have not been retried, duplicates,
and files that were not taken. An entry goes when its cause does, or when it is dismissed.`,
		Example: "  partner attention --party buyer\n  partner attention --party buyer --dismiss 3f9c2a71be04",
		Args:    cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withLedger(cmd, func(s session, ledger *conversation.Ledger) error {
				return p.withExistingEngine(cmd.Context(), s, func(h *host.Host) error {
					notices, err := attention.List(ledger, h)
					switch {
					case err != nil:
						return err
					case len(dismiss) > 0:
						return p.dismiss(cmd, s, notices, dismiss)
					}
					out := cli.NewListing(cmd, noticeRow, "KEY", "CAUSE", "WHAT", "WITH", "UNTIL", "DETAIL")
					if err := out.Print(notices); err != nil || !check || len(notices) == 0 {
						return err
					}
					return cli.ExitFailure
				})
			})
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "exit with code 3 if there is an entry")
	cmd.Flags().StringSliceVar(&dismiss, "dismiss", nil, "take the entries with these `KEYS` off the list")
	cmd.MarkFlagsMutuallyExclusive("check", "dismiss")
	return cmd
}

func noticeRow(n conversation.Notice) []string {
	what, until := n.File, "-"
	switch {
	case n.Cause == conversation.CauseKeyChanged:
		what = "a sealing key"
	case what == "" && n.ID == "":
		what = "the bridge"
	case what == "":
		what = n.Kind.Title() + " " + n.ID
	}
	if n.Number != "" && n.Number != n.ID {
		what += ", number " + n.Number
	}
	if !n.Until.IsZero() {
		until = cli.Time(n.Until)
	}
	if n.NearlyDue && n.Cause == conversation.CauseAwaitsAnswer {
		n.Detail = "nearly due: " + n.Detail
	}
	return []string{n.Key, string(n.Cause), what, cmp.Or(string(n.With), "-"), until, text.Clip(n.Detail, 300)}
}

// dismiss takes a key that is not on the list for a repeat, unless it cannot be a key at all.
func (p *program) dismiss(cmd *cobra.Command, s session, notices []conversation.Notice, keys []string) error {
	var listed []string
	for _, key := range keys {
		key = strings.ToLower(strings.TrimSpace(key))
		switch _, err := hex.DecodeString(key); {
		case slices.ContainsFunc(notices, func(n conversation.Notice) bool { return n.Key == key }):
			listed = append(listed, key)
		case err != nil || len(key) != protocol.NoticeKeyLength:
			return hint.Wrap(cli.Usagef("%.70q is not the key of an entry", key), `use the first column of "partner attention"`)
		default:
			cmd.PrintErrf("note: %s is not on the list\n", key)
		}
	}
	if len(listed) == 0 {
		return nil
	}
	return p.withManager(cmd, s, func(ctx context.Context, m *conversation.Manager) error {
		for _, key := range listed {
			if err := m.Dismiss(ctx, key); err != nil {
				return err
			}
			cmd.PrintErrln("dismissed:", key)
		}
		return nil
	})
}
