package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const mayBeEmpty = "may be empty"

// AllowEmpty lets flags be given with an empty value, which all others refuse. It is not for filters and selectors:
// with those, an unset shell variable would select everything, or something else, and the command would succeed.
func AllowEmpty(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(cmd.Flags().SetAnnotation(name, mayBeEmpty, []string{"true"}))
	}
}

func refuseEmptyFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if isEmpty(f.Value) && f.Annotations[mayBeEmpty] == nil {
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

// FilterArgs adds to a check of arguments that none is empty, for arguments that are filters.
func FilterArgs(name string, check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if slices.ContainsFunc(args, isBlank) {
			return fmt.Errorf("%s is empty", name)
		}
		return check(cmd, args)
	}
}
