package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
)

const (
	// quietWait is how long a command waits before it prints what it is waiting for.
	quietWait = time.Second
	// finalQuery bounds a query that is made after the wait has ended or was interrupted.
	finalQuery = 2 * time.Second
)

type outcomeFlags struct {
	agreement.Outcome
	with, notify []string
	timeout      limit
	deadline     string
	wait         wait
}

func (p *program) outcome() *cobra.Command {
	var f outcomeFlags
	cmd := &cobra.Command{
		Use:   "outcome success|failure --id ID --with PARTY[,PARTY]",
		Short: "Submit this party's outcome, and wait for the result",
		Long: `Submit this party's outcome, and wait for the result. Act on the result, never on your own outcome.

All parties must name the same id, scope, parties and rule. Running the same command again is always safe.`,
		Example: "  partner outcome success --party buyer --id PO-1 --with seller --timeout 2h --notify shipper",
		Args:    cli.Args("success or failure"),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := p.partyIdentity()
			if err != nil {
				return err
			}
			o, err := f.outcome(id.party, args[0])
			if err != nil {
				return err
			}
			if !o.Deadline.IsZero() && o.Deadline.Before(time.Now()) {
				cmd.PrintErrf("warning: the deadline %s has passed: unless there is a result, it is failure now\n", cli.Time(o.Deadline))
			}
			return p.withClient(func(s session) error { return p.agree(cmd, s.client, o, f.wait) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.ID, "id", "", "the agreement's `ID`, such as an order number")
	flags.StringSliceVar(&f.with, "with", nil, "the other `PARTIES`")
	flags.StringVar(&f.Scope, "scope", "", "`TEXT` that distinguishes agreements with one id")
	flags.StringVar((*string)(&f.Rule), "rule", "",
		"`RULE`: all, any, majority, or such as \"buyer and 2 of (a, b, c)\"; rules other than all need --deadline (default all)")
	flags.Var(&f.timeout, "timeout", "how long the others have, such as 90s or PT2H (default 24h)")
	flags.StringVar(&f.deadline, "deadline", "", "when the wait for the others ends: a `TIME` such as 2026-03-02T11:00:00Z")
	flags.StringVar(&f.Digest, "digest", "", "`HASH` of what is agreed on; it must be the same for all")
	flags.StringVar(&f.Reason, "reason", "", "`TEXT` that everyone is shown with the result")
	flags.StringSliceVar(&f.notify, "notify", nil, "`LISTENERS` that get the result too")
	f.wait.add(cmd)
	cli.AllowEmpty(cmd, "scope", "rule", "deadline", "digest", "reason", "notify")
	cli.Require(cmd, "id", "with")
	return cmd
}

func (f outcomeFlags) outcome(party agreement.Party, verdict string) (o agreement.Outcome, err error) {
	o = f.Outcome
	o.Traceparent = os.Getenv("TRACEPARENT")
	o.Outcome, o.Timeout = agreement.Verdict(verdict), time.Duration(f.timeout)
	o.Parties, o.Notify = append(parties(f.with), party), parties(f.notify)
	if o.Deadline, err = parseDeadline(f.deadline); err != nil {
		return o, err
	}
	o, err = o.Canonical(party)
	if refusal, ok := errors.AsType[*agreement.Refusal](err); ok {
		err = cli.Usagef("%s", refusal.Message)
	}
	return o, err
}

func (p *program) agree(cmd *cobra.Command, client *agreement.Client, o agreement.Outcome, w wait) error {
	storing, cancel := context.WithTimeout(cmd.Context(), storeWait)
	defer cancel()
	submission, err := client.Submit(storing, o)
	if err != nil && hint.Of(err) == "" { // the outcome may or may not have been stored
		return hint.Wrap(err, "this is no result; running the same command again is safe")
	} else if err != nil {
		return err
	}

	waiting, cancel := w.context(cmd.Context())
	defer cancel()
	progress := time.AfterFunc(quietWait, func() {
		if _, err := submission.Check(waiting); isPending(err) && waiting.Err() == nil {
			cmd.PrintErrln(err)
		}
	})
	result, err := submission.Wait(waiting)
	progress.Stop()
	if isPending(err) {
		looking, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), finalQuery)
		defer cancel()
		result, err = submission.Check(looking)
	}
	if pending, ok := errors.AsType[*agreement.PendingError](err); ok {
		return printPending(cmd, o, pending)
	}
	if err != nil {
		return hintOnConflict(err, o.ID)
	}
	return p.printResult(cmd, result)
}

func isPending(err error) bool { return errors.As(err, new(*agreement.PendingError)) }

// hintOnConflict adds the remedy to an error if it is a conflict with what was stored before.
func hintOnConflict(err error, id string) error {
	if refusal, ok := errors.AsType[*agreement.Refusal](err); ok && refusal.Code == agreement.CodeConflict {
		return hint.Wrap(err, `"partner status" shows what stands under %q; anything else needs a new id`, id)
	}
	return err
}

func (p *program) printResult(cmd *cobra.Command, r agreement.Result) error {
	line := cli.ResultLine(r)
	if p.JSON {
		line = string(r.Bytes())
	}
	if err := cli.Printf(cmd, "%s\n", line); err != nil || r.Succeeded() {
		return err
	}
	return cli.ExitFailure
}

func printPending(cmd *cobra.Command, o agreement.Outcome, pending *agreement.PendingError) error {
	status, until := pending.Status, "until "
	if status == nil {
		// The service has not answered, so only an upper bound of the deadline is known.
		status = &agreement.Status{Key: pending.Key, Terms: o.Terms(), State: agreement.StateOpen, Deadline: o.Deadline}
		until = "until about "
		if o.Timeout != 0 || o.Deadline.IsZero() {
			status.Deadline = time.Now().Add(cmp.Or(o.Timeout, agreement.DefaultTimeout)).UTC()
		}
	}
	pastTimeout := o.Timeout != 0 && time.Until(status.Deadline) > o.Timeout+time.Minute
	pastDeadline := !o.Deadline.IsZero() && status.Deadline.After(o.Deadline)
	if pastTimeout || pastDeadline {
		cmd.PrintErrln("warning: this outcome was stored before, and keeps the deadline that it had then")
	}
	awaited := cmp.Or(text.Join(status.Missing, ", "), "the service")
	cmd.PrintErrf("pending: %s is stored, and has no result yet: waiting for %s %s%s\n",
		o.ID, awaited, until, cli.Time(status.Deadline))
	cmd.PrintErrln("hint: run the same command again to keep waiting")
	return cli.Pending(cmd, status)
}
