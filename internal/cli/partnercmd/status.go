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
	"github.com/synservice/synservice/internal/partner/bridge"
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
	var only choice
	cmd := &cobra.Command{
		Use:   "status ID",
		Short: "Show this party's conversations and agreements with an id, step by step",
		Long: `Show this party's conversations and agreements with an id, step by step. ID may be a document's number.
It shows every attempt, and for an order its changes, despatch advices and invoices in one timeline.`,
		Args: cli.Args("ID"),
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
	only.add(cmd)
	return cmd
}

func (p *program) runStatus(cmd *cobra.Command, s session, id string, only choice, document string) error {
	conversations, agreements, err := find(cmd, s, id)
	if err != nil {
		return err
	}
	found := len(conversations) + len(agreements)
	excluded := func(c *conversation.Conversation) bool { return !only.selects(c) }
	conversations = slices.DeleteFunc(conversations, excluded)
	agreements = slices.DeleteFunc(agreements, func(a agreement.Status) bool { return !only.SelectsTerms(a.Terms) })
	switch {
	case found == 0:
		return hint.Wrap(fmt.Errorf("%s has no conversation or agreement with the id %q", s.party, id),
			`check --party; "partner list" shows the conversations`)
	case len(conversations)+len(agreements) == 0:
		return cli.NoneSelected(id, found)
	case document != "":
		only.noteSharing(cmd, conversations, id)
		return printDocument(cmd, only.named(conversations, id), id, document)
	}
	return p.printStatus(cmd.OutOrStdout(), s.archive(cmd.Context()), id, conversations, agreements)
}

// find returns the party's conversations with an id or number, and its agreements that belong to none of them.
func find(cmd *cobra.Command, s session, id string) ([]*conversation.Conversation, []agreement.Status, error) {
	ctx, cancel := link.WithIdleTimeout(cmd.Context(), s.Conn, storeWait)
	defer cancel()
	agreements, serviceErr := s.client.Status(ctx, id)
	ledger, err := s.ledger(ctx)
	if err != nil {
		return nil, nil, errors.Join(serviceErr, err)
	}
	conversations, err := ledger.Search(id)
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

func printDocument(cmd *cobra.Command, list []*conversation.Conversation, name, which string) error {
	if len(list) == 0 {
		return errors.New("no conversation of this party has this id, and an agreement has no document")
	}
	if len(list) > 1 {
		return ambiguous(name, list)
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

func (p *program) printStatus(
	w io.Writer, messages bridge.Archive, name string, all []*conversation.Conversation, agreements []agreement.Status,
) error {
	var conversations, related []*conversation.Conversation
	for _, c := range all {
		if refers := c.RefersTo == name || slices.Contains(c.AlsoRefersTo, name); refers && c.FirstID != name {
			related = append(related, c)
		} else {
			conversations = append(conversations, c)
		}
	}
	if p.JSON {
		var errs []error
		for _, c := range slices.Concat(conversations, related) {
			errs = append(errs, cli.PrintJSON(w, newConversationView(c)))
		}
		for _, a := range agreements {
			errs = append(errs, cli.PrintJSON(w, a))
		}
		return errors.Join(errs...)
	}
	t := cli.NewTable(w)
	for i, c := range conversations {
		sent, err := messages.Sent(c)
		if err != nil {
			sent = "unknown: " + err.Error()
		}
		printConversation(t, c, sent)
		if i < len(conversations)-1 || len(agreements)+len(related) > 0 {
			t.Row()
		}
	}
	if len(related) > 0 {
		printOrder(t, name, all)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	return cli.PrintAgreements(w, agreements)
}

// printOrder prints an order's life, one document a line.
func printOrder(t cli.Table, number string, all []*conversation.Conversation) {
	t.Row("The documents of " + number + ":")
	for _, c := range all {
		title := titleOf(c.Header)
		if c.Sequence != "" {
			title += ", sequence " + c.Sequence
		}
		t.Row(" ", cli.Time(c.Began), title, string(c.PIP), directionOf(c), stateOf(c), "id "+c.ID, marksOf(c))
	}
}

func stateOf(c *conversation.Conversation) string {
	if c.InDoubt {
		return "in doubt"
	} else if c.Unanswered {
		return "failure, unanswered"
	}
	return string(c.State)
}

func printConversation(t cli.Table, c *conversation.Conversation, sentAs string) {
	t.Row(fmt.Sprintf("%s: %s", c.Ref, stateOf(c)))
	if c.Number != "" {
		t.Field("document:", strings.TrimSuffix(titleOf(c.Header)+" of "+c.Date, " of "))
	}
	t.Field("refers to:", strings.Trim(c.RefersTo+", "+strings.Join(c.AlsoRefersTo, ", "), ", "))
	if c.Sealed {
		t.Field("sealed:", "the hub cannot read its documents")
	}
	t.Field("duplicate of:", c.DuplicateOf)
	t.Field("reason:", c.Reason)
	t.Field("inferred from:", c.Inferred)
	t.Field("sent as:", sentAs)
	t.Field("keeps faulting:", c.Fault)
	t.Field("conflict:", c.Conflict)
	t.Field("waiting for:", awaiting(c))
	t.Field("invalid content:", c.Reported)
	t.Field("sync:", string(c.Sync))
	t.Field("retry of:", c.RetryOf)
	t.Field("retried as:", c.RetriedAs)
	t.Field("listeners:", text.Join(c.Notify, ", "))
	t.Field("request:", describeDocument(c.Request))
	t.Field("response:", describeDocument(c.Response))
	t.Field("note:", outdatedNote(c))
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
	case conversation.EventSkipped:
		what = fmt.Sprintf("skipped: the rule set %s has judged nothing", e.Value)
	case conversation.EventWarning:
		what = "warning"
	case conversation.EventDecision:
		what = "application: " + strings.Replace(e.Value, string(protocol.Parked), "needs an answer", 1)
	default:
		signal := strings.NewReplacer("nack", "NAck", "ack", "Ack", "refuse", "refusal").Replace(string(e.Type))
		what = fmt.Sprintf("%s of attempt %d", signal, e.Attempt)
	}
	if e.Reason != "" {
		what += " (" + e.Reason + ")"
	}
	if e.Actor != "" {
		what += ", by " + e.Actor
	}
	return what
}

// outdatedNote says what the other party lacks of the features that a conversation has used, or is "".
func outdatedNote(c *conversation.Conversation) string {
	var lacks []string
	if c.Attempt > 1 {
		lacks = append(lacks, fmt.Sprintf("it gets this attempt as %s, and not under its first name", c.ID))
	}
	if c.DuplicateOf != "" {
		lacks = append(lacks, "it is not told that this is a duplicate")
	}
	rejected := func(e conversation.Event) bool { return e.Actor != "" && e.Value == string(protocol.Rejected) }
	if c.With == c.Initiator && c.Limits.TimeToPerform != 0 && slices.ContainsFunc(c.Timeline, rejected) {
		lacks = append(lacks, "it sends a rejected request again until its retries are used up")
	}
	if !c.Outdated || lacks == nil {
		return ""
	}
	return fmt.Sprintf("%s runs release 0.1.0, so %s", c.With, strings.Join(lacks, ", and "))
}
