package partnercmd

import (
	"errors"
	"iter"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/workflow/host"
)

// conversations returns the ended ones in order, and then the open ones, which thus end up last on the screen.
func conversations(ledger *conversation.Ledger, withEnded bool) iter.Seq2[*conversation.Conversation, error] {
	return func(yield func(*conversation.Conversation, error) bool) {
		if withEnded {
			for item, err := range ledger.Ended(0) {
				if !yield(item.Conversation, err) {
					return
				}
			}
		}
		ledger.Open()(yield)
	}
}

func (p *program) list() *cobra.Command {
	var state string
	var only protocol.Selector
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List this party's conversations, and what each waits for",
		Long:  `List this party's conversations. "partner status ID" shows the timeline of one, and --json has all timelines.`,
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := cli.ParseState(state)
			if err != nil {
				return err
			}
			return p.withLedger(cmd, func(_ session, ledger *conversation.Ledger) error {
				out := cli.NewListing(cmd, listRow, "ID", "PIP", "WITH", "STATE", "LAST STEP", "DETAIL")
				for c, err := range conversations(ledger, state != agreement.StateOpen) {
					if err == nil && (state == "" || c.State == state) && only.Selects(protocol.Ref(c.Ref)) {
						err = out.Add(newConversationView(c))
					}
					if err != nil {
						return err
					}
				}
				return out.Close()
			})
		},
	}
	cmd.Flags().StringVar(&state, "state", "", "only those that are `open|success|failure`")
	cli.AddSelector(cmd, &only)
	return cmd
}

func (p *program) withLedger(cmd *cobra.Command, use func(session, *conversation.Ledger) error) error {
	return p.withSession(func(s session) error {
		ledger, err := s.ledger(cmd.Context())
		if err != nil {
			return err
		}
		return use(s, ledger)
	})
}

func listRow(v conversationView) []string {
	const longestReason = 120
	with, detail := "from "+string(v.With), text.Clip(v.Reason, longestReason)
	if v.With == v.Responder {
		with = "to " + string(v.With)
	}
	switch {
	case v.Conflict != "":
		detail = "conflict: " + text.Clip(v.Conflict, longestReason)
	case v.Reported != "":
		detail = "reported with 0A1: " + text.Clip(v.Reported, longestReason)
	case v.Overruled:
		detail = "overruled: " + detail
	case v.Awaiting != "":
		detail = "waiting for " + awaiting(v.Conversation)
	}
	return []string{v.ID, string(v.PIP), with, stateOf(v.Conversation), cli.Time(v.Timeline[len(v.Timeline)-1].At), detail}
}

func (p *program) refused() *cobra.Command {
	return &cobra.Command{
		Use:   "refused",
		Short: "List the mail, the events and the commands that were refused, with the reasons",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withLedger(cmd, func(s session, ledger *conversation.Ledger) error {
				out := cli.NewRefusals(cmd)
				if kind := p.Kind(); kind == keys.Listener || kind == keys.Topic {
					return out.Stream(nil, ledger.Refused())
				}
				config := host.Config{Manager: s.config(slog.New(slog.DiscardHandler)), Existing: true}
				h, err := host.Open(cmd.Context(), s.Conn, config)
				if errors.Is(err, host.ErrNeverRan) {
					return out.Stream(nil, ledger.Refused())
				} else if err != nil {
					return err
				}
				defer func() { _ = h.Close() }() // it has only read
				return out.Stream(nil, ledger.Refused(), h.Refused(cmd.Context()))
			})
		},
	}
}
