package partnercmd

import (
	"context"
	"errors"
	"iter"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/workflow/host"
)

func (s session) ledger(ctx context.Context) (*conversation.Ledger, error) {
	ctx, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	return conversation.Read(ctx, s.Conn, s.config(slog.New(slog.DiscardHandler)))
}

// conversations yields the ended ones in order, and then the open ones, which are thus the last on the screen.
func conversations(ledger *conversation.Ledger, state agreement.State) iter.Seq2[*conversation.Conversation, error] {
	return func(yield func(*conversation.Conversation, error) bool) {
		offer := func(c *conversation.Conversation, err error) bool {
			return err == nil && state != "" && c.State != state || yield(c, err)
		}
		if state != agreement.StateOpen {
			for item, err := range ledger.Ended(0) {
				if !offer(item.Conversation, err) {
					return
				}
			}
		}
		ledger.Open()(offer)
	}
}

func (p *program) list() *cobra.Command {
	var state string
	var only protocol.Selector
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List this party's conversations, and what each waits for",
		Long:  `List this party's conversations. "partner status ID" shows one's timeline, and --json has all timelines.`,
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := cli.ParseState(state)
			if err != nil {
				return err
			}
			return p.withLedger(cmd, func(ledger *conversation.Ledger) error {
				out := cli.NewListing(cmd, listRow, "ID", "PIP", "WITH", "STATE", "LAST STEP", "DETAIL")
				for c, err := range conversations(ledger, state) {
					if err == nil && only.Selects(protocol.Ref(c.Ref)) {
						err = out.Add(newView(c))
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

func (p *program) withLedger(cmd *cobra.Command, use func(*conversation.Ledger) error) error {
	s, err := p.connect()
	if err != nil {
		return err
	}
	defer s.Close()
	ledger, err := s.ledger(cmd.Context())
	if err != nil {
		return err
	}
	return use(ledger)
}

func listRow(v view) []string {
	const longestReason = 120
	with, detail := "from "+string(v.With), text.Clip(v.Reason, longestReason)
	if v.With == v.Responder {
		with = "to " + string(v.With)
	}
	switch {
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
		Short: "List the mail, the events and the commands that were not obeyed, with the reasons",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := p.connect()
			if err != nil {
				return err
			}
			defer s.Close()
			ledger, err := s.ledger(cmd.Context())
			if err != nil {
				return err
			}
			lists := []iter.Seq2[*agreement.Refusal, error]{ledger.Refused()}
			if kind := p.Kind(); kind != trust.Listener && kind != trust.Topic {
				h, err := host.Open(cmd.Context(), s.Conn, host.Config{Manager: s.config(slog.New(slog.DiscardHandler)), Existing: true})
				if err != nil && !errors.Is(err, host.ErrNeverRan) {
					return err
				} else if err == nil {
					defer func() { _ = h.Close() }() // it has only read
					lists = append(lists, h.Refused(cmd.Context()))
				}
			}
			return cli.NewRefusals(cmd).Stream(nil, lists...)
		},
	}
}
