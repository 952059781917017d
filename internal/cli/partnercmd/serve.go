package partnercmd

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/partner"
	"github.com/synservice/synservice/pip"
)

func (p *program) serve() *cobra.Command {
	var config partner.Config
	var rules []string
	var address string
	var open bool
	cmd := &cobra.Command{
		Use:   "serve --dir DIR",
		Short: "Run this party's manager, and exchange documents through folders or a command",
		Long: `Run this party's manager. Under DIR, each as <party>/<pip>/<id>.<ext>:

  outbox/             drop a document here to send it
  pending/            requests that await an answer; withdrawn if the conversation fails
  respond/, reject/   drop the response, or the reason, under the request's name
  agreed/             received documents, once the result is success, and nothing else
  sent/, failed/      own documents that were agreed; whatever failed, with the reason beside it

--exec runs through "sh -c", with the received document on stdin, and SYN_SENDER, SYN_PIP and SYN_ID set.
Exit 0 accepts it, and for a two-action request stdout is the response. Exit 3 rejects it, with stderr as the
reason. Anything else is a passing fault, and is tried again. The document is not agreed yet: act on agreed/.`,
		Example: "  partner serve --party seller --dir seller --exec ./confirm.sh",
		Args:    cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Rules, err = pip.ParseRuleSets(rules...); err != nil {
				return cli.ExitUsage.With(err)
			}
			if config.Policy, err = p.policy(); err != nil {
				return err
			}
			if _, err := p.partyIdentity(); err != nil {
				return err
			}
			if address != "" {
				if err := cli.CheckLoopback("http", address); err != nil && !open {
					return err
				}
				if config.Token, err = p.token(); err != nil {
					return err
				}
				if config.HTTP, err = cli.Listen(cmd.Context(), address); err != nil {
					return err
				}
			}
			return p.withSession(func(s session) error {
				config.Manager = s.config(p.Logger(cmd, slog.LevelInfo))
				config.Policy.LogSenders(config.Manager.Logger)
				return partner.Serve(cmd.Context(), s.Conn, config)
			})
		},
	}
	cmd.Flags().StringVar(&config.Dir, "dir", "", "the `DIR` that holds the folders")
	cmd.Flags().StringVar(&config.Exec, "exec", "", "`COMMAND` that validates each received document, and responds")
	cmd.Flags().StringSliceVar(&rules, "rules", nil, "rule `SETS` that received documents must pass")
	cmd.Flags().StringVar(&address, "http", "", "`HOST:PORT` for the console, the JSON API, Wf-XML, /healthz and /readyz")
	cmd.Flags().BoolVar(&open, cli.OpenFlag, false, "let --http listen beyond loopback")
	cli.AllowEmpty(cmd, "rules", "http")
	cli.Require(cmd, "dir")
	return p.addConfigFlag(cmd)
}

// token returns the HTTP token in the credentials file, or "" if there is no file, or only a plain NATS one.
func (p *program) token() (string, error) {
	if creds, err := p.Credentials(); err != nil || creds == nil {
		return "", err
	}
	file, err := p.ReadCreds()
	if err != nil {
		return "", err
	}
	return file.Connect.Token(), nil
}
