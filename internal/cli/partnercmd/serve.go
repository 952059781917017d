package partnercmd

import (
	"cmp"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/partner"
	"github.com/synservice/synservice/internal/wire/keys"
)

func (p *program) serve() *cobra.Command {
	var config partner.Config
	var rules ruleFlags
	var notify []string
	var address, bridgeAddress string
	var open bool
	cmd := &cobra.Command{
		Use:   "serve --dir DIR",
		Short: "Run this party's manager, and exchange documents through folders or a command",
		Long: `Run this party's manager. Under DIR, each as <party>/<pip>/<id>.<ext>:

  outbox/             drop a document here to send it
  retry/              drop the same or a corrected document here, to try a failed one again
  pending/            documents that await an answer; withdrawn if the conversation fails
  respond/, reject/   drop the response, or the reason, under the request's name. Any file in respond/ accepts an invoice
  agreed/             received documents, once the result is success, and nothing else
  sent/, failed/      own documents that were agreed; whatever failed, with the reason beside it

--exec runs through sh or cmd.exe, with the received document on stdin, and SYN_SENDER, SYN_PIP and SYN_ID set.
Exit 0 accepts it, and for a two-action request stdout is the response. Exit 3 rejects it, with stderr as the
reason. Exit 202 leaves it in pending/ for a person. Anything else is a passing fault, and is tried again.
The document is not agreed yet: act on agreed/, or in --on-agreed.

--on-agreed, --on-sent and --on-failed run likewise, or post to a URL, at least once and until they succeed.
SYN_KEY, or the header Idempotency-Key, is the same for each repeat.`,
		Example: "  partner serve --party seller --dir seller --exec ./confirm.sh",
		Args:    cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Rules, err = rules.sets(); err != nil {
				return err
			}
			if err := checkServe(&config, notify); err != nil {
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
				if config.Key, err = p.connectKey(); err != nil {
					return err
				}
				if config.HTTP, err = cli.Listen(cmd.Context(), address); err != nil {
					return err
				}
			}
			if config.Bridge, err = listenForBridge(cmd, config.Policy, bridgeAddress); err != nil {
				return err
			}
			return p.withSession(func(s session) error {
				config.Manager = s.config(p.Logger(cmd, slog.LevelInfo))
				config.Policy.LogSenders(config.Manager.Logger)
				config.Policy.LogPlainPasswords(config.Manager.Logger)
				return partner.Serve(cmd.Context(), s.Conn, config)
			})
		},
	}
	cmd.Flags().StringVar(&config.Dir, "dir", "", "the `DIR` that holds the folders")
	cmd.Flags().StringVar(&config.Exec, "exec", "", "`COMMAND` that validates each received document, and responds")
	rules.add(cmd, "received documents")
	cmd.Flags().StringVar((*string)(&config.OnAgreed), "on-agreed", "", "`COMMAND` or URL for each received document once agreed")
	cmd.Flags().StringVar((*string)(&config.OnSent), "on-sent", "", "`COMMAND` or URL that gets each own document once agreed")
	cmd.Flags().StringVar((*string)(&config.OnFailed), "on-failed", "", "`COMMAND` or URL that gets the request of each failure")
	cmd.Flags().StringSliceVar(&notify, "notify", nil, "`LISTENERS` that get the result of each conversation that is received")
	cmd.Flags().StringVar(&address, "http", "",
		"`HOST:PORT` for the console, the JSON API, Wf-XML, /metrics, /healthz and /readyz")
	cmd.Flags().BoolVar(&open, cli.OpenFlag, false, "let --http listen beyond loopback")
	cmd.Flags().StringVar(&bridgeAddress, "bridge", "",
		"`HOST:PORT` at which other firms post to /as2 and /rnif; it serves nothing else")
	cli.AllowEmpty(cmd, "http", "bridge")
	cli.Require(cmd, "dir")
	return p.addConfigFlag(cmd)
}

func checkServe(config *partner.Config, notify []string) error {
	for _, name := range parties(notify) {
		listener, err := agreement.ParseParty(string(name))
		if err != nil {
			return fmt.Errorf("--notify: %w", err)
		}
		config.Notify = append(config.Notify, listener)
	}
	return cmp.Or(config.OnAgreed.Check(), config.OnSent.Check(), config.OnFailed.Check())
}

// connectKey returns the key that tokens are made from, or nil if there is no credentials file, or only a plain NATS one.
func (p *program) connectKey() (*keys.Secret, error) {
	if creds, err := p.Credentials(); err != nil || creds == nil {
		return nil, err
	}
	file, err := p.ReadCreds()
	return file.Connect, err
}
