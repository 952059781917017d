package partnercmd

import (
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/partner"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/host"
)

func (p *program) worker() *cobra.Command {
	var named []string
	var slots, inline int
	cmd := &cobra.Command{
		Use:   "worker --handler NAME=COMMAND",
		Short: "Take the calls of this party's processes from their queue",
		Long: `Take calls from this party's engine, and run them with the handlers of --handler and of --config.
A worker keeps no state: start as many as you like, anywhere.
If one sends no heartbeat for two seconds, its calls go to another.

A command runs through sh or cmd.exe, with the input on stdin, and SYN_HANDLER, SYN_TASK, SYN_ID and SYN_KEY set. Its stdout is
the output, in JSON. Exit 3 fails the task, with stderr as the reason. Any other fault is tried again.`,
		Example: "  partner worker --party seller --handler check=./check.sh --slots 4",
		Args:    cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := p.policy()
			if err != nil {
				return err
			}
			for _, pair := range named {
				written, line, _ := strings.Cut(pair, "=")
				if strings.TrimSpace(line) == "" {
					return cli.Usagef("--handler %.70q is not NAME=COMMAND", pair)
				}
				name, err := calls.ParseName(written)
				if err != nil {
					return cli.Usagef("--handler: %v", err)
				}
				config.Engine.SetCommand(name, line)
			}
			if len(config.Engine.Handlers) == 0 {
				return hint.Wrap(cli.Usagef("the worker has no handler"), "pass --handler NAME=COMMAND, or a --config with handlers")
			}
			if slots < 1 || slots > calls.MaxSlots {
				return cli.Usagef("--slots must be from 1 to %d", calls.MaxSlots)
			}
			return p.withPartySession(func(s session) error {
				w := &calls.Worker{Slots: slots, Inline: inline, Log: p.Logger(cmd, slog.LevelInfo)}
				w.Handlers, _ = partner.Handlers(config.Engine.Handlers)
				w.Ready = func() {
					names := strings.Join(slices.Sorted(maps.Keys(w.Handlers)), ",")
					w.Log.Info("ready", "party", s.party, "handlers", names, "slots", slots)
				}
				return host.Work(cmd.Context(), s.Conn, s.config(w.Log), w)
			})
		},
	}
	cmd.Flags().StringArrayVar(&named, "handler", nil, "a handler, as `NAME=COMMAND`; may be repeated")
	cmd.Flags().IntVar(&slots, "slots", 1, "how many calls it takes at once")
	cmd.Flags().IntVar(&inline, "inline", calls.InlineBytes,
		"store outputs of more `BYTES` by reference; expressions cannot look inside those")
	return p.addConfigFlag(cmd)
}
