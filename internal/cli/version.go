package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is what the Go toolchain has stamped on the program: a tag, or else the commit.
func version() string {
	var stamped string
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		stamped = info.Main.Version
	}
	return fmt.Sprintf("%s (%s, %s/%s)", cmp.Or(stamped, "unknown"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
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
