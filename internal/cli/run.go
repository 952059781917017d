package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/pip"
)

// An Exit is an exit code. Returned as an error, it ends a command without printing anything more.
type Exit int

// The codes other than 0.
const (
	ExitError   Exit = 1
	ExitUsage   Exit = 2
	ExitFailure Exit = 3 // an agreed failure, or an invalid document
	ExitPending Exit = 4 // stored, and no result yet
)

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

type exitError struct {
	error
	code Exit
}

func (c exitError) Unwrap() error { return c.error }

// With gives an error another code than ExitError. With --json, Run also prints those of codes 3 and 4 on stdout.
func (e Exit) With(err error) error {
	if err == nil {
		return nil
	}
	return exitError{err, e}
}

// Usagef returns an error in the command line.
func Usagef(format string, args ...any) error { return ExitUsage.With(fmt.Errorf(format, args...)) }

// Run executes a program, and returns its exit code. The first interrupt ends the command's context; a second one kills.
func Run(root *cobra.Command) int {
	TuneRuntime()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if bad, ok := errors.AsType[*strconv.NumError](err); ok {
			flag, _, _ := strings.Cut(err.Error(), ": strconv")
			return fmt.Errorf("%s: %q is not a whole number that it takes", flag, bad.Num)
		}
		return err
	})
	began := false
	trackStart(root, &began)
	hideEmptyDefaults(root)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, silent := errors.AsType[Exit](err); silent {
		return int(code)
	}
	if !began && !errors.As(err, new(exitError)) {
		err = ExitUsage.With(err)
	}
	if wantsJSON(cmd) {
		printAnswer(cmd, CodeOf(err), err)
	}
	PrintError(cmd, err)
	return int(CodeOf(err))
}

// CodeOf returns the code that [Exit.With] has given an error, or else ExitError.
func CodeOf(err error) Exit {
	if c, ok := errors.AsType[exitError](err); ok {
		return c.code
	}
	return ExitError
}

// PrintError prints an error and its hint on stderr.
func PrintError(cmd *cobra.Command, err error) {
	remedy := hint.Of(err)
	if errors.Is(err, nats.ErrConnectionClosed) && remedy == "" { // we reconnect for ever, unless the login is refused
		remedy = "the hub no longer accepts these credentials: ask its operator, and start again with the new file"
	}
	if CodeOf(err) == ExitUsage && remedy == "" {
		remedy = fmt.Sprintf("see %q", cmd.CommandPath()+" --help")
	}
	cmd.PrintErrln("error:", text.Sanitize(err.Error()))
	if remedy != "" {
		cmd.PrintErrln("hint:", remedy)
	}
}

// printAnswer prints as JSON the errors that a calling program takes as answers: invalid input, and no result yet.
func printAnswer(cmd *cobra.Command, code Exit, err error) {
	answer := struct {
		Valid    *bool           `json:"valid,omitzero"`
		State    agreement.State `json:"state,omitempty"`
		Reason   string          `json:"reason"`
		Findings []pip.Finding   `json:"findings,omitempty"`
	}{Reason: strings.ToValidUTF8(err.Error(), "?")}
	if invalid, ok := errors.AsType[*pip.InvalidError](err); ok {
		answer.Findings = invalid.Findings
	}
	switch code {
	case ExitFailure:
		answer.Valid = new(false)
	case ExitPending:
		answer.State = agreement.StateOpen
	default:
		return
	}
	_ = PrintJSON(cmd.OutOrStdout(), answer) // stderr and the exit code report the same
}

// trackStart makes every command set began when it starts to run. Any error before that is wrong usage.
func trackStart(cmd *cobra.Command, began *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*began = true
			return run(cmd, args)
		}
	} else if cmd.HasParent() && cmd.HasSubCommands() {
		// Left alone, cobra answers a misspelt subcommand of a group with help and exit code 0.
		cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	for _, sub := range cmd.Commands() {
		trackStart(sub, began)
	}
}

// hideEmptyDefaults keeps "(default [])" out of the help, which pflag does by itself only for some types of flag.
func hideEmptyDefaults(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if _, isList := f.Value.(pflag.SliceValue); f.DefValue == "[]" && !isList {
			f.DefValue = ""
		}
	})
	for _, sub := range cmd.Commands() {
		hideEmptyDefaults(sub)
	}
}

// AddGroup adds commands under a heading of the help, in the order given.
func AddGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	cobra.EnableCommandSorting = false
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}
