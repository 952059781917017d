package partnercmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

func (p *program) token() *cobra.Command {
	return group("token", "Make, list and revoke the tokens of this party's clerks and readers",
		`A named token lets one person or program use the console and the API, of "partner serve" and of the hub.
A reader changes nothing. A clerk also sends, answers and withdraws documents, and repairs tasks.
A token cannot connect to NATS, and it expires with the credentials file that has made it.`,
		p.tokenAdd(), p.tokenList(), p.tokenRevoke())
}

// withOwnKey is withPartySession for a command that needs the party's own credentials file.
func (p *program) withOwnKey(use func(session, *keys.Secret) error) error {
	key, err := p.connectKey()
	if err != nil {
		return err
	} else if key == nil || p.Kind() == keys.Operator {
		return cli.ExitUsage.With(hint.Wrap(errors.New("tokens come with a party's own credentials"),
			`pass its file with --creds; an operator has "synservice token"`))
	}
	return p.withPartySession(func(s session) error {
		err := use(s, key)
		if rpc.IsUnknown(err) {
			return hint.Wrap(errors.New("this hub has no named tokens"), "ask its operator to upgrade it")
		}
		return err
	})
}

func (s session) changeToken(ctx context.Context, change payload.TokenChange) error {
	_, err := rpc.ChangeToken.AskWithRetry(ctx, s.Conn, s.ns.Query(string(s.party), string(rpc.ChangeToken)), change)
	return err
}

func (p *program) tokenAdd() *cobra.Command {
	var roleFlag string
	cmd := &cobra.Command{
		Use:     "add NAME --role ROLE",
		Short:   "Make a token, and print it once",
		Example: "  partner token add anna --role clerk --creds acme.creds",
		Args:    cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := cli.ParseTokenName(args[0])
			if err != nil {
				return err
			}
			role, err := cli.ParseRole(roleFlag, keys.Clerk, keys.Reader)
			if err != nil {
				return err
			}
			return p.withOwnKey(func(s session, key *keys.Secret) error {
				token := key.NewNamedToken(name, role)
				stored := payload.Token{Name: name, Role: role, Hash: keys.HashToken(token), Key: key.Public()}
				if err := s.changeToken(cmd.Context(), payload.TokenChange{Add: &stored}); err != nil {
					return err
				}
				return cli.PrintNewToken(cmd, cli.TokenView{Member: s.party, Name: name, Role: role, Token: token})
			})
		},
	}
	cmd.Flags().StringVar(&roleFlag, "role", "", "the `ROLE`: clerk or reader")
	cli.Require(cmd, "role")
	return cmd
}

func (p *program) tokenList() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the valid tokens",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withOwnKey(func(s session, _ *keys.Secret) error {
				subject := s.ns.Query(string(s.party), string(rpc.Tokens))
				tokens, err := rpc.Tokens.AskWithRetry(cmd.Context(), s.Conn, subject, payload.TokensRequest{})
				if err != nil {
					return err
				}
				return cli.PrintTokens(cmd, cli.ViewTokens(s.party, tokens))
			})
		},
	}
}

func (p *program) tokenRevoke() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke a token, and end its sessions",
		Args:  cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := cli.ParseTokenName(args[0])
			if err != nil {
				return err
			}
			return p.withOwnKey(func(s session, _ *keys.Secret) error {
				if err := s.changeToken(cmd.Context(), payload.TokenChange{Revoke: name}); err != nil {
					return err
				}
				return cli.PrintRevokedToken(cmd, s.party, name)
			})
		},
	}
}
