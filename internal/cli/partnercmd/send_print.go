package partnercmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
)

func awaiting(c *conversation.Conversation) string {
	switch {
	case c.Until.IsZero():
		return c.Awaiting
	case c.Deadline.Before(c.Until):
		return fmt.Sprintf("%s: it can fail at %s unless a manager runs, and otherwise at %s",
			c.Awaiting, cli.Time(c.Deadline), cli.Time(c.Until))
	}
	return c.Awaiting + " until " + cli.Time(c.Until)
}

func printNotes(cmd *cobra.Command, f sendFlags, c *conversation.Conversation) {
	if c.DuplicateOf != "" {
		cmd.PrintErrf("warning: %s is a duplicate of %s\n", c.ID, c.DuplicateOf)
	}
	for _, set := range c.Skipped {
		if !slices.Contains(f.remarks.Skipped, set) {
			cmd.PrintErrf("warning: the rule set %s has judged nothing in the response\n", text.SingleLine(set))
		}
	}
	if note := outdatedNote(c); note != "" {
		cmd.PrintErrln("note:", note)
	}
	switch {
	case c.State != agreement.StateFailure || c.DuplicateOf != "" || f.ID != "" && !f.Retry:
	case c.RetriedAs != "":
		cmd.PrintErrf("note: it has been tried again as %s\n", c.RetriedAs)
	case c.Unanswered:
		cmd.PrintErrf("hint: ask %s whether it has the document. If not, pass --retry --anyway --attempt %d\n", c.With,
			c.Attempt+1)
	case c.Attempt > 1:
		cmd.PrintErrf("hint: to try again, correct the document, or pass --retry --attempt %d\n", c.Attempt+1)
	default:
		cmd.PrintErrln("hint: to try again, with the same or a corrected document, add --retry")
	}
}

// resultJSON appends to a result what its conversation knows of the document.
func resultJSON(c *conversation.Conversation) ([]byte, error) {
	result := c.Result.Bytes()
	if c.Number == "" && c.Skipped == nil {
		return result, nil
	}
	more, err := json.Marshal(struct {
		Number      string   `json:"number"`
		RefersTo    string   `json:"refers_to,omitempty"`
		DuplicateOf string   `json:"duplicate_of,omitempty"`
		RetryOf     string   `json:"retry_of,omitempty"`
		Skipped     []string `json:"skipped,omitempty"`
	}{c.Number, c.RefersTo, c.DuplicateOf, c.RetryOf, c.Skipped})
	if err != nil {
		return nil, err
	}
	return slices.Concat(result[:len(result)-1], []byte(","), more[1:]), nil
}

func printOpen(cmd *cobra.Command, c *conversation.Conversation) error {
	cmd.PrintErrf("pending: %s is stored, and has no result yet: waiting for %s\n", c.ID, awaiting(c))
	switch {
	case c.Rejection != "":
		cmd.PrintErrf("%s rejected it: %s\n", c.With, text.Sanitize(c.Rejection))
		cmd.PrintErrln("hint: send the corrected document under the same id")
	case c.InDoubt:
		cmd.PrintErrln("hint: run the same command again to keep waiting")
	case strings.HasPrefix(c.Awaiting, "the handler"):
		cmd.PrintErrf("hint: \"partner serve\" ran when %s began, so it must validate the response before the deadline, %s\n",
			c.ID, cli.Time(c.Deadline))
	default:
		cmd.PrintErrf("hint: a manager of %s must run before the deadline, %s: run the same command again, or \"partner serve\"\n",
			c.Initiator, cli.Time(c.Deadline))
	}
	return cli.Pending(cmd, newConversationView(c))
}

func (p *program) printEnd(cmd *cobra.Command, f sendFlags, c *conversation.Conversation) error {
	if f.out != "" && c.Succeeded() {
		response, err := c.Agreed(cmd.Context())
		if err == nil {
			err = files.Replace(f.out, response)
		}
		if err != nil {
			return hint.Wrap(fmt.Errorf("%s has succeeded, but its response is not written: %w", c.ID, err),
				"run the same command again to get it")
		}
	}
	responseUnsaved := f.out == "" && c.TookEnd && c.Succeeded() && c.Response.Digest != ""
	if responseUnsaved && !p.JSON {
		cmd.PrintErrf("hint: the response is in no folder; \"partner status %s --document response --with %s --pip %s --from %s\" prints it\n",
			c.ID, c.With, c.PIP, c.Initiator)
	}
	if c.Reported != "" {
		cmd.PrintErrf("warning: the result is success, but invalid content was reported with PIP 0A1: %s\n",
			text.Sanitize(c.Reported))
	}
	if p.JSON && c.Result != nil {
		line, err := resultJSON(c)
		if err := cmp.Or(err, cli.Printf(cmd, "%s\n", line)); err != nil || c.Succeeded() {
			return err
		}
		return cli.ExitFailure
	}
	if err := cli.Print(cmd, newConversationView(c), "%s\n", endLine(c)); err != nil || c.Succeeded() {
		return err
	}
	return cli.ExitFailure
}

func endLine(c *conversation.Conversation) string {
	line := fmt.Sprintf("%s: %s", c.State, c.Ref)
	if c.Reason != "" {
		line += ": " + text.SingleLine(c.Reason)
	}
	if c.Inferred != "" {
		line += fmt.Sprintf(" (the outcome of %s is inferred from %s)", c.With, c.Inferred)
	}
	if c.Sync == conversation.None {
		line += fmt.Sprintf(" (our own view: with sync none, %s may have another)", c.With)
	}
	return line
}
