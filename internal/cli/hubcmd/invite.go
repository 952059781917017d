package hubcmd

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/trust"
)

const defaultInvitationLife = 7 * 24 * time.Hour

func (m members) invite() *cobra.Command {
	var out, url string
	var s settings
	var again bool
	life := duration.Duration(defaultInvitationLife)
	cmd := &cobra.Command{
		Use:   "invite NAME --data DIR --out FILE",
		Short: "Write an invitation, with which a party makes its own keys",
		Long: `Write an invitation, with which a party makes its own keys by "partner join". You never see them.
It works once, and replaces the party's earlier invitation. If the party has files already, they work for 7 days after it joins.
Then compare the fingerprints in "synservice keys list" with the party by telephone.`,
		Args: cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if life <= 0 {
				return cli.Usagef("--expires must be above zero")
			}
			name, _ := agreement.ParseParty(args[0]) // change reports the error
			r, _ := m.folder().Load()
			adding := r == nil || r.Find(name) == nil || r.Find(name).Revoked
			until := time.Now().Add(time.Duration(life))
			if err := m.change(cmd, args[0], adding, func(r *trust.Registry, member *trust.Member) error {
				if err := mayAdd(member, out, again); err != nil {
					return err
				}
				if adding {
					member.Revoked, member.Added = false, member.Revision
				}
				r.URL = cmp.Or(withScheme(url), r.URL)
				if err := cmp.Or(setStandIn(r, member, ""), s.apply(cmd, r, member)); err != nil {
					return err
				}
				return m.writeInvitation(r, member, out, until)
			}); err != nil {
				return err
			}
			return m.reportAccounts(cmd, args[0], "they must reload again after it has joined", invited(out, until))
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the invitation `FILE` to write")
	cmd.Flags().StringVar(&url, "url", "", urlUsage)
	cmd.Flags().Var(&life, "expires", "how long the invitation works")
	cmd.Flags().BoolVar(&again, "again", false, "admit a revoked name again, with all of its history")
	cli.Require(cmd, "out")
	cli.AllowEmpty(cmd, "url")
	s.add(cmd, m.kind)
	return cmd
}

func invited(out string, until time.Time) string {
	return fmt.Sprintf(`invited; give it %s, for "partner join" before %s`, out, cli.Time(until))
}

func (m members) writeInvitation(r *trust.Registry, member *trust.Member, out string, until time.Time) error {
	return m.write(r, out, func(server, namespace string) ([]byte, error) { return r.Invite(member, server, namespace, until) })
}
