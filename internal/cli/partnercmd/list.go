package partnercmd

import (
	"cmp"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/pip"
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

type listFlags struct {
	state, kind string
	days        periodFlags
	only        protocol.Selector
}

func (p *program) list() *cobra.Command {
	var f listFlags
	cmd := &cobra.Command{
		Use:   "list [ID]",
		Short: "List this party's conversations, and what each waits for",
		Long: `List this party's conversations. "partner status ID" shows the timeline of one, and --json has all timelines.
With an id or a document's number, it lists those that have it, and for an order the documents that refer to it.`,
		Args: cli.FilterArgs("ID", cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			state, keep, err := f.filter()
			if err != nil {
				return err
			}
			return p.withLedger(cmd, func(_ session, ledger *conversation.Ledger) error {
				all := conversations(ledger, state != agreement.StateOpen)
				if len(args) > 0 {
					all = search(ledger, args[0])
				}
				out := cli.NewListing(cmd, listRow, "ID", "PIP", "WITH", "STATE", "LAST STEP", "DOCUMENT", "DETAIL")
				for c, err := range all {
					if err == nil && keep(c) {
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
	cmd.Flags().StringVar(&f.state, "state", "", "only those that are `open|success|failure`")
	cmd.Flags().StringVar(&f.kind, "kind", "", "only documents of this `KIND`, such as invoice or credit-note")
	f.days.add(cmd)
	cli.AddSelector(cmd, &f.only)
	return cmd
}

func (f listFlags) filter() (state agreement.State, keep func(*conversation.Conversation) bool, err error) {
	var kind pip.Kind
	if f.kind != "" {
		if kind, err = pip.ParseKind(f.kind); err != nil {
			return "", nil, cli.ExitUsage.With(err)
		}
	}
	state, stateErr := cli.ParseState(f.state)
	days, err := f.days.parse()
	return state, func(c *conversation.Conversation) bool {
		return cmp.Or(state, c.State) == c.State && cmp.Or(kind, c.Kind) == c.Kind && days.Has(c) &&
			f.only.Selects(protocol.Ref(c.Ref))
	}, cmp.Or(stateErr, err)
}

func search(ledger *conversation.Ledger, name string) iter.Seq2[*conversation.Conversation, error] {
	return func(yield func(*conversation.Conversation, error) bool) {
		found, err := ledger.Search(name)
		if err != nil {
			yield(nil, err)
		}
		for _, c := range found {
			if !yield(c, nil) {
				return
			}
		}
	}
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
	detail := text.Clip(v.Reason, longestReason)
	switch {
	case v.Conflict != "":
		detail = "conflict: " + text.Clip(v.Conflict, longestReason)
	case v.Reported != "":
		detail = "reported with 0A1: " + text.Clip(v.Reported, longestReason)
	case v.Overruled && v.Inferred == "": // a bridge's sender always says success first
		detail = "overruled: " + detail
	case v.Awaiting != "":
		detail = "waiting for " + awaiting(v.Conversation)
	}
	if marks := marksOf(v.Conversation); marks != "" {
		detail = strings.TrimSuffix(marks+": "+detail, ": ")
	}
	last := cli.Time(v.Timeline[len(v.Timeline)-1].At)
	return []string{v.ID, string(v.PIP), directionOf(v.Conversation), stateOf(v.Conversation), last, titleOf(v.Header), detail}
}

func directionOf(c *conversation.Conversation) string {
	if c.With == c.Responder {
		return "to " + string(c.With)
	}
	return "from " + string(c.With)
}

func titleOf(h pip.Header) string { return strings.TrimSpace(h.Kind.Title() + " " + h.Number) }

func marksOf(c *conversation.Conversation) string {
	var marks []string
	if c.RetriedAs != "" {
		marks = append(marks, "retried as "+c.RetriedAs)
	}
	if c.DuplicateOf != "" {
		marks = append(marks, "duplicate of "+c.DuplicateOf)
	}
	if c.Inferred != "" {
		marks = append(marks, "inferred")
	}
	return strings.Join(marks, ", ")
}

func (p *program) refused() *cobra.Command {
	return &cobra.Command{
		Use:   "refused",
		Short: "List the mail, the events and the commands that were refused, with the reasons",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withLedger(cmd, func(s session, ledger *conversation.Ledger) error {
				out := cli.NewRefusals(cmd)
				return p.withExistingEngine(cmd.Context(), s, func(h *host.Host) error {
					if h == nil {
						return out.Stream(nil, ledger.Refused())
					}
					return out.Stream(nil, ledger.Refused(), h.Refused(cmd.Context()))
				})
			})
		},
	}
}
