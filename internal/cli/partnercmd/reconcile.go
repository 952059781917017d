package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/charset"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/period"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/reconcile"
	"github.com/synservice/synservice/pip"
)

type reconcileFlags struct {
	reconcile.Format
	success, failure, open []string
	encoding               string
	only                   protocol.Selector
	partial, check         bool
	partyNames             []string
	partyMap               string
	days                   periodFlags
	period                 period.Period
}

func (p *program) reconcile() *cobra.Command {
	var f reconcileFlags
	cmd := &cobra.Command{
		Use:   "reconcile FILE",
		Short: "Compare a CSV export of ids and statuses with the results, and list the differences",
		Long: `Compare a CSV export of ids and statuses with the results, and list the differences.

The file needs the columns id and status. An id may be a document's number.
One row accounts for one conversation, with all its attempts.
Columns named party, pip and from distinguish conversations that have one id.
Rows that --with, --pip, --from and a period exclude are skipped.
A success that was reported as invalid with PIP 0A1 should be booked as a failure.`,
		Example: "  partner reconcile orders.csv --party seller --pip 3A4 --success confirmed --failure void",
		Args:    cli.Args("FILE"),
		RunE:    func(cmd *cobra.Command, args []string) error { return p.runReconcile(cmd, f, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.IDColumn, "id-column", "", "`NAME` of the column with the ids")
	flags.StringVar(&f.StatusColumn, "status-column", "", "`NAME` of the column with the statuses")
	flags.StringVar(&f.PartyColumn, "party-column", "", "`NAME` of the column with the other party")
	flags.StringArrayVar(&f.partyNames, "party-name", nil, "what the file calls a party, as `NAME=PARTY`; may be repeated")
	flags.StringVar(&f.partyMap, "party-map", "", "CSV `FILE` with more of those, in the columns name and party")
	flags.StringVar(&f.AmountColumn, "amount-column", "", "`NAME` of a column to compare with each document's total")
	flags.StringVar(&f.DecimalMark, "decimal-mark", "", "the amounts' decimal `MARK`, if none of them shows it")
	f.days.add(cmd)
	flags.StringVar(&f.encoding, "encoding", "",
		"`NAME` of the file's encoding, such as windows-1252 (default: UTF-8, or as its byte order mark says)")
	flags.StringSliceVar(&f.success, "success", nil, "`WORDS` that mean success, besides success, done, ok and the like")
	flags.StringSliceVar(&f.failure, "failure", nil, "`WORDS` that mean failure, besides failure, failed and error")
	flags.StringSliceVar(&f.open, "open", nil, "`WORDS` that mean no result yet, besides open and pending")
	flags.BoolVar(&f.partial, "partial", false, "do not list successes that the file lacks")
	flags.BoolVar(&f.check, "check", false, "exit with code 3 if there is a difference")
	cli.AllowEmpty(cmd, "encoding", "success", "failure", "open")
	cli.AddSelector(cmd, &f.only)
	return cmd
}

func (p *program) runReconcile(cmd *cobra.Command, f reconcileFlags, file string) (err error) {
	if f.encoding != "" {
		f.Encoding = charset.Lookup(f.encoding)
		if f.Encoding == nil {
			return cli.Usagef("unknown --encoding %.40q: use a name such as windows-1252, iso-8859-2 or shift_jis", f.encoding)
		}
	}
	if f.DecimalMark != "" && f.DecimalMark != "." && f.DecimalMark != "," {
		return cli.Usagef("--decimal-mark is a point or a comma")
	}
	if f.period, err = f.days.parse(); err != nil {
		return err
	}
	if err := f.readParties(cmd); err != nil {
		return err
	}
	data, err := documents.ReadFile(file, cmd.InOrStdin())
	if err != nil {
		return err
	}
	f.Words = map[agreement.State][]string{
		agreement.StateSuccess: f.success, agreement.StateFailure: f.failure, agreement.StateOpen: f.open,
	}
	export, err := f.Read(data)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if export.Skipped > 0 {
		cmd.PrintErrf("rows skipped for an empty id or status: %d\n", export.Skipped)
	}
	return p.withClient(func(s session) error { return f.compare(cmd, s, export.Bookings) })
}

func (f *reconcileFlags) readParties(cmd *cobra.Command) error {
	f.Parties = reconcile.PartyNames{}
	for _, pair := range f.partyNames {
		i := strings.LastIndexByte(pair, '=')
		if i < 0 {
			return cli.Usagef("--party-name %.70q is not NAME=PARTY", pair)
		}
		if err := f.Parties.Add(pair[:i], pair[i+1:]); err != nil {
			return cli.Usagef("--party-name: %w", err)
		}
	}
	if f.partyMap == "" {
		return nil
	}
	data, err := documents.ReadFile(f.partyMap, cmd.InOrStdin())
	if err == nil {
		err = f.ReadParties(data)
	}
	if err != nil {
		return fmt.Errorf("--party-map %s: %w", f.partyMap, err)
	}
	return nil
}

func (f reconcileFlags) compare(cmd *cobra.Command, s session, bookings []reconcile.Booking) error {
	if strings.EqualFold(strings.TrimSpace(f.only.With), string(s.party)) {
		f.only.With = "" // we are a party to everything, whatever a row's party column says
	}
	records, err := s.records(cmd.Context(), f.only, f.period, bookings)
	if err != nil {
		return err
	}
	report := reconcile.Compare(bookings, records, f.only)
	differences := slices.DeleteFunc(report.Differences, func(d reconcile.Difference) bool {
		return f.partial && d.Kind == reconcile.NotBooked
	})
	if report.Outside > 0 && f.period.Bounded() {
		cmd.PrintErrf("rows skipped as outside the period or the selection: %d\n", report.Outside)
	} else if report.Outside > 0 {
		cmd.PrintErrf("rows skipped as outside --with, --pip and --from: %d\n", report.Outside)
	}
	if report.NoTotal > 0 {
		cmd.PrintErrf("amounts not compared, since their documents state no total: %d\n", report.NoTotal)
	}
	defer cmd.PrintErrf("rows compared: %d; differences: %d\n", len(bookings)-report.Outside, len(differences))
	if len(differences) == 0 && f.period.Bounded() && report.Outside > 0 && report.Outside == len(bookings) {
		return hint.Wrap(errors.New("every row is outside the period or the selection, so nothing was compared"),
			"the period is that of the results, unless --date-of document is given")
	} else if len(differences) == 0 {
		return checkSelection(f.only, records)
	}
	out := cli.NewListing(cmd, func(d reconcile.Difference) []string {
		line := strings.TrimPrefix(fmt.Sprint(d.Line), "0")
		return []string{line, d.ID, cmp.Or(d.Booked, "-"), cmp.Or(string(d.State), "-"), text.Clip(d.Detail, 400)}
	}, "LINE", "ID", "BOOKED", "RESULT", "DETAIL")
	if err := out.Print(differences); err != nil || !f.check {
		return err
	}
	return cli.ExitFailure
}

// checkSelection fails if the flags select nothing, so that a mistyped flag is not reported as "no differences".
func checkSelection(only protocol.Selector, records []reconcile.Record) error {
	if only == (protocol.Selector{}) || slices.ContainsFunc(records, func(r reconcile.Record) bool { return !r.Excluded }) {
		return nil
	}
	err := errors.New("--with, --pip and --from select no conversation or agreement, so nothing was compared")
	return hint.Wrap(err, `check their spelling against "partner list"`)
}

// readAmounts completes a sealed conversation's header. Without its document, it counts as stating no total.
func readAmounts(ctx context.Context, c *conversation.Conversation) {
	definition, unknown := pip.Builtin().Lookup(c.PIP)
	body, err := c.Document(ctx, pip.Request)
	if unknown != nil || err != nil {
		return
	}
	if document, err := definition.Check(ctx, pip.Request, body); err == nil {
		h := document.Header()
		c.Total, c.Payable, c.Currency = h.Total, h.Payable, h.Currency
	}
}

// records returns the party's conversations, its other results, and its open agreements among the bookings.
func (s session) records(
	ctx context.Context, only protocol.Selector, days period.Period, bookings []reconcile.Booking,
) (records []reconcile.Record, err error) {
	ledger, err := s.ledger(ctx)
	if err != nil {
		return nil, err
	}
	withAmounts := slices.ContainsFunc(bookings, func(b reconcile.Booking) bool { return b.Amount != "" })
	for c, err := range conversations(ledger, true) {
		if err != nil {
			return nil, err
		}
		// A 0A1 has the id of the conversation that it reports on, and no row of its own, so it counts only with --pip.
		ref := protocol.Ref(c.Ref)
		if c.PIP != protocol.FailurePIP || only.PIP != "" && only.Selects(ref) {
			if c.Sealed && withAmounts && only.Selects(ref) && days.Has(c) {
				readAmounts(ctx, c)
			}
			records = append(records, reconcile.Record{
				ID: c.ID, With: []agreement.Party{c.With}, PIP: c.PIP, From: ref.Initiator, Label: ref.Label(),
				State: c.State, Reason: cmp.Or(c.Reason, c.Awaiting), Reported: c.Reported,
				Excluded: !only.Selects(ref) || !days.Has(c), Conflict: c.Conflict, Header: c.Header, RetriedAs: c.RetriedAs,
			})
		}
	}
	add := func(a agreement.Status, reason string, optional bool) {
		r := reconcile.Record{
			ID: a.ID, With: a.Parties, Label: strings.TrimSpace(text.Join(a.Parties, ", ") + " " + a.Scope),
			State: a.State, Reason: reason, Optional: optional, Excluded: !only.SelectsTerms(a.Terms),
		}
		r.Excluded = r.Excluded || !a.DecidedAt.IsZero() && !days.HasTime(a.DecidedAt)
		ref, _, _, isSync := protocol.ParseScope(a.Terms)
		if isSync {
			r.PIP, r.From, r.Label = ref.PIP, ref.Initiator, ref.Label()
		}
		if !isSync || !slices.Contains(a.Parties, s.party) {
			records = append(records, r)
		}
	}
	for item, err := range s.client.Results(ctx, 0) {
		if err != nil {
			return nil, err
		}
		// Under a rule other than all, anyone can make a success that names us. It counts only if we have booked it.
		r := item.Result
		imposed := r.Succeeded() && slices.Contains(r.Parties, s.party) && r.Outcomes[s.party].Outcome != agreement.Success
		booked := func(b reconcile.Booking) bool { return b.ID == r.ID && b.State == agreement.StateSuccess }
		if !imposed || slices.ContainsFunc(bookings, booked) {
			add(r.Status(), protocol.Explain(r), imposed)
		}
	}
	// No feed has the open agreements, so they are looked up for the rows that nothing else accounts for.
	for id := range reconcile.Compare(bookings, records, only).Unmatched {
		list, err := s.client.Status(ctx, id)
		if err != nil {
			return nil, err
		}
		for _, a := range list {
			if a.State == agreement.StateOpen {
				add(a, "", false)
			}
		}
	}
	return records, nil
}
