package hubcmd

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/wire/subject"
)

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
			accounts, err := broker.Accounts(r, cmp.Or(ns, subject.Namespace(datadir.Folder(dir).Note().Namespace)), true)
			if err != nil {
				return err
			}
			config := "# The servers also need TLS, and jetstream { sync_interval: always }.\n" + accounts
			return cli.Print(cmd, map[string]string{"config": config}, "%s", config)
		},
	}
	cmd.Flags().StringVar(&dir, "data", defaultData, "the hub's data `DIR`")
	return cmd
}
