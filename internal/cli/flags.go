package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

const mayBeEmpty = "may be empty"

// AllowEmpty lets flags be given with an empty value, which all others refuse. It is not for filters and selectors:
// with those, an unset shell variable would select everything, or something else, and the command would succeed.
func AllowEmpty(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(cmd.Flags().SetAnnotation(name, mayBeEmpty, []string{"true"}))
	}
}

// settings are the flags of many commands for which an empty value has always meant the default.
var settings = []string{"server", "creds", "namespace", "party", "config"}

func refuseEmptyFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if isEmpty(f.Value) && f.Annotations[mayBeEmpty] == nil && !slices.Contains(settings, f.Name) {
			err = Usagef("--%s is empty: give it a value, or leave it out", f.Name)
		}
	})
	return err
}

func isEmpty(value pflag.Value) bool {
	if list, ok := value.(pflag.SliceValue); ok {
		return isBlank(strings.Join(list.GetSlice(), ""))
	}
	return value.Type() == "string" && isBlank(value.String())
}

func isBlank(s string) bool { return strings.TrimSpace(s) == "" }

// FilterArgs extends a check of arguments that are filters: none of them may be empty.
func FilterArgs(name string, check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if slices.ContainsFunc(args, isBlank) {
			return fmt.Errorf("%s is empty", name)
		}
		return check(cmd, args)
	}
}

// Args requires exactly the named arguments.
func Args(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", strings.Join(names[len(args):], " and "))
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %.70q", args[len(names)])
		}
		return nil
	}
}

// ArgsOrMore is Args for a command that takes any number of further arguments.
func ArgsOrMore(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return Args(names...)(cmd, args[:min(len(args), len(names))])
	}
}

// Require makes flags mandatory.
func Require(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}

// AddSelector adds the flags that say which of the conversations with one id is meant.
func AddSelector(cmd *cobra.Command, s *protocol.Selector) {
	cmd.Flags().StringVar(&s.With, "with", "", "only those with this `PARTY`")
	cmd.Flags().StringVar(&s.PIP, "pip", "", "only conversations of the PIP with this `CODE`")
	cmd.Flags().StringVar(&s.From, "from", "", "only conversations that this `PARTY` began")
}

// NoneSelected is the error for flags that exclude everything that has the id.
func NoneSelected(id string, found int) error {
	return hint.Wrap(fmt.Errorf("--with, --pip and --from select none of the %d with the id %q", found, id),
		"leave them out to see all")
}

// ParseState reads a --state flag. It is empty if the flag was not given.
func ParseState(s string) (agreement.State, error) {
	switch state := agreement.State(strings.ToLower(strings.TrimSpace(s))); state {
	case "", agreement.StateOpen, agreement.StateSuccess, agreement.StateFailure:
		return state, nil
	}
	return "", Usagef("unknown state %.40q: use open, success or failure", s)
}
