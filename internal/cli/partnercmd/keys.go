package partnercmd

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

type keyLine struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

func (p *program) keys() *cobra.Command {
	var renew bool
	cmd := &cobra.Command{
		Use:   "keys [PARTY...]",
		Short: "Print public keys to pin: your own and the hub's, or other parties' as the hub has them",
		Long: `Print the public key with which you sign, and the hub's. Give them to your counterparts, for "partner verify".
With names, print every key that those parties have had, as the hub has them, so that old and new evidence verify.
A key is worth more if you get it from its owner.

The operator made your credentials file, and could have kept it. --new replaces the signing key in the file with one
that is made here, and that the operator never sees.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if creds, err := p.Credentials(); err != nil {
				return err
			} else if creds == nil {
				return cli.ExitUsage.With(hint.Wrap(errors.New("keys come with credentials"), "pass your file with --creds"))
			}
			lines, err := p.keyLines(cmd, args, renew)
			for _, line := range lines {
				if p.JSON {
					err = errors.Join(err, cli.PrintJSON(cmd.OutOrStdout(), line))
				} else {
					_, printErr := fmt.Fprintln(cmd.OutOrStdout(), line.Name, line.Key)
					err = errors.Join(err, printErr)
				}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&renew, "new", false, "make a signing key of your own, register it, and rewrite the credentials file")
	return cmd
}

func (p *program) keyLines(cmd *cobra.Command, parties []string, renew bool) (lines []keyLine, err error) {
	data, err := os.ReadFile(p.CredsFile())
	if err != nil {
		return nil, err
	}
	file, err := keys.ParseFile(data)
	if err != nil {
		return nil, err
	}
	var s session
	if renew || len(parties) > 0 {
		if s, err = p.connect(); err != nil {
			return nil, err
		}
		defer s.Close()
	}
	ask := func(request payload.KeysRequest) ([]string, error) {
		return rpc.Keys.Insist(cmd.Context(), s.Conn, s.ns.Query(string(s.party), string(rpc.Keys)), request)
	}
	if renew {
		file.Earlier, file.Signing = append(file.Earlier, file.Signing.Public()), keys.New()
		// Registered first: a file with a key that the hub does not know could sign nothing.
		known, err := ask(payload.KeysRequest{Party: file.Name, Add: string(file.Signing.Public())})
		if err == nil && !slices.Contains(known, string(file.Signing.Public())) {
			err = hint.Wrap(errors.New("the hub has not taken the new key"), "ask its operator; the file is unchanged")
		}
		if err == nil {
			data, err = file.Encode()
		}
		if err == nil {
			err = files.WriteSecret(p.CredsFile(), data)
		}
		if err != nil {
			return nil, err
		}
	}
	lines = []keyLine{{evidence.Hub, string(file.Hub)}}
	if len(parties) == 0 {
		// Left out, since a counterpart that pinned them would trust keys that the operator has seen.
		if len(file.Earlier) > 0 {
			cmd.PrintErrf("note: older evidence needs the earlier keys too, which \"partner keys %s\" prints\n", file.Name)
		}
		return append(lines, keyLine{file.Name, string(file.Signing.Public())}), nil
	}
	for _, party := range parties {
		known, err := ask(payload.KeysRequest{Party: party})
		if err != nil {
			return nil, err
		}
		for _, key := range known {
			lines = append(lines, keyLine{party, key})
		}
	}
	return lines, nil
}
