package hubcmd

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

func (p program) status() *cobra.Command {
	var only protocol.Selector
	cmd := &cobra.Command{
		Use:   "status ID",
		Short: "Show every agreement with an id: its outcomes, who is awaited, and the reason for its result",
		Args:  cli.Args("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := agreement.ParseID(args[0])
			if err != nil {
				return cli.ExitUsage.With(err)
			}
			return p.withSession(func(s session) error { return p.runStatus(cmd, s, id, only) })
		},
	}
	cli.AddSelector(cmd, &only)
	return cmd
}

func (p program) runStatus(cmd *cobra.Command, s session, id string, only protocol.Selector) error {
	var list []agreement.Status
	found := 0
	err := rpc.Pages(func(after string) (payload.Page, error) {
		return ask(cmd.Context(), s, rpc.Status, payload.StatusRequest{ID: id, After: after})
	}, func(a agreement.Status) error {
		found++
		if !only.SelectsTerms(a.Terms) {
			return nil
		}
		list = append(list, a)
		return cli.Print(cmd, a, "") // JSON streams, and text needs the whole list
	})
	switch {
	case err != nil:
		return err
	case found == 0:
		return hint.Wrap(fmt.Errorf("no agreement has the id %q", id), `a conversation shows here once one side has finished, `+
			`and in "partner status" from its start; "synservice refused" lists outcomes that did not count`)
	case len(list) == 0:
		return cli.NoneSelected(id, found)
	case p.JSON:
		return nil
	}
	return cli.PrintAgreements(cmd.OutOrStdout(), list)
}

func (p program) list() *cobra.Command {
	var state string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List agreements: the open ones by id, then the others in the order of their results",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := cli.ParseState(state)
			if err != nil {
				return err
			}
			needsNote := false
			out := cli.NewListing(cmd, func(s agreement.Status) []string {
				at, reason := cli.Time(s.DecidedAt), cmp.Or(text.Clip(protocol.ExplainRefusal(s), 80), string(s.Reason))
				if s.State == agreement.StateOpen {
					at, reason = cli.Deadline(s), "awaits "+text.Clip(text.Join(s.Missing, ","), 60)
				}
				needsNote = needsNote || cli.MayFailSooner(s)
				if !s.Final() {
					reason = cli.NotFinal + ": " + reason
				}
				return []string{s.ID, string(s.State), reason, at, text.Clip(text.Join(s.Parties, ","), 60), s.Scope}
			}, "ID", "STATE", "REASON", "DECIDED OR DUE", "PARTIES", "SCOPE")
			err = printList(cmd.Context(), p, rpc.List, string(state), out)
			if needsNote {
				cmd.PrintErrln("note:", cli.SoonerNote)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&state, "state", "", "only those that are `open|success|failure`")
	return cmd
}

func (p program) refused() *cobra.Command {
	return &cobra.Command{
		Use:   "refused [POSITION]",
		Short: "List the input that did not count, or print the input at a position byte for byte",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return p.printInput(cmd, args[0])
			}
			return printList(cmd.Context(), p, rpc.Refused, "", cli.NewRefusals(cmd))
		},
	}
}

func (p program) printInput(cmd *cobra.Command, position string) error {
	var request payload.InputRequest
	if _, err := fmt.Sscanf(strings.TrimSpace(position), "%d.%d", &request.At.Sequence, &request.At.Element); err != nil {
		return cli.Usagef("%.40q is not a position: take one from the list, such as 17.0", position)
	}
	return p.withSession(func(s session) error {
		for {
			part, err := ask(cmd.Context(), s, rpc.Input, request)
			if err != nil {
				return err
			}
			if _, err := cmd.OutOrStdout().Write(part.Data); err != nil || !part.More {
				return err
			}
			request.Offset += len(part.Data)
		}
	})
}
