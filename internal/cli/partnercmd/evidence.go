package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/bridge"
)

type evidenceFlags struct {
	out, key string
	which    choice
	days     periodFlags
}

func (p *program) evidence() *cobra.Command {
	var f evidenceFlags
	cmd := &cobra.Command{
		Use:   "evidence ID | --month MONTH --out DIR",
		Short: "Write one file that proves who agreed to which bytes, and when",
		Long: `Write one file that proves who agreed to which bytes, and when. It holds no document, and nothing of other
agreements, except that the other firm's own messages are in it if a bridge reaches that firm.
"partner verify" checks it offline. Keep it: after a restore of the hub, "partner reinstate" takes it.
ID may be a document's number, and stands for the latest attempt. With a period in its place, each result of that period
gets a file in the folder --out.`,
		Example: "  partner evidence INV-1 --out INV-1.evidence\n  partner evidence --month 2026-03 --out evidence/2026-03",
		Args: func(cmd *cobra.Command, args []string) error {
			if f.days == (periodFlags{}) {
				return cli.Args("ID")(cmd, args)
			}
			return cli.Args()(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return p.exportEvidence(cmd, f)
			}
			return p.withClient(func(s session) error {
				data, err := s.evidence(cmd, f, args[0])
				if err != nil {
					return err
				}
				if f.out != "" {
					return files.Replace(f.out, data)
				}
				return cli.Printf(cmd, "%s", data)
			})
		},
	}
	cmd.Flags().StringVar(&f.out, "out", "", "write to this `FILE` instead of stdout; for a period, to this folder")
	cmd.Flags().StringVar(&f.key, "key", "", "the start of the agreement's `KEY`, if several have the id")
	cli.AllowEmpty(cmd, "out")
	f.which.add(cmd)
	f.days.add(cmd)
	return cmd
}

func (s session) evidence(cmd *cobra.Command, f evidenceFlags, name string) ([]byte, error) {
	ctx := cmd.Context()
	name, err := agreement.ParseID(name)
	if err != nil {
		return nil, err
	}
	ledger, err := s.ledger(ctx)
	if err != nil {
		return nil, err
	}
	own, err := ledger.Search(name)
	if err != nil {
		return nil, err
	}
	f.which.noteSharing(cmd, own, name)
	query := evidence.Query{ID: name, Selector: f.which.Selector, Key: f.key}
	hasID := func(c *conversation.Conversation) bool { return c.ID == name }
	switch named := f.which.named(own, name); {
	case f.key != "" && f.which.attempt == 0 && slices.ContainsFunc(own, hasID):
	case len(named) == 0 && f.which.attempt != 0:
		return nil, fmt.Errorf("%s has no attempt %d", name, f.which.attempt)
	case slices.ContainsFunc(named, func(c *conversation.Conversation) bool { return c.ID != named[0].ID }):
		return nil, ambiguous(name, named)
	case len(named) > 0:
		query.ID = named[0].ID
	}
	for _, c := range own {
		if c.State == agreement.StateOpen && c.ID == query.ID {
			query.Open = append(query.Open, protocol.Ref(c.Ref))
		}
	}
	result, err := evidence.Find(ctx, s.client, query)
	if errors.Is(err, evidence.ErrPending) {
		return nil, cli.ExitPending.With(fmt.Errorf("%s has no result yet", query.ID))
	} else if err != nil && !errors.Is(err, evidence.ErrUnsigned) {
		return nil, err
	}
	ref, ours := evidence.ConversationOf(result, s.party)
	var c *conversation.Conversation
	if i := slices.IndexFunc(own, func(c *conversation.Conversation) bool { return ours && protocol.Ref(c.Ref) == ref }); i >= 0 {
		c = own[i]
	}
	data, writeErr := writeEvidence(cmd, s.archive(ctx), result, c)
	if data == nil {
		return nil, cmp.Or(writeErr, err)
	}
	return data, writeErr
}

func (s session) archive(ctx context.Context) bridge.Archive {
	own, _ := endpoint.New(s.Conn, s.party, string(s.ns), nil) // the session has checked the names
	return bridge.NewArchive(ctx, own)
}

// writeEvidence returns nil if nothing would prove the result: neither the hub's signature, nor a bridge's messages.
// c is the result's conversation, or nil.
func writeEvidence(cmd *cobra.Command, archive bridge.Archive, r agreement.Result, c *conversation.Conversation) ([]byte, error) {
	var preimage *evidence.Preimage
	var messages *evidence.Exchange
	var err error
	if c != nil {
		preimage = preimageOf(c)
	}
	if c != nil && r.Final() {
		messages, err = archive.Exchange(cmd.Context(), c)
	}
	if errors.Is(err, bridge.ErrRemoved) {
		cmd.PrintErrf("warning: %s: %v\n", c.ID, err)
		messages, err = nil, nil
	}
	if err != nil || r.Signature == "" && messages == nil {
		return nil, err
	}
	return evidence.WriteBridged(r, preimage, messages)
}

func preimageOf(c *conversation.Conversation) *evidence.Preimage {
	return &evidence.Preimage{
		Terms:   protocol.NewTerms(protocol.Mode(c.Sync), c.Limits),
		Request: protocol.Digest(c.Request.Digest), Response: protocol.Digest(c.Response.Digest),
	}
}
