package partnercmd

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/pip"
)

func (p *program) addConfigFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.configFile, "config", "", "YAML `FILE` with PIPs, counterparts, processes and handlers (SYN_CONFIG)")
}

func (p *program) policy() (*policy.Policy, error) {
	return policy.Load(cmp.Or(p.configFile, os.Getenv("SYN_CONFIG")))
}

func (p *program) catalogue() (*pip.Catalogue, error) {
	policy, err := p.policy()
	if err != nil {
		return nil, err
	}
	return policy.Catalogue, nil
}
