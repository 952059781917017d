// Package partnercmd holds the commands of the partner program.
package partnercmd

import (
	"cmp"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/partner/policy"
)

// storeWait bounds the time without progress until input is stored. It is longer than an election in a cluster.
const storeWait = 30 * time.Second

type program struct {
	*cli.Globals
	party, configFile, sealKeys string
	// tiePolicy is set by "object tie", the only command that runs no process and needs the configuration in its engine.
	tiePolicy *policy.Policy
}

// Command returns the program.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:   "partner",
		Short: "Take part in agreements and conversations, for one party",
		Long: `Take part in agreements and conversations, for one party.

Exit codes: 0 agreed success, or done; 3 agreed failure, or an invalid document;
4 stored, and no result yet; 1 any other error; 2 wrong usage.`,
	}
	p := &program{Globals: cli.AddGlobals(root)}
	root.PersistentFlags().StringVar(&p.party, "party", "", "this party's or listener's `NAME` (SYN_PARTY; default: the one in --creds)")
	root.PersistentFlags().StringVar(&p.sealKeys, "seal-keys", "",
		"`DIR` with the keys for sealed documents (SYN_SEAL_KEYS; default: PARTY.seal beside the file of --creds)")
	cli.AddGroup(root, "Agreements", p.outcome(), p.watch(), p.status(), p.awaiting(), p.reconcile())
	cli.AddGroup(root, "Conversations",
		configure(), p.send(), p.serve(), p.attention(), p.list(), p.withdraw(), p.refused(), p.validate(),
		p.pips(), p.rehearse(), p.seal(), p.bridge(), cli.HealthCommand(""))
	cli.AddGroup(root, "Evidence", p.evidence(), p.verify(), p.keys(), p.reinstate())
	cli.AddGroup(root, "Access", p.join(), p.token(), hashPassword())
	cli.AddGroup(root, "Processes and objects", p.process(), p.task(), p.worker(), p.pattern(), p.object())
	return root
}

func group(use, short, long string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Long: long}
	cmd.AddCommand(commands...)
	return cmd
}

func (p *program) addConfigFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&p.configFile, "config", "", "YAML `FILE` with PIPs, counterparts, processes and handlers (SYN_CONFIG)")
	return cmd
}

func (p *program) configName() string { return cmp.Or(p.configFile, os.Getenv("SYN_CONFIG")) }

func (p *program) policy() (*policy.Policy, error) { return policy.Load(p.configName()) }

func (p *program) policyWithoutSecrets() (*policy.Policy, error) {
	return policy.LoadWithoutSecrets(p.configName())
}
