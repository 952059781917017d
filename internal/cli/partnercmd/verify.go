package partnercmd

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/evidence"
)

func (p *program) verify() *cobra.Command {
	var keyFiles []string
	cmd := &cobra.Command{
		Use:   "verify EVIDENCE [DOCUMENT...]",
		Short: "Check evidence offline, against pinned public keys and the documents",
		Long: `Check evidence offline. Keys come from --keys, in files as "partner keys" prints them, and from --creds, which
pins the hub's and your own. Each DOCUMENT must be one that the result is about.

Exit code 0 means that the evidence holds, whether the result is success or failure. 3 means that it does not.`,
		Example: "  partner verify PO-1.evidence order.xml confirmation.xml --keys buyer.keys --keys seller.keys",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			pinned, err := p.pinned(keyFiles)
			if err != nil {
				return err
			}
			data, err := documents.ReadFile(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			proof, err := evidence.Verify(data, pinned)
			if err != nil {
				return cli.ExitFailure.With(fmt.Errorf("%s proves nothing: %w", args[0], err))
			}
			matched, about := map[string]string{}, "agreed on"
			if !proof.Result.Succeeded() {
				about = "what failed"
			}
			for _, name := range args[1:] {
				body, err := documents.ReadFile(name, cmd.InOrStdin())
				if err != nil {
					return err
				}
				role, ok := proof.Identify(body)
				if !ok && len(proof.Documents) == 0 {
					err := fmt.Errorf("%s holds, but names no document: only a party's evidence of a conversation can", args[0])
					return cli.ExitFailure.With(err)
				} else if !ok {
					return cli.ExitFailure.With(fmt.Errorf("%s does not prove that %s was %s", args[0], name, about))
				}
				matched[role] = name
			}
			return p.printProof(cmd, proof, matched)
		},
	}
	cmd.Flags().StringArrayVar(&keyFiles, "keys", nil, "`FILE` of pinned public keys; may be repeated")
	return cmd
}

func (p *program) pinned(keyFiles []string) (agreement.Keys, error) {
	pinned := agreement.Keys{Parties: map[agreement.Party][]agreement.PublicKey{}}
	creds, err := p.Credentials()
	if err != nil {
		return pinned, err
	} else if creds != nil {
		pinned = creds.Keys()
	}
	for _, name := range keyFiles {
		data, err := files.Read(name, files.MaxSettingsBytes)
		if err != nil {
			return pinned, err
		}
		if err := evidence.ReadKeys(data, &pinned); err != nil {
			return pinned, fmt.Errorf("%s, %w", name, err)
		}
	}
	if len(pinned.Hub) == 0 {
		return pinned, hint.Wrap(cli.Usagef("no key of the hub is pinned"),
			`pass --creds, or --keys with a file that "partner keys" printed`)
	}
	return pinned, nil
}

func (p *program) printProof(cmd *cobra.Command, proof evidence.Proof, matched map[string]string) error {
	r := proof.Result
	if p.JSON {
		return cli.PrintJSON(cmd.OutOrStdout(), struct {
			agreement.Status
			Valid     bool              `json:"valid"`
			Proven    []agreement.Party `json:"proven"`
			Documents map[string]string `json:"documents"`
		}{r.Status(), true, proof.Proven, proof.Documents})
	}
	t := cli.NewTable(cmd.OutOrStdout())
	t.Row("valid: " + cli.ResultLine(r))
	t.Field("decided", fmt.Sprintf("at %s under rule %s, by the hub's clock", cli.Time(r.DecidedAt), r.Rule))
	for _, party := range r.Parties {
		o, counted := r.Outcomes[party]
		outcome := fmt.Sprintf("%s at %s", o.Outcome, cli.Time(o.At))
		switch {
		case !counted:
			t.Field(string(party), "had not spoken, on the hub's word")
		case slices.Contains(proof.Proven, party):
			t.Field(string(party), outcome+", signed with its pinned key")
		case o.Signature != "":
			t.Field(string(party), outcome+", on the hub's word: pin its key with --keys to prove it")
		default:
			t.Field(string(party), outcome+", on the hub's word: it did not sign")
		}
	}
	for _, role := range slices.Sorted(maps.Keys(proof.Documents)) {
		if name, given := matched[role]; given {
			t.Field(role, "is "+name)
		} else {
			t.Field(role, "has the digest "+proof.Documents[role])
		}
	}
	return t.Flush()
}
