package partnercmd

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/exchange/period"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/bridge"
	"github.com/synservice/synservice/internal/partner/folders"
)

// An exported is one line of what evidence prints for a period.
type exported struct {
	File   string            `json:"file"`
	ID     string            `json:"id"`
	Number string            `json:"number,omitempty"`
	Result agreement.Verdict `json:"result"`
}

// An export writes the evidence of a period into a folder.
type export struct {
	session
	evidenceFlags
	period   period.Period
	list     *cli.Listing[exported]
	unsigned int
	written  int
	cmd      *cobra.Command
	messages bridge.Archive
}

func (p *program) exportEvidence(cmd *cobra.Command, f evidenceFlags) error {
	days, err := f.days.parse()
	if err != nil {
		return err
	}
	switch {
	case !days.Bounded():
		return cli.Usagef("name an id, or a period with --month, --since or --until")
	case f.out == "":
		return cli.Usagef("a period needs a folder in --out")
	case f.key != "" || f.which.attempt != 0:
		return cli.Usagef("a period takes no --key or --attempt")
	}
	list := cli.NewListing(cmd, func(e exported) []string {
		return []string{e.File, string(e.Result), e.Number}
	}, "FILE", "RESULT", "NUMBER")
	return p.withClient(func(s session) error {
		e := &export{session: s, evidenceFlags: f, period: days, list: list, cmd: cmd, messages: s.archive(cmd.Context())}
		err := errors.Join(e.run(cmd.Context()), list.Close())
		if err == nil && e.written+e.unsigned == 0 && !days.OfDocument {
			cmd.PrintErrln("note: the period is that of the results, unless --date-of document is given")
		}
		if err != nil || e.unsigned == 0 {
			return err
		}
		return hint.Wrap(fmt.Errorf("%d of the period's results are not signed, so they prove nothing and have no file",
			e.unsigned),
			`a hub signs what it decides once it has credentials: see "synservice party add"`)
	})
}

func (e *export) run(ctx context.Context) error {
	ledger, err := e.ledger(ctx)
	if err != nil {
		return err
	}
	for item, err := range e.client.Results(ctx, 0) {
		if err == nil {
			err = e.add(ledger, item.Result)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// add writes one result's file, if the result is final and selected.
func (e *export) add(ledger *conversation.Ledger, r agreement.Result) error {
	line, dir, inPeriod := exported{ID: r.ID, Result: r.Result}, "agreements", e.period.HasTime(r.DecidedAt)
	var c *conversation.Conversation
	ref, mode, sync, isSync := protocol.ParseScope(r.Terms)
	if isSync && sync != mode.Final() || !e.which.SelectsTerms(r.Terms) || !inPeriod && !e.period.OfDocument {
		return nil
	}
	if _, ours := evidence.ConversationOf(r, e.party); ours {
		var err error
		if c, err = ledger.Get(conversation.Ref(ref)); err == nil {
			line.Number, dir = c.Number, filepath.Join(string(c.With), string(c.PIP))
			inPeriod = inPeriod && !e.period.OfDocument || e.period.Has(c)
		} else if !errors.Is(err, conversation.ErrUnknown) {
			return err
		}
	}
	if !inPeriod {
		return nil
	}
	data, err := writeEvidence(e.cmd, e.messages, r, c)
	if err != nil {
		return err
	} else if data == nil {
		e.unsigned++
		return nil
	}
	// The key keeps apart what has one id, or ids that a file system takes for one.
	stem, _ := folders.Escape(r.ID)
	line.File = filepath.Join(e.out, dir, fmt.Sprintf("%s.%.8s%s", stem, r.Key, evidenceSuffix))
	if err := files.MkdirAll(filepath.Dir(line.File), 0o777); err != nil {
		return err
	}
	if err := files.Replace(line.File, data); err != nil {
		return err
	}
	e.written++
	return e.list.Add(line)
}
