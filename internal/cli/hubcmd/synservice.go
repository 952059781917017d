// Package hubcmd holds the commands of the synservice program.
package hubcmd

import (
	"net"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/cli/demo"
	"github.com/synservice/synservice/internal/wire/keys"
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
	cli.AddGroup(root, "Run", p.demo(), p.serve(), cli.HealthCommand(cli.DefaultHTTP), p.bench())
	cli.AddGroup(root, "Inspect", p.status(), p.list(), p.refused(), p.audit())
	cli.AddGroup(root, "Members",
		p.members(keys.Party, "Add, list, rotate and revoke parties"),
		p.members(keys.Listener, "Manage listeners, which get results and submit no outcomes"),
		p.members(keys.Topic, "Manage topics, whose results several members may read"),
		p.members(keys.Operator, "Manage operators, who may do anything"),
		p.keys(), p.token(), p.changes(),
		p.webhook(), p.natsConfig(),
	)
	cli.AddGroup(root, "Recover", p.backup(), p.restore(), p.epoch(), p.resume(), p.repair())
	return root
}

func (p program) demo() *cobra.Command {
	var keep bool
	var address string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a purchase and two faults on a hub of its own",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var l net.Listener
			switch {
			case !keep && cmd.Flags().Changed("http"):
				return cli.Usagef("--http needs --keep")
			case !cli.IsLoopback(address):
				return cli.Usagef("--http %q: the demo has no credentials, so name a loopback address, such as %s",
					address, cli.DefaultHTTP)
			case keep:
				if l, err = cli.Listen(cmd.Context(), address); err != nil {
					return err
				}
			}
			return demo.Run(cmd.Context(), cmd.OutOrStdout(), p.JSON, l)
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "then serve the consoles on the demo's data, until interrupted")
	cmd.Flags().StringVar(&address, "http", "127.0.0.1:0", "`HOST:PORT` of the hub's console; port 0 picks a free one")
	return cmd
}
