package partnercmd

import (
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
)

func (p *program) awaiting() *cobra.Command {
	return &cobra.Command{
		Use:   "awaiting",
		Short: "List the agreements that await this party's outcome",
		Long: `List the open agreements that name this party and lack its outcome. Answer each with "partner outcome", under the
same terms. Documents that await an answer are in "partner attention".`,
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withClient(func(s session) error {
				out := cli.NewListing(cmd, func(a agreement.Status) []string {
					return []string{a.ID, text.Join(a.Parties, ","), a.Scope, string(a.Rule), cli.Time(a.Deadline)}
				}, "ID", "PARTIES", "SCOPE", "RULE", "DEADLINE")
				return out.Stream(nil, s.client.Awaiting(cmd.Context()))
			})
		},
	}
}
