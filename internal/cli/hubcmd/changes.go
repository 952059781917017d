package hubcmd

import (
	"cmp"
	"os"
	"os/user"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/trust"
)

// editRegistry is [datadir.Folder.Update] for a command. It records who has run that, for "synservice changes".
func editRegistry(folder datadir.Folder, edit func(r *trust.Registry, created bool) error) (*trust.Registry, error) {
	return folder.Update(func(r *trust.Registry, created bool) error {
		return r.Edit(author(), func() error { return edit(r, created) })
	})
}

// author returns user@host. No party's name has an @, so the two cannot be confused.
func author() string {
	name := strconv.Itoa(os.Getuid()) // a container's user often has no name
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return name + "@" + cmp.Or(host, "unknown")
}

func (p program) changes() *cobra.Command {
	return &cobra.Command{
		Use:   "changes",
		Short: "List the changes to members, keys and tokens, with who made them and when",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			row := func(c trust.Change) []string {
				when := "-"
				if !c.At.IsZero() {
					when = cli.Time(c.At)
				}
				return []string{when, cmp.Or(c.By, "-"), string(c.Member), c.What}
			}
			return printList(cmd.Context(), p, service.Changes, "", cli.NewListing(cmd, row, "WHEN", "BY", "MEMBER", "CHANGE"))
		},
	}
}
