package partnercmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/partner/api"
	"github.com/synservice/synservice/object"
	"github.com/synservice/synservice/process"
)

func (p *program) object() *cobra.Command {
	return group("object", "Keep business objects whose changes nobody sees until they are published",
		`An object is JSON, under a type and an id. With --tx, a write is private to that transaction, and locks the object;
a read sees the transaction's own writes. Without it, reads and writes are public.`,
		p.objectGet(), p.objectPut(), p.objectDelete(), p.objectList(),
		p.objectEnd("publish", "Make all of a transaction's writes public at once", (*object.Transaction).Publish),
		p.objectEnd("discard", "Drop a transaction's writes, unless it awaits a result", (*object.Transaction).Discard),
		p.objectTie(), p.objectTransactions())
}

func (p *program) withStore(cmd *cobra.Command, existing bool, use func(context.Context, *object.Store) error) error {
	return p.withEngine(cmd, existing, func(ctx context.Context, e *process.Engine) error {
		err := use(ctx, e.Objects())
		if errors.As(err, new(*object.LockedError)) {
			return hint.Wrap(err, `try again later; "partner object transactions" shows what that one waits for`)
		}
		return err
	})
}

type viewAction func(ctx context.Context, cmd *cobra.Command, view api.Objects, args []string) error

// viewCommand adds the flag --tx to a command, which then runs on the view that the flag selects.
func (p *program) viewCommand(cmd *cobra.Command, existing bool, run viewAction) *cobra.Command {
	name := cmd.Flags().String("tx", "", "act within the transaction with this `NAME`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return p.withStore(cmd, existing, func(ctx context.Context, store *object.Store) error {
			return run(ctx, cmd, api.View{Tx: *name}.Of(store), args)
		})
	}
	return cmd
}

func (p *program) objectGet() *cobra.Command {
	return p.viewCommand(&cobra.Command{Use: "get TYPE ID", Short: "Print an object", Args: cli.Args("TYPE", "ID")}, mustExist,
		func(ctx context.Context, cmd *cobra.Command, view api.Objects, args []string) error {
			o, err := view.Get(ctx, object.Ref{Type: args[0], ID: args[1]})
			if err != nil {
				return err
			}
			return cli.Print(cmd, o, "%s\n", o.Value)
		})
}

func (p *program) objectPut() *cobra.Command {
	return p.viewCommand(&cobra.Command{
		Use: "put TYPE ID VALUE", Short: "Write an object; VALUE is JSON, @FILE, or - for stdin",
		Args:    cli.Args("TYPE", "ID", "VALUE"),
		Example: `  partner object put order PO-1 '{"total": 120.50}' --party seller --tx PO-1`,
	}, mayCreate, func(ctx context.Context, cmd *cobra.Command, view api.Objects, args []string) error {
		value, err := readJSON(cmd, "VALUE", args[2])
		if err != nil {
			return err
		}
		ref := object.Ref{Type: args[0], ID: args[1]}
		if err := view.Put(ctx, ref, value); err != nil || !p.JSON {
			return err
		}
		o, err := view.Get(ctx, ref)
		if err != nil {
			return err
		}
		return cli.PrintJSON(cmd.OutOrStdout(), o)
	})
}

func (p *program) objectDelete() *cobra.Command {
	cmd := &cobra.Command{Use: "delete TYPE ID", Short: "Delete an object", Args: cli.Args("TYPE", "ID")}
	return p.viewCommand(cmd, mayCreate, func(ctx context.Context, _ *cobra.Command, view api.Objects, args []string) error {
		return view.Delete(ctx, object.Ref{Type: args[0], ID: args[1]})
	})
}

func (p *program) objectList() *cobra.Command {
	args := cli.FilterArgs("TYPE", cobra.MaximumNArgs(1))
	return p.viewCommand(&cobra.Command{Use: "list [TYPE]", Short: "List objects, from one snapshot", Args: args}, mustExist,
		func(ctx context.Context, cmd *cobra.Command, view api.Objects, args []string) error {
			return cli.NewListing(cmd, func(o *object.Object) []string {
				return []string{o.Type, o.ID, string(o.State), fmt.Sprint(o.Version), text.Clip(string(o.Value), 120)}
			}, "TYPE", "ID", "STATE", "VERSION", "VALUE").Stream(nil, view.List(ctx, strings.Join(args, ""), ""))
		})
}
