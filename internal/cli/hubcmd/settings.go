package hubcmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

var (
	// accountFlags change the broker's accounts. The service enforces the other settings by itself.
	accountFlags = []string{"trades-with", "readers", "max-connections"}
	settingFlags = append([]string{"must-sign", "max-open", "max-bytes"}, accountFlags...)
)

// settings are the flags of add and set. Only those that are given change anything.
type settings struct {
	tradesWith, readers []string
	mustSign            bool
	open, connections   uint32
	bytes               string
}

func (s *settings) add(cmd *cobra.Command, kind trust.Kind) {
	flags, usual := cmd.Flags(), trust.DefaultLimits
	if kind == trust.Operator {
		return
	}
	flags.StringSliceVar(&s.tradesWith, "trades-with", nil, `the only `+"`PARTIES`"+` that it deals with; "" for all, which is the default`)
	cli.AllowEmpty(cmd, "trades-with")
	flags.Uint32Var(&s.connections, "max-connections", uint32(usual.Connections), "`N` at once; 0 for no limit")
	if kind == trust.Topic {
		flags.StringSliceVar(&s.readers, "readers", nil, "the parties and listeners that may read it, by `NAMES`")
		cli.AllowEmpty(cmd, "readers")
	}
	if kind == trust.Party {
		flags.BoolVar(&s.mustSign, "must-sign", false, "refuse its outcomes unless they are signed")
		flags.Uint32Var(&s.open, "max-open", uint32(usual.Open), "`N` agreements that it has opened and that have no result; 0 for no limit")
		flags.StringVar(&s.bytes, "max-bytes", humanize.IBytes(uint64(usual.Bytes)), "`SIZE` of each of its mailbox, journal and document store; 0 for no limit")
	}
}

func (s *settings) apply(cmd *cobra.Command, r *trust.Registry, m *trust.Member) (err error) {
	given := cmd.Flags().Changed
	if given("trades-with") {
		if m.TradesWith, err = known(cmd, r, s.tradesWith); err != nil {
			return err
		}
	}
	if given("readers") {
		if m.Readers, err = known(cmd, r, s.readers); err != nil {
			return err
		}
	}
	if given("max-bytes") {
		if m.Limits.Bytes, err = parseMaxBytes(s.bytes); err != nil {
			return err
		}
	}
	if given("must-sign") {
		m.MustSign = s.mustSign
	}
	if given("max-open") {
		m.Limits.Open = int(s.open)
	}
	if given("max-connections") {
		m.Limits.Connections = int(s.connections)
	}
	return nil
}

func parseMaxBytes(written string) (int64, error) {
	bytes, err := humanize.ParseBytes(written)
	if err != nil || bytes != 0 && bytes < hub.MinStreamBytes || bytes > 1<<50 {
		return 0, cli.Usagef("--max-bytes %.40q must be 0, or a size of at least 4MiB, such as 16GiB", written)
	}
	return int64(bytes), nil
}

// known checks names. One that is not added yet may be meant, so it only warns of that.
func known(cmd *cobra.Command, r *trust.Registry, written []string) (names []agreement.Party, err error) {
	for _, w := range written {
		name, err := agreement.ParseParty(w)
		if err != nil {
			return nil, cli.ExitUsage.With(err)
		}
		names = append(names, name)
		if r.Find(name) == nil {
			cmd.PrintErrf("warning: %s has not been added\n", name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// withScheme makes a bare address demand TLS.
func withScheme(urls string) string {
	list := strings.FieldsFunc(urls, func(r rune) bool { return r == ',' || r == ' ' || r < ' ' })
	for i, url := range list {
		if !strings.Contains(url, "://") {
			list[i] = "tls://" + url
		}
	}
	return strings.Join(list, ",")
}

type memberView struct {
	Name       agreement.Party   `json:"name"`
	Kind       trust.Kind        `json:"kind"`
	Revoked    bool              `json:"revoked"`
	Keys       []keyView         `json:"keys"`
	TradesWith []agreement.Party `json:"trades_with"`
	Readers    []agreement.Party `json:"readers,omitempty"`
	MustSign   bool              `json:"must_sign"`
	Limits     trust.Limits      `json:"limits"`
	// ReloadNeeded means that the change just made is not in force until an existing NATS has reloaded its accounts.
	ReloadNeeded bool `json:"reload_needed,omitzero"`
}

type keyView struct {
	Signing keys.Public `json:"signing"`
	Until   time.Time   `json:"until,omitzero"`
}

func view(m *trust.Member) memberView {
	v := memberView{m.Name, m.Kind, m.Revoked, nil, m.TradesWith, m.Readers, m.MustSign, m.Limits, false}
	for _, key := range m.ValidKeys(time.Now()) {
		v.Keys = append(v.Keys, keyView{key.Signing, key.Until})
	}
	return v
}

func (v memberView) row() []string {
	state := "active"
	for _, key := range v.Keys {
		if !key.Until.IsZero() {
			state = "old key until " + cli.Time(key.Until)
		}
	}
	if v.Revoked {
		state = "revoked"
	}
	detail := ""
	switch v.Kind {
	case trust.Party:
		detail = fmt.Sprintf("max-open %d, max-bytes %s", v.Limits.Open, humanize.IBytes(uint64(v.Limits.Bytes)))
		if v.MustSign {
			detail += ", must sign"
		}
	case trust.Topic:
		detail = "readers: " + cmp.Or(text.Join(v.Readers, ","), "none")
	case trust.Listener, trust.Operator:
	}
	return []string{string(v.Name), state, cmp.Or(text.Join(v.TradesWith, ","), "all"), detail}
}

func (m members) list() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List them",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := existing(m.folder())
			if err != nil {
				return err
			}
			out := cli.NewListing(cmd, m.JSON, []string{"NAME", "STATE", "TRADES WITH", "DETAIL"}, memberView.row)
			for _, member := range r.Members {
				if member.Kind != m.kind {
					continue
				}
				if err := out.Add(view(member)); err != nil {
					return err
				}
			}
			return out.Close()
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
			r, err := existing(datadir.Folder(dir))
			if err != nil {
				return err
			}
			accounts, err := broker.Accounts(r, cmp.Or(ns, subject.Namespace(datadir.Folder(dir).Note().Namespace)), true)
			if err != nil {
				return err
			}
			config := "# The servers also need TLS, and jetstream { sync_interval: always }.\n" + accounts
			return say(p, cmd, map[string]string{"config": config}, "%s", config)
		},
	}
	cmd.Flags().StringVar(&dir, "data", defaultData, "the hub's data `DIR`")
	return cmd
}
