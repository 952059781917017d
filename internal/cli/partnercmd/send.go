package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/epoch"
	"github.com/synservice/synservice/pip"
)

type sendFlags struct {
	conversation.Request
	notify                 []string
	rules                  ruleFlags
	ack, perform, validate limit
	out                    string
	wait                   wait
	name                   string      // for messages: the id, or the number
	remarks                pip.Remarks // on the request
}

func (p *program) send() *cobra.Command {
	var f sendFlags
	cmd := &cobra.Command{
		Use:   "send FILE --to PARTY --pip CODE [--id ID]",
		Short: "Send a document, and wait for the conversation's result",
		Long: `Send a document, and wait for the conversation's result. FILE may be - for stdin.

The command runs this party's manager while it waits, beside "partner serve" or without it.
Running the same command again is always safe: it joins the same conversation.
Without --id, the id is the document's own number. After a failure, --retry starts the next attempt, with the same or
a corrected FILE. With the last retry's bytes it gives that retry's result, unless --attempt names the next.`,
		Example: "  partner send order.xml --party buyer --to seller --pip 3A4 --id PO-1 --out confirmation.xml",
		Args:    cli.Args("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := p.partyIdentity()
			if err != nil {
				return err
			}
			policy, err := p.policyWithoutSecrets()
			if err != nil {
				return err
			}
			if err := f.prepare(cmd, id.party, policy, args[0]); err != nil {
				return err
			}
			return p.withSession(func(s session) error { return p.runSend(cmd, s, f, policy.Catalogue) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&f.To), "to", "", "the receiving `PARTY`")
	flags.StringVar((*string)(&f.PIP), "pip", "", "the PIP's `CODE`, such as 3A4")
	flags.StringVar(&f.ID, "id", "", "the conversation's `ID` (default: the document's own number)")
	flags.BoolVar(&f.Retry, "retry", false, "start the next attempt at a conversation that has failed")
	flags.BoolVar(&f.Anyway, "anyway", false,
		"send it again although a bridge had no answer to it, so that the firm may get it twice")
	flags.IntVar(&f.Attempt, "attempt", 0, "with --retry, the attempt's number `N`; the first retry is 2")
	flags.StringVar((*string)(&f.Sync), "sync", "", "`MODE`: full, communication or none (default full)")
	flags.StringSliceVar(&f.notify, "notify", nil, "`LISTENERS` that get the final result, and no document")
	flags.Var(&f.ack, "time-to-ack", "resend after this long without a signal (default: the PIP's)")
	flags.Var(&f.perform, "time-to-perform", "fail after this long without the response (default: the PIP's)")
	flags.Var(&f.validate, "time-to-validate", "time for content validation of the last action (default: the PIP's)")
	f.rules.add(cmd, "FILE and the response")
	flags.StringVar(&f.RetryOf, "retry-of", "", "the `ID` of the failed conversation that this one tries again")
	flags.BoolVar(&f.AwaitCorrection, "await-correction", false,
		"after a NAck, exit with code 4; a corrected FILE may then be sent under the same id, within the time to acknowledge")
	flags.BoolVar(&f.Seal, "seal", false, "encrypt the documents for the two parties only, so that the hub cannot read them")
	flags.StringVar(&f.out, "out", "", "write the agreed response to this `FILE`")
	f.wait.add(cmd)
	cli.AllowEmpty(cmd, "sync", "notify", "retry-of", "out")
	cli.Require(cmd, "to", "pip")
	return p.addConfigFlag(cmd)
}

// prepare completes the request from the configuration, and makes every check that needs no server.
func (f *sendFlags) prepare(cmd *cobra.Command, party agreement.Party, policy *policy.Policy, file string) error {
	switch {
	case f.RetryOf != "" && (f.Retry || f.ID == ""):
		return cli.Usagef("--retry-of needs a new --id, and --retry derives one: use --retry alone")
	case cmd.Flags().Changed("attempt") && (!f.Retry || f.Attempt < 2):
		return cli.Usagef("--attempt goes with --retry, and the first retry is attempt 2")
	}
	ref, err := protocol.Ref{ID: cmp.Or(f.ID, "derived"), PIP: f.PIP, Initiator: party, Responder: f.To}.Canonical()
	if err != nil {
		return cli.ExitUsage.With(err)
	}
	definition, err := policy.Catalogue.Lookup(ref.PIP)
	if err != nil {
		return cli.ExitUsage.With(err)
	}
	configured, err := policy.Request(ref.Responder, ref.PIP)
	if err != nil {
		return err
	}
	if f.Sync = cmp.Or(f.Sync, configured.Sync); f.Sync != "" { // otherwise a retry keeps its own
		if f.Sync, err = conversation.ParseMode(string(f.Sync)); err != nil {
			return cli.ExitUsage.With(err)
		}
	}
	if f.Rules, err = f.rules.sets(); err != nil {
		return err
	}
	if f.ID != "" {
		f.ID = ref.ID
	}
	f.Duplicates, f.Seal = configured.Duplicates, f.Seal || configured.Seal
	f.PIP, f.To, f.Notify = ref.PIP, ref.Responder, append(parties(f.notify), configured.Notify...)
	f.Rules, f.AwaitCorrection = append(f.Rules, configured.Rules...), f.AwaitCorrection || configured.AwaitCorrection
	f.TimeToAck = cmp.Or(time.Duration(f.ack), configured.TimeToAck)
	f.TimeToPerform = cmp.Or(time.Duration(f.perform), configured.TimeToPerform)
	f.TimeToValidate = cmp.Or(time.Duration(f.validate), configured.TimeToValidate)
	if f.Sync == conversation.None && len(f.Notify) > 0 {
		cmd.PrintErrln("warning: sync none has no result, so the listeners get nothing")
		f.Notify = nil
	}
	terms := protocol.NewTerms(protocol.Full, f.limits(definition.Limits))
	terms.Notify, terms.RetryOf = f.Notify, f.RetryOf
	if _, err := terms.Canonical(); err != nil {
		return cli.ExitUsage.With(err)
	}
	if err := f.checkOut(cmd, definition); err != nil {
		return err
	}
	f.Document, err = documents.ReadFile(file, cmd.InOrStdin())
	if errors.Is(err, documents.ErrTooLarge) {
		return cli.ExitFailure.With(hint.Wrap(err, "nothing was sent"))
	} else if err != nil {
		return hint.Wrap(err, "name the document's file, or - for stdin")
	}
	document, err := definition.Check(cmd.Context(), pip.Request, f.Document)
	if err == nil {
		f.remarks, err = document.Judge(cmd.Context(), nil, f.Rules...)
		printRemarks(cmd, f.remarks)
	}
	if errors.As(err, new(*pip.InvalidError)) {
		return cli.ExitFailure.With(hint.Wrap(fmt.Errorf("%s: %w", file, err), "correct the document or --pip; nothing was sent"))
	} else if err != nil {
		return err
	}
	f.name = f.ID
	if f.ID == "" {
		f.name = protocol.NewHeader(f.PIP, document.Header()).Identity(f.PIP).Number
	}
	if f.name == "" {
		return hint.Wrap(cli.Usagef("%s has no number of its own that could be the id", file), "pass --id")
	}
	return nil
}

// limits returns base with the limits that were given.
func (f *sendFlags) limits(base pip.Limits) pip.Limits {
	base.TimeToAck, base.TimeToValidate = cmp.Or(f.TimeToAck, base.TimeToAck), cmp.Or(f.TimeToValidate, base.TimeToValidate)
	if base.TimeToPerform != 0 {
		base.TimeToPerform = cmp.Or(f.TimeToPerform, base.TimeToPerform)
	}
	return base
}

func (f *sendFlags) checkOut(cmd *cobra.Command, definition *pip.PIP) error {
	if f.out == "" {
		return nil
	}
	if !definition.TwoAction() {
		cmd.PrintErrf("warning: PIP %s has no response, so nothing is written to %s\n", definition.Code, f.out)
		f.out = ""
		return nil
	}
	if info, err := os.Stat(f.out); err == nil && info.IsDir() {
		return cli.Usagef("--out %s is a folder: name a file", f.out)
	}
	if _, err := os.Stat(filepath.Dir(f.out)); err != nil {
		return hint.Wrap(fmt.Errorf("--out cannot be written: %w", err), "create the folder first; nothing was sent")
	}
	return nil
}

func (p *program) runSend(cmd *cobra.Command, s session, f sendFlags, catalogue *pip.Catalogue) error {
	config := s.config(p.Logger(cmd, slog.LevelWarn))
	config.Catalogue = catalogue
	opening, cancel := link.WithIdleTimeout(s.brief(cmd.Context()), s.Conn, storeWait)
	defer cancel()
	m, err := conversation.Open(opening, s.Conn, config)
	if err != nil {
		return err
	}
	began := time.Now()
	c, err := f.startAndWait(cmd, s, m)
	closeErr := m.Close()
	// A manager that runs through a restore takes it for damage, since its journal has lost records.
	if err != nil && errors.Is(errors.Join(err, closeErr), machine.ErrDamaged) && s.restoredSince(cmd.Context(), began) {
		restored := fmt.Errorf("the hub was restored from a backup while %s was open", f.name)
		return cli.ExitPending.With(hint.Wrap(restored, "it is safe to run the same command again"))
	}
	if pending, ok := errors.AsType[*conversation.PendingError](err); ok && closeErr == nil {
		c = pending.Conversation
		if c == nil {
			unread := fmt.Errorf("%s is stored, and no manager of %s has read it yet", f.name, s.party)
			return cli.ExitPending.With(hint.Wrap(unread, "run the same command again to keep waiting"))
		}
		c, err = m.Get(c.Ref) // Close has delivered the request, which starts its timers, so the deadlines are known now
	}
	if err := cmp.Or(closeErr, err); err != nil {
		return err
	}
	printNotes(cmd, f, c)
	if c.State == agreement.StateOpen {
		return printOpen(cmd, c)
	}
	return p.printEnd(cmd, f, c)
}

const (
	// minLimitWait is how long even --wait 0 waits at one of the hub's limits.
	minLimitWait = 2 * time.Second
	// limitPause is the time between two attempts to start at a limit.
	limitPause = 500 * time.Millisecond
)

// start stores the request once the hub's limits allow it, and returns how long they have held it back.
func (f sendFlags) start(cmd *cobra.Command, s session, m *conversation.Manager) (conversation.Ref, time.Duration, error) {
	f.FailAtLimit = true
	f.wait.duration = max(f.wait.duration, minLimitWait)
	waiting, stop := f.wait.context(cmd.Context())
	defer stop()
	began, printed := time.Now(), ""
	for {
		held := time.Since(began)
		storing, cancel := link.WithIdleTimeout(cmd.Context(), s.Conn, storeWait)
		update, finish := cli.TransferProgress(cmd, "sending "+f.name)
		ref, err := m.Start(asUser(documents.WithProgress(storing, update)), f.Request)
		finish()
		cancel()
		if !errors.Is(err, conversation.ErrAtLimit) {
			return ref, held, err
		}
		if err.Error() != printed {
			printed = err.Error()
			cmd.PrintErrln("waiting:", printed)
		}
		if !retry.Sleep(waiting, limitPause) {
			return ref, held, hint.Wrap(err, "nothing was sent; run the same command again, or give a longer --wait")
		}
	}
}

func (f sendFlags) startAndWait(cmd *cobra.Command, s session, m *conversation.Manager) (*conversation.Conversation, error) {
	ref, held, err := f.start(cmd, s, m)
	f.wait.duration -= held
	if err != nil {
		return nil, f.hintOnStart(m, ref, err)
	}
	if c, err := m.Get(ref); err == nil && c.Request.Digest != "" && c.Limits != f.limits(c.Limits) {
		cmd.PrintErrf("warning: %s keeps the limits that it began with\n", ref.ID)
	}
	waiting, cancel := f.wait.context(cmd.Context())
	defer cancel()
	defer time.AfterFunc(quietWait, func() {
		if c, err := m.Get(ref); err == nil && c.State == agreement.StateOpen {
			cmd.PrintErrln("waiting for", awaiting(c))
		}
	}).Stop()
	c, err := m.Wait(waiting, ref)
	if err == nil && c.Request.Digest != "" && c.Request.Digest != string(protocol.Sum(f.Document)) {
		replaced := &agreement.Refusal{Code: agreement.CodeConflict, Message: "the request was replaced by a corrected one"}
		return nil, hintOnConflict(replaced, ref.ID)
	}
	return c, err
}

// hintOnStart adds the remedy to the error of a start.
func (f sendFlags) hintOnStart(m *conversation.Manager, ref conversation.Ref, err error) error {
	if errors.Is(err, conversation.ErrUnknown) && f.Retry {
		return hint.Wrap(err, "name the failed conversation with --id, or leave out --retry")
	}
	refusal, refused := errors.AsType[*agreement.Refusal](err)
	if !refused {
		return err
	}
	switch c, unknown := m.Get(ref); {
	case refusal.Code == agreement.CodeForbidden: // it says what to do
		return err
	case refusal.Code == agreement.CodeDuplicate:
		return hint.Wrap(err, `nothing was sent; "duplicates: flag" in the configuration lets it through`)
	case unknown != nil && f.RetryOf != "": // nothing has begun under the new id
		return hintOnConflict(err, f.RetryOf)
	case unknown == nil && c.Retryable() && !f.Retry:
		return hint.Wrap(err, "%s has failed: add --retry to send this document as its next attempt", c.ID)
	case f.Retry || unknown == nil && c.RetriedAs != "":
		return hint.Wrap(err, `"partner status" shows the attempts at %q`, f.name)
	}
	return hintOnConflict(err, cmp.Or(ref.ID, f.name))
}

// restoredSince reports whether the hub was restored after a moment, or so shortly before it that the clocks may differ.
func (s session) restoredSince(ctx context.Context, moment time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	current, err := epoch.Current(ctx, s.Conn, s.ns, string(s.party))
	return err == nil && current.Restored.After(moment.Add(-time.Hour))
}
