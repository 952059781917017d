package hubcmd

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
)

var (
	// accountFlags change the broker's accounts. The service enforces the other settings by itself.
	accountFlags = []string{"trades-with", "readers", "max-connections"}
	settingFlags = append([]string{"hosted", "must-sign", "max-open", "max-bytes", "max-rate"}, accountFlags...)
)

// settings are the flags of add and set. Only those that are given change anything.
type settings struct {
	tradesWith, readers []string
	mustSign, hosted    bool
	open, connections   uint32
	rate                uint32
	bytes               string
}

func (s *settings) add(cmd *cobra.Command, kind keys.Kind) {
	flags, defaults := cmd.Flags(), trust.DefaultLimits
	if kind == keys.Operator {
		return
	}
	flags.StringSliceVar(&s.tradesWith, "trades-with", nil, "the only `PARTIES` that it deals with; \"\" for all, the default")
	cli.AllowEmpty(cmd, "trades-with")
	flags.Uint32Var(&s.connections, "max-connections", uint32(defaults.Connections), "at most `N` connections; 0 for no limit")
	if kind == keys.Topic {
		flags.StringSliceVar(&s.readers, "readers", nil, "`NAMES` of the parties and listeners that may read it")
		cli.AllowEmpty(cmd, "readers")
	}
	if kind == keys.Party {
		flags.BoolVar(&s.hosted, "hosted", false, `run its manager here until it runs "partner serve"; stop that first`)
		flags.BoolVar(&s.mustSign, "must-sign", false, "refuse its outcomes unless they are signed")
		flags.Uint32Var(&s.open, "max-open", uint32(defaults.Open), "at most `N` open agreements that it began; 0 for no limit")
		flags.Uint32Var(&s.rate, "max-rate", 0, "at most `N` new agreements, conversations and events a second; 0 for no limit")
		flags.StringVar(&s.bytes, "max-bytes", humanize.IBytes(uint64(defaults.Bytes)),
			"`SIZE` of each of its streams; 0 for no limit")
	}
}

func (s *settings) apply(cmd *cobra.Command, r *trust.Registry, m *trust.Member) (err error) {
	given := cmd.Flags().Changed
	if given("trades-with") {
		if m.TradesWith, err = memberNames(cmd, r, s.tradesWith); err != nil {
			return err
		}
	}
	if given("readers") {
		if m.Readers, err = memberNames(cmd, r, s.readers); err != nil {
			return err
		}
	}
	if given("max-bytes") {
		if m.Limits.Bytes, err = parseMaxBytes(s.bytes); err != nil {
			return err
		}
	}
	if given("hosted") {
		if s.hosted && m.StandInFor != "" {
			return cli.Usagef("%s is a stand-in, which its party's bridge runs", m.Name)
		}
		m.Hosted, m.WasHosted = s.hosted, m.WasHosted || s.hosted
	}
	if given("must-sign") {
		m.MustSign = s.mustSign
	}
	if given("max-open") {
		m.Limits.Open = int(s.open)
	}
	if given("max-rate") {
		m.Limits.Rate = int(s.rate)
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

// memberNames parses a list of names. It only warns of an unknown one, which may be added later.
func memberNames(cmd *cobra.Command, r *trust.Registry, written []string) (names []agreement.Party, err error) {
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

// setStandIn makes a member a stand-in for a party or, without a name, a party of its own.
func setStandIn(r *trust.Registry, m *trust.Member, written string) error {
	if written == "" {
		m.StandInFor, m.StoodInFor = "", cmp.Or(m.StandInFor, m.StoodInFor)
		return nil
	}
	name, err := agreement.ParseParty(written)
	if err != nil {
		return cli.ExitUsage.With(err)
	}
	owner, err := trust.Lookup(r.Find).Party(name)
	switch {
	case err != nil || owner.StandInFor != "" || owner == m:
		return hint.Wrap(fmt.Errorf("%s is not a party that could run a bridge", name), "add that party first")
	case m.StandInFor != name && (m.StandInFor != "" || len(m.Keys) > 0):
		return hint.Wrap(fmt.Errorf("%s has a history, which %s could then read", m.Name, name), "choose another name")
	}
	m.StandInFor = name
	return nil
}
