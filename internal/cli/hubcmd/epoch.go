package hubcmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/wire/epoch"
	"github.com/synservice/synservice/internal/wire/payload"
)

func (p program) epoch() *cobra.Command {
	return &cobra.Command{
		Use:   "epoch",
		Short: "Show when the hub was restored, and which parties have handed back their results since",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withSession(func(s session) error {
				e, err := epoch.Current(cmd.Context(), s.Conn, s.ns, "")
				if err != nil {
					return err
				}
				return cli.Print(cmd, e, "%s", describeEpoch(e))
			})
		},
	}
}

func describeEpoch(e payload.Epoch) string {
	var text string
	if e.ID != 0 {
		text = fmt.Sprintf("epoch %d: restored at %s, from a backup of %s\n", e.ID, cli.Time(e.Restored), cli.Time(e.Backup))
	} else {
		text = "epoch 0: no restore is on record\n"
	}
	if len(e.Back) > 0 {
		text += "handed back: " + strings.Join(e.Back, ", ") + "\n"
	}
	if len(e.Awaited) > 0 {
		text += "not handed back: " + strings.Join(e.Awaited, ", ") + "\n"
	}
	switch {
	case e.Held && e.Reinstates:
		return text + "an agreement is held until all of its parties have handed back, or until \"synservice resume\"\n"
	case e.Held:
		return text + "nothing expires until \"synservice resume\"\n"
	}
	return text + "nothing is held\n"
}

type resumed struct {
	Resumed bool `json:"resumed"`
	// Overridden are the parties that the hold was still waiting for.
	Overridden []string `json:"overridden,omitempty"`
}

func (p program) resume() *cobra.Command {
	return &cobra.Command{
		Use:   "resume",
		Short: "End the hold after a restore, without waiting for further parties to hand back their results",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withSession(func(s session) error {
				owners, err := inventory.New(s.Conn, s.ns).Owners(cmd.Context())
				if len(owners) == 0 {
					return err
				}
				// A resume needs only the broker, so it goes ahead without the service's answer.
				e, askErr := epoch.Current(cmd.Context(), s.Conn, s.ns, "")
				if askErr != nil {
					cmd.PrintErrf("warning: cannot tell which parties have not handed back: %v\n", askErr)
				}
				for _, owner := range owners {
					err = errors.Join(err, owner.Resume(cmd.Context()))
				}
				if err != nil {
					return hint.Wrap(err, "running it again is safe")
				}
				report, text := resumed{Resumed: true}, "resumed: no deadline of this hub is on hold now\n"
				if e.Held && len(e.Awaited) > 0 {
					report.Overridden = e.Awaited
					text += "overridden: " + strings.Join(e.Awaited, ", ") +
						" had not handed back, so results that only they have may be decided anew\n"
				}
				return cli.Print(cmd, report, "%s", text)
			})
		},
	}
}
