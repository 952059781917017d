package hubcmd

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

// A memberView is what the commands print for a member with --json.
type memberView struct {
	Name       agreement.Party   `json:"name"`
	Kind       keys.Kind         `json:"kind"`
	Revoked    bool              `json:"revoked"`
	Keys       []keyView         `json:"keys"`
	TradesWith []agreement.Party `json:"trades_with"`
	Readers    []agreement.Party `json:"readers,omitempty"`
	MustSign   bool              `json:"must_sign"`
	Limits     trust.Limits      `json:"limits"`
	StandInFor agreement.Party   `json:"stand_in_for,omitempty"`
	Hosted     bool              `json:"hosted,omitzero"`
	// InvitedUntil is when its invitation expires, if it has an unused one.
	InvitedUntil time.Time `json:"invited_until,omitzero"`
	// ReloadNeeded means that the change just made is not in force until an existing NATS has reloaded its accounts.
	ReloadNeeded bool `json:"reload_needed,omitzero"`
}

type keyView struct {
	Signing keys.Public `json:"signing"`
	Until   time.Time   `json:"until,omitzero"`
}

func newMemberView(m *trust.Member) memberView {
	v := memberView{
		Name: m.Name, Kind: m.Kind, Revoked: m.Revoked, TradesWith: m.TradesWith, Readers: m.Readers, MustSign: m.MustSign,
		Limits: m.Limits, StandInFor: m.StandInFor, Hosted: m.Hosted,
	}
	if invitation := m.OpenInvitation(time.Now()); invitation != nil {
		v.InvitedUntil = invitation.Until
	}
	for _, key := range m.ValidKeys(time.Now()) {
		v.Keys = append(v.Keys, keyView{key.Signing, key.Until})
	}
	return v
}

func (v memberView) row() []string {
	state := "active"
	if v.Hosted {
		state = "hosted"
	}
	for _, key := range v.Keys {
		if !key.Until.IsZero() {
			state = "old key until " + cli.Time(key.Until)
		}
	}
	if !v.InvitedUntil.IsZero() {
		state = "invited until " + cli.Time(v.InvitedUntil)
	} else if len(v.Keys) == 0 {
		state = "no valid key"
	}
	if v.StandInFor != "" {
		state, v.TradesWith = "stand-in", []agreement.Party{v.StandInFor}
	}
	if v.Revoked {
		state = "revoked"
	}
	detail := ""
	switch v.Kind {
	case keys.Party:
		detail = fmt.Sprintf("max-open %d, max-bytes %s", v.Limits.Open, humanize.IBytes(uint64(v.Limits.Bytes)))
		if v.Limits.Rate > 0 {
			detail += fmt.Sprint(", max-rate ", v.Limits.Rate)
		}
		if v.MustSign {
			detail += ", must sign"
		}
	case keys.Topic:
		detail = "readers: " + cmp.Or(text.Join(v.Readers, ","), "none")
	case keys.Listener, keys.Operator:
	}
	return []string{string(v.Name), state, cmp.Or(text.Join(v.TradesWith, ","), "all"), detail}
}

func (m members) list() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the members of this kind",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := loadRegistry(m.folder())
			if err != nil {
				return err
			}
			var views []memberView
			for _, member := range r.Members {
				if member.Kind == m.kind {
					views = append(views, newMemberView(member))
				}
			}
			return cli.NewListing(cmd, memberView.row, "NAME", "STATE", "TRADES WITH", "DETAIL").Print(views)
		},
	}
}

func (p program) natsConfig() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "nats-config --data DIR",
		Short: "Print the accounts that an existing NATS needs for the members in DIR",
		Long: `Print the accounts that an existing NATS needs for the members in DIR. It holds no secret.

Include it in every server's configuration, and print and reload it after each change, also when an overlap has ended.
After adding a member, reload twice: nats-server starts a new account's imports only with the second reload.
Then run "synservice serve --server URL --data DIR".`,
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ns, err := p.Namespace()
			if err != nil {
				return err
			}
			r, err := loadRegistry(datadir.Folder(dir))
			if err != nil {
				return err
			}
			accounts := broker.Accounts(r, cmp.Or(ns, subject.Namespace(datadir.Folder(dir).Status().Namespace)), true)
			config := "# The servers also need TLS, and jetstream { sync_interval: always }.\n" + accounts
			return cli.Print(cmd, map[string]string{"config": config}, "%s", config)
		},
	}
	cmd.Flags().StringVar(&dir, "data", defaultData, "the hub's data `DIR`")
	return cmd
}
