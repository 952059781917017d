package partnercmd

import (
	"context"
	"os/user"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/period"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/pip"
)

// parties converts a flag's list, and skips empty names, as after a trailing comma.
func parties(list []string) (names []agreement.Party) {
	for _, name := range list {
		if strings.TrimSpace(name) != "" {
			names = append(names, agreement.Party(name))
		}
	}
	return names
}

// A limit is a flag for a duration that may be absent, but not zero.
type limit duration.Duration

func (l *limit) String() string { return "" }
func (l *limit) Type() string   { return "D" }

func (l *limit) Set(s string) error {
	if err := (*duration.Duration)(l).Set(s); err != nil || *l > 0 {
		return err
	}
	return cli.Usagef("it must be above zero")
}

// A wait is the --wait flag. Without it, a command waits for the result.
type wait struct {
	duration time.Duration
	given    bool
}

func (w *wait) String() string { return "" }
func (w *wait) Type() string   { return "D" }

func (w *wait) Set(s string) (err error) {
	w.duration, err = duration.Parse(s)
	if err == nil && w.duration < 0 {
		err = cli.Usagef("it must not be negative")
	}
	w.given = true
	return err
}

func (w *wait) add(cmd *cobra.Command) {
	cmd.Flags().Var(w, "wait",
		"stop waiting after this long, with exit code 4; 0 returns once the input is stored. It has no effect on the result")
}

func (w *wait) context(ctx context.Context) (context.Context, context.CancelFunc) {
	if w.given {
		return context.WithTimeout(ctx, w.duration)
	}
	return context.WithCancel(ctx)
}

// readJSON reads a flag's value, which is JSON itself, @FILE, or - for stdin. It returns nil for an empty value.
func readJSON(cmd *cobra.Command, flag, value string) (data []byte, err error) {
	data = []byte(value)
	if name, isFile := strings.CutPrefix(value, "@"); isFile || value == "-" {
		data, err = documents.ReadFile(name, cmd.InOrStdin())
		if err == nil {
			data, err = text.DecodeBOM(data)
		}
		if err != nil {
			return nil, err
		}
	}
	if data, err = jsondata.Compact(data); err != nil {
		return nil, hint.Wrap(cli.Usagef("%s is %w", flag, err),
			`write JSON in single quotes, as '{"total": 12.50}', or name a file as @FILE`)
	}
	return data, nil
}

// parseDeadline reads --deadline. It returns zero for an empty value.
func parseDeadline(value string) (time.Time, error) {
	deadline, err := time.Parse(time.RFC3339, strings.TrimSpace(value))
	if value != "" && (err != nil || deadline.IsZero()) {
		return deadline, cli.Usagef("--deadline %.40q is not a time with a zone: write it as 2026-03-02T11:00:00Z", value)
	}
	return deadline, nil
}

// periodFlags select by a range of days.
type periodFlags struct{ since, until, month, of string }

func (f *periodFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.since, "since", "", "only from this `DAY` on, such as 2026-03-01, in UTC")
	cmd.Flags().StringVar(&f.until, "until", "", "only up to and including this `DAY`")
	cmd.Flags().StringVar(&f.month, "month", "", "only in this `MONTH`, such as 2026-03")
	cmd.Flags().StringVar(&f.of, "date-of", "", "which date counts: that of the `result|document` (default result)")
	cmd.MarkFlagsMutuallyExclusive("month", "since")
	cmd.MarkFlagsMutuallyExclusive("month", "until")
}

func (f periodFlags) parse() (period.Period, error) {
	p, err := period.Parse(f.since+f.month, f.until+f.month, f.of)
	return p, cli.ExitUsage.With(err)
}

// asUser makes the timeline record who has run the command.
func asUser(ctx context.Context) context.Context {
	if u, err := user.Current(); err == nil {
		return conversation.WithActor(ctx, u.Username+" (command line)")
	}
	return ctx
}

// ruleFlags choose content validation.
type ruleFlags struct {
	names, schematrons []string
	strict             bool
}

// add adds the flags. what says what must pass the rules.
func (f *ruleFlags) add(cmd *cobra.Command, what string) {
	cmd.Flags().StringSliceVar(&f.names, "rules", nil,
		"rule `SETS` that "+what+" must pass: en16931, peppol, amounts, rosettanet, or (for a response) answers")
	cmd.Flags().StringArrayVar(&f.schematrons, "schematron", nil, "a standard's own rules, as an XSLT `FILE`; may be repeated")
	cmd.Flags().BoolVar(&f.strict, "strict", false, "reject a document in which a rule set has judged nothing")
	cli.AllowEmpty(cmd, "rules")
}

func (f ruleFlags) sets() ([]pip.RuleSet, error) {
	sets, err := pip.ParseRuleSets(f.names...)
	if err != nil {
		return nil, cli.ExitUsage.With(err)
	}
	for _, file := range f.schematrons {
		set, err := pip.Schematron(file)
		if err != nil {
			return nil, err
		}
		sets = append(sets, set)
	}
	if f.strict {
		sets = append(sets, pip.Strict)
	}
	return sets, nil
}

func printRemarks(cmd *cobra.Command, r pip.Remarks) {
	for _, set := range r.Skipped {
		cmd.PrintErrf("warning: the rule set %s has judged nothing\n", text.SingleLine(set))
	}
	for _, w := range r.Warnings {
		cmd.PrintErrln("warning:", text.SingleLine(w.String()))
	}
}
