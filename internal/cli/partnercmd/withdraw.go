package partnercmd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
)

// resultWait is how long withdraw waits for the result, which follows from its outcome at once unless the service is away.
const resultWait = 10 * time.Second

type withdrawFlags struct {
	which  choice
	reason string
	idOnly bool
}

func (p *program) withdraw() *cobra.Command {
	var f withdrawFlags
	cmd := &cobra.Command{
		Use:   "withdraw ID --with PARTY --pip CODE",
		Short: "End a conversation in failure, unless this party has said success",
		Long: `End a conversation in failure, unless this party has said success. ID may be the document's number.
The sender of an invoice says success when it gets the Ack. After that, only a credit note helps.
Exit code 0 means that the conversation fails, and 1 that it is too late.`,
		Example: `  partner withdraw PO-1 --party buyer --with seller --pip 3A4 --reason "ordered by mistake"`,
		Args:    cli.Args("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := agreement.ParseID(args[0])
			if err != nil {
				return cli.ExitUsage.With(err)
			}
			return p.withPartySession(func(s session) error {
				return p.withManager(cmd, s, func(ctx context.Context, m *conversation.Manager) error {
					return f.run(ctx, cmd, m, name)
				})
			})
		},
	}
	f.which.add(cmd)
	cmd.Flags().BoolVar(&f.idOnly, "id-only", false, "take ID for an id, although it is the number of other open documents too")
	cmd.Flags().StringVar(&f.reason, "reason", "", "`TEXT` that the other party is shown")
	cli.AllowEmpty(cmd, "reason")
	return cmd
}

func (f withdrawFlags) run(ctx context.Context, cmd *cobra.Command, m *conversation.Manager, name string) error {
	found, err := m.Search(name)
	if err != nil {
		return err
	}
	list := f.which.named(found, name)
	for _, other := range f.which.sharing(found, name) {
		if other.Withdrawable() && !f.idOnly {
			return hint.Wrap(fmt.Errorf("%s is an id, and also the number of the open conversation %s", name, other.ID),
				"name that one by its id, or pass --id-only")
		}
	}
	if len(list) == 0 {
		return hint.Wrap(fmt.Errorf("no such conversation has the id or number %q", name), `"partner list" shows them`)
	} else if len(list) > 1 {
		return ambiguous(name, list)
	}
	c := list[0]
	if err := m.Withdraw(asUser(ctx), c.Ref, f.reason); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, resultWait)
	defer cancel()
	if _, err := m.Wait(waiting, c.Ref); err != nil && !errors.As(err, new(*conversation.PendingError)) {
		return err
	}
	if c, err = m.Get(c.Ref); err != nil {
		return err
	}
	if c.State == agreement.StateOpen {
		return cli.Print(cmd, newConversationView(c), "withdrawn: %s; its result will be failure\n", c.Ref)
	}
	return cli.Print(cmd, newConversationView(c), "%s\n", endLine(c))
}
