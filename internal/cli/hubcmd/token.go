package hubcmd

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
)

// tokenWait bounds the wait for a token that is not in the data folder yet, and so delays the refusal of a wrong name.
const tokenWait = 2 * time.Second

// tokens builds the commands for named tokens.
type tokens struct {
	members
	party *string
}

func (p program) token() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make, list and revoke the tokens of auditors, and of hosted parties' clerks and readers",
		Long: `A named token lets one person or program use the hub's console and API. It cannot connect to NATS.
An auditor reads all agreements, and no document. A party that is not hosted makes its own, with "partner token".

These commands work on the hub's data folder, in a cluster on that of any node. A running hub takes each change at once.`,
	}
	t := tokens{
		members{program: p, dir: cmd.PersistentFlags().String("data", defaultData, "the hub's data `DIR`")},
		cmd.PersistentFlags().String("of", "", "the `PARTY` whose clerk or reader it is; an auditor has none"),
	}
	cmd.AddCommand(t.add(), t.list(), t.revoke())
	return cmd
}

// holder returns the member that has, or is to get, the token with a name. An auditor's is held by an operator.
func (t tokens) holder(r *trust.Registry, name string) (*trust.Member, error) {
	if *t.party != "" {
		party, err := agreement.ParseParty(*t.party)
		if err != nil {
			return nil, cli.Usagef("--of: %w", err)
		}
		return members{kind: keys.Party}.find(r, party, false)
	}
	other := func(m *trust.Member) bool { return m.Kind != keys.Operator || m.Revoked }
	operators := slices.DeleteFunc(slices.Clone(r.Members), other)
	if len(operators) == 0 {
		return nil, hint.Wrap(errors.New("the hub has no operator"), `add one with "synservice operator add"`)
	}
	return operators[max(slices.IndexFunc(operators, func(m *trust.Member) bool { return m.HasToken(name, time.Now()) }), 0)], nil
}

// edit changes the holder of a token, and waits until a running hub has applied the change.
func (t tokens) edit(cmd *cobra.Command, name string, change func(*trust.Member) error) (holder *trust.Member, err error) {
	if _, err := loadRegistry(t.folder()); err != nil {
		return nil, err
	}
	r, err := editRegistry(t.folder(), func(r *trust.Registry, _ bool) (err error) {
		if holder, err = t.holder(r, name); err != nil {
			return err
		}
		r.Touch(holder)
		return change(holder)
	})
	if err != nil {
		return nil, err
	}
	return holder, awaitMembers(cmd, t.folder(), r)
}

func (t tokens) add() *cobra.Command {
	var roleFlag string
	cmd := &cobra.Command{
		Use:     "add NAME --role ROLE",
		Short:   "Make a token, and print it once",
		Example: "  synservice token add audit-2026 --role auditor\n  synservice token add anna --role clerk --of shop",
		Args:    cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := cli.ParseTokenName(args[0])
			if err != nil {
				return err
			}
			role, err := cli.ParseRole(roleFlag, keys.Auditor, keys.Clerk, keys.Reader)
			if err != nil {
				return err
			} else if (role == keys.Auditor) != (*t.party == "") {
				return cli.Usagef("give --of PARTY for a clerk or a reader, and leave it out for an auditor")
			}
			token := keys.New().NewNamedToken(name, role) // the hub checks only the hash
			holder, err := t.edit(cmd, name, func(m *trust.Member) error { return grant(m, name, role, token) })
			if err != nil {
				return err
			}
			return cli.PrintNewToken(cmd, cli.TokenView{Member: holder.Name, Name: name, Role: role, Token: token})
		},
	}
	cmd.Flags().StringVar(&roleFlag, "role", "", "the `ROLE`: auditor, clerk or reader")
	cli.Require(cmd, "role")
	return cmd
}

// grant adds a token under the member's newest credentials file.
func grant(m *trust.Member, name string, role keys.Role, token string) error {
	if m.Kind == keys.Party && !m.Hosted {
		return hint.Wrap(fmt.Errorf("%s is not hosted", m.Name), `it makes its own tokens, with "partner token add"`)
	}
	stored, now := payload.Token{Name: name, Role: role, Hash: keys.HashToken(token)}, time.Now()
	for _, k := range m.ValidKeys(now) {
		if k.Connect != "" {
			stored.Key = k.Connect
		}
	}
	return m.ChangeToken(payload.TokenChange{Add: &stored}, now)
}

func (t tokens) list() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the valid tokens of all members, or of one party",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := loadRegistry(t.folder())
			if err != nil {
				return err
			}
			holders := r.Members
			if *t.party != "" {
				holder, err := t.holder(r, "")
				if err != nil {
					return err
				}
				holders = []*trust.Member{holder}
			}
			var views []cli.TokenView
			for _, m := range holders {
				views = append(views, cli.ViewTokens(m.Name, m.ValidTokens(time.Now()))...)
			}
			return cli.PrintTokens(cmd, views)
		},
	}
}

// awaitToken gives a running hub time to copy a new token from its log to the folder. Parties and other nodes
// write to the log, so the folder learns of their tokens a moment later. The edit that follows reports any error.
func (t tokens) awaitToken(cmd *cobra.Command, name string) {
	pollHub(cmd, t.folder(), tokenWait, func() bool {
		r, err := loadRegistry(t.folder())
		if err != nil {
			return true
		}
		holder, err := t.holder(r, name)
		return err != nil || holder.HasToken(name, time.Now())
	})
}

func (t tokens) revoke() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke an auditor's token, or with --of any party's, and end its sessions",
		Args:  cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := cli.ParseTokenName(args[0])
			if err != nil {
				return err
			}
			t.awaitToken(cmd, name)
			holder, err := t.edit(cmd, name, func(m *trust.Member) error {
				return m.ChangeToken(payload.TokenChange{Revoke: name}, time.Now())
			})
			if err != nil {
				return err
			}
			return cli.PrintRevokedToken(cmd, holder.Name, name)
		},
	}
}
