// Package operator holds the commands of the synservice program.
package operator

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/demo"
	"github.com/synservice/synservice/internal/subject"
	"github.com/synservice/synservice/internal/wire"
)

type program struct{ *cli.Globals }

// Command returns the program.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:   "synservice",
		Short: "One agreed result for firms that exchange documents",
		Long: `The SynService combines the parties' outcomes into one result, and gives it to all of them.

"synservice demo" shows what that is for. Parties take part with the partner program.`,
	}
	p := program{cli.AddGlobals(root)}
	root.AddCommand(p.demo(), p.serve(), p.status(), p.list(), p.refused(), p.audit(), p.backup(), p.restore(), p.resume(), p.repair(), cli.HealthCommand())
	return root
}

func (p program) demo() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Run a purchase and two faults on a hub of its own",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return demo.Run(cmd.Context(), cmd.OutOrStdout(), p.JSON)
		},
	}
}

// A desk asks a running service the operator's questions.
type desk struct {
	*nats.Conn
	ns subject.Namespace
}

func (p program) desk() (desk, error) {
	ns, err := p.Namespace()
	if err != nil {
		return desk{}, err
	}
	nc, err := p.Connect("synservice operator")
	return desk{nc, ns}, err
}

func ask[Request, Answer any](ctx context.Context, d desk, q wire.Question[Request, Answer], request Request) (Answer, error) {
	return q.Insist(ctx, d.Conn, d.ns.Operator(string(q)), request)
}
