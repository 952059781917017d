package partnercmd

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/pip"
)

// A conversationView is a conversation with the fields that a result has too, so that scripts can read both alike.
type conversationView struct {
	*conversation.Conversation
	Parties []agreement.Party `json:"parties"`
	Verdict agreement.Verdict `json:"result,omitzero"`
}

func newConversationView(c *conversation.Conversation) conversationView {
	v := conversationView{Conversation: c, Parties: []agreement.Party{c.Initiator, c.Responder}}
	slices.Sort(v.Parties)
	if c.State != agreement.StateOpen {
		v.Verdict = agreement.Verdict(c.State)
	}
	return v
}

func (p *program) status() *cobra.Command {
	var document string
	var only protocol.Selector
	cmd := &cobra.Command{
		Use:   "status ID",
		Short: "Show this party's conversations and agreements with an id, step by step",
		Args:  cli.Args("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := agreement.ParseID(args[0])
			if err != nil {
				return cli.ExitUsage.With(err)
			}
			if document != "" && document != pip.Request.String() && document != pip.Response.String() {
				return cli.Usagef("--document must be request or response")
			}
			return p.withClient(func(s session) error { return p.runStatus(cmd, s, id, only, document) })
		},
	}
	cmd.Flags().StringVar(&document, "document", "", "print the `request|response` itself, whether or not it is agreed")
	cli.AddSelector(cmd, &only)
	return cmd
}

func (p *program) runStatus(cmd *cobra.Command, s session, id string, only protocol.Selector, document string) error {
	conversations, agreements, err := find(cmd, s, id)
	if err != nil {
		return err
	}
	found := len(conversations) + len(agreements)
	excluded := func(c *conversation.Conversation) bool { return !only.Selects(protocol.Ref(c.Ref)) }
	conversations = slices.DeleteFunc(conversations, excluded)
	agreements = slices.DeleteFunc(agreements, func(a agreement.Status) bool { return !only.SelectsTerms(a.Terms) })
	switch {
	case found == 0:
		return hint.Wrap(fmt.Errorf("%s has no conversation or agreement with the id %q", s.party, id),
			`check --party; "partner list" shows the conversations`)
	case len(conversations)+len(agreements) == 0:
		return cli.NoneSelected(id, found)
	case document != "":
		return printDocument(cmd, conversations, document)
	}
	return p.printStatus(cmd.OutOrStdout(), conversations, agreements)
}

// find returns the party's conversations with an id, and its agreements that belong to none of them.
func find(cmd *cobra.Command, s session, id string) ([]*conversation.Conversation, []agreement.Status, error) {
	ctx, cancel := link.WithIdleTimeout(cmd.Context(), s.Conn, storeWait)
	defer cancel()
	agreements, serviceErr := s.client.Status(ctx, id)
	ledger, err := s.ledger(ctx)
	if err != nil {
		return nil, nil, errors.Join(serviceErr, err)
	}
	conversations, err := ledger.Find(id)
	if err != nil || len(conversations) == 0 {
		return nil, agreements, errors.Join(err, serviceErr)
	}
	if serviceErr != nil {
		cmd.PrintErrln("warning: this is the party's own record only:", serviceErr)
	}
	for _, c := range conversations {
		agreements = slices.DeleteFunc(agreements, func(a agreement.Status) bool { return isSyncOf(c, a.Terms) })
	}
	return conversations, agreements, nil
}

func isSyncOf(c *conversation.Conversation, terms agreement.Terms) bool {
	ref, mode, _, ok := protocol.ParseScope(terms)
	return ok && conversation.Ref(ref) == c.Ref && conversation.Mode(mode) == c.Sync
}

