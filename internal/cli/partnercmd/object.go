package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/partner/api"
	"github.com/synservice/synservice/object"
	"github.com/synservice/synservice/pip"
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

func transactionListing(cmd *cobra.Command) *cli.Listing[*object.Status] {
	return cli.NewListing(cmd, func(s *object.Status) []string {
		var objects []string
		for _, o := range s.Objects {
			state := strings.Replace(string(o.State), string(object.Public), "locked", 1) // unchanged, so only locked
			objects = append(objects, fmt.Sprintf("%s (%s)", o.Ref, state))
		}
		detail := text.Clip(cmp.Or(s.Reason, strings.Join(objects, ", ")), 160)
		return []string{s.Name, string(s.State), cli.Time(s.Began), cli.Time(s.Changed), cmp.Or(s.Awaits, "-"), detail}
	}, "TRANSACTION", "STATE", "BEGAN", "CHANGED", "AWAITS", "OBJECTS")
}

type transactionAction func(*object.Transaction, context.Context) error

// onTransaction acts on a transaction, and then prints its status.
func (p *program) onTransaction(cmd *cobra.Command, name string, existing bool, act transactionAction) error {
	return p.withStore(cmd, existing, func(ctx context.Context, store *object.Store) error {
		t := store.Transaction(name)
		if err := act(t, ctx); err != nil {
			return err
		}
		return transactionListing(cmd).Stream(nil, func(yield func(*object.Status, error) bool) { yield(t.Status(ctx)) })
	})
}

func (p *program) objectEnd(name, short string, end transactionAction) *cobra.Command {
	return &cobra.Command{
		Use: name + " TRANSACTION", Short: short, Args: cli.Args("TRANSACTION"),
		RunE: func(cmd *cobra.Command, args []string) error { return p.onTransaction(cmd, args[0], mustExist, end) },
	}
}

func (p *program) objectTransactions() *cobra.Command {
	return &cobra.Command{
		Use:   "transactions [TRANSACTION]",
		Short: "List the open transactions, with their age and their locks, or show any one",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return p.onTransaction(cmd, args[0], mustExist, func(*object.Transaction, context.Context) error { return nil })
			}
			return p.withStore(cmd, mustExist, func(ctx context.Context, store *object.Store) error {
				return transactionListing(cmd).Stream(nil, store.Transactions(ctx))
			})
		},
	}
}

// tieToAgreement warns if the transaction is not the only one that the agreement decides.
func tieToAgreement(ctx context.Context, cmd *cobra.Command, t *object.Transaction, terms agreement.Terms) error {
	if err := t.TieToAgreement(ctx, terms); err != nil {
		return err
	}
	status, err := t.Status(ctx)
	if err == nil && status.Warning != "" {
		cmd.PrintErrln("warning:", text.SingleLine(status.Warning))
		cmd.PrintErrln("hint: if they are separate deals with one id, give each agreement a --scope of its own")
	}
	return err
}

func (p *program) objectTie() *cobra.Command {
	var terms agreement.Terms
	var with []string
	var code, from, to, rule, deadline string
	cmd := &cobra.Command{
		Use:   "tie TRANSACTION --id ID (--pip CODE --from PARTY | --pip CODE --to PARTY | --with PARTIES)",
		Short: "Let a result end a transaction: success publishes it, and failure discards it",
		Long: `Tie a transaction to a conversation, or to an agreement with the terms that "partner outcome" takes.
From then on only that result can end it. "partner serve" applies the result.`,
		Example: "  partner object tie PO-1 --party seller --id PO-1 --pip 3A4 --from buyer",
		Args:    cli.Args("TRANSACTION"),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := p.identity()
			if err != nil {
				return err
			}
			if (code == "") != (from+to == "") {
				return cli.Usagef("a conversation is named by --pip, with --from or --to")
			}
			if p.tiePolicy, err = p.policy(); err != nil {
				return err
			}
			if terms.Fixed.Deadline, err = parseDeadline(deadline); err != nil {
				return err
			}
			return p.onTransaction(cmd, args[0], mayCreate, func(t *object.Transaction, ctx context.Context) error {
				if code == "" {
					terms.Parties, terms.Rule = append(parties(with), id.party), agreement.Rule(rule)
					return tieToAgreement(ctx, cmd, t, terms)
				}
				return t.TieToConversation(ctx, conversation.Ref{
					ID: terms.ID, PIP: pip.Code(code),
					Initiator: cmp.Or(agreement.Party(from), id.party), Responder: cmp.Or(agreement.Party(to), id.party),
				})
			})
		},
	}
	f := cmd.Flags()
	f.StringVar(&terms.ID, "id", "", "the conversation's or the agreement's `ID`")
	f.StringVar(&code, "pip", "", "the `CODE` of the conversation's PIP")
	f.StringVar(&from, "from", "", "the `PARTY` that starts the conversation")
	f.StringVar(&to, "to", "", "the `PARTY` with which this one starts the conversation")
	f.StringSliceVar(&with, "with", nil, "the agreement's other `PARTIES`")
	f.StringVar(&terms.Scope, "scope", "", "the agreement's `SCOPE`")
	f.StringVar(&rule, "rule", "", "the agreement's `RULE` (default all)")
	f.StringVar(&deadline, "deadline", "", "the agreement's deadline, for a rule other than all: a `TIME` in RFC 3339")
	f.StringVar(&terms.Fixed.Digest, "digest", "", "the agreement's `DIGEST`, for a rule other than all")
	cli.AllowEmpty(cmd, "scope", "rule", "deadline", "digest")
	cli.Require(cmd, "id")
	cmd.MarkFlagsOneRequired("from", "to", "with")
	cmd.MarkFlagsMutuallyExclusive("from", "to", "with")
	return p.addConfigFlag(cmd)
}