func printDocument(cmd *cobra.Command, list []*conversation.Conversation, which string) error {
	// A 0A1 has the id of the conversation that it reports on, and that conversation is the one meant.
	isReport := func(c *conversation.Conversation) bool { return c.PIP == protocol.FailurePIP }
	if others := slices.DeleteFunc(slices.Clone(list), isReport); len(others) > 0 {
		list = others
	}
	if len(list) == 0 {
		return errors.New("no conversation of this party has this id, and an agreement has no document")
	}
	if len(list) > 1 {
		var choices []string
		for _, c := range list {
			choices = append(choices, protocol.Ref(c.Ref).Label())
		}
		return hint.Wrap(fmt.Errorf("%d conversations have the id %q: %s", len(list), list[0].ID, strings.Join(choices, "; ")),
			"choose one with --with, --pip and --from")
	}
	direction := pip.Request
	if which == pip.Response.String() {
		direction = pip.Response
	}
	body, err := list[0].Document(cmd.Context(), direction)
	if err == nil && body == nil {
		return fmt.Errorf("%s has no %s", list[0].Ref, direction)
	} else if err == nil {
		_, err = cmd.OutOrStdout().Write(body)
	}
	return err
}

func (p *program) printStatus(w io.Writer, conversations []*conversation.Conversation, agreements []agreement.Status) error {
	if p.JSON {
		var errs []error
		for _, c := range conversations {
			errs = append(errs, cli.PrintJSON(w, newConversationView(c)))
		}
		for _, a := range agreements {
			errs = append(errs, cli.PrintJSON(w, a))
		}
		return errors.Join(errs...)
	}
	t := cli.NewTable(w)
	for i, c := range conversations {
		printConversation(t, c)
		if i < len(conversations)-1 || len(agreements) > 0 {
			t.Row()
		}
	}
	if err := t.Flush(); err != nil {
		return err
	}
	return cli.PrintAgreements(w, agreements)
}

func stateOf(c *conversation.Conversation) string {
	if c.InDoubt {
		return "in doubt"
	}
	return string(c.State)
}

func printConversation(t cli.Table, c *conversation.Conversation) {
	t.Row(fmt.Sprintf("%s: %s", c.Ref, stateOf(c)))
	t.Field("reason:", c.Reason)
	t.Field("conflict:", c.Conflict)
	t.Field("waiting for:", awaiting(c))
	t.Field("invalid content:", c.Reported)
	t.Field("sync:", string(c.Sync))
	t.Field("retry of:", c.RetryOf)
	t.Field("retried as:", c.RetriedAs)
	t.Field("listeners:", text.Join(c.Notify, ", "))
	t.Field("request:", describeDocument(c.Request))
	t.Field("response:", describeDocument(c.Response))
	if c.Overruled {
		t.Field("overruled:", "our own outcome was success, and the result is failure")
	}
	t.Row()
	for _, e := range c.Timeline {
		t.Row(" ", e.At.UTC().Format("2006-01-02T15:04:05.000Z"), string(e.By), describeEvent(e))
	}
}

func describeDocument(d conversation.DocumentInfo) string {
	if d.Digest == "" {
		return ""
	}
	return fmt.Sprintf("%d bytes, SHA-256 %s", d.Size, d.Digest)
}

func describeEvent(e conversation.Event) string {
	var what string
	switch e.Type {
	case conversation.EventRequest, conversation.EventResponse:
		what = fmt.Sprintf("%s, attempt %d", e.Type, e.Attempt)
	case conversation.EventOutcome, conversation.EventResult:
		what = fmt.Sprintf("%s %s: %s", e.Sync, e.Type, e.Value)
	case conversation.EventReport:
		what = "reports invalid content with PIP 0A1"
	case conversation.EventDecision:
		what = "application: " + e.Value
	default:
		signal := strings.NewReplacer("nack", "NAck", "ack", "Ack", "refuse", "refusal").Replace(string(e.Type))
		what = fmt.Sprintf("%s of attempt %d", signal, e.Attempt)
	}
	if e.Reason != "" {
		what += " (" + e.Reason + ")"
	}
	return what
}
