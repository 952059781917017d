package partnercmd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// A choice says which of the conversations with an id or a number is meant.
type choice struct {
	protocol.Selector
	attempt int // 0 for the latest
}

func (c *choice) add(cmd *cobra.Command) {
	cli.AddSelector(cmd, &c.Selector)
	cmd.Flags().IntVar(&c.attempt, "attempt", 0, "only the attempt with this number `N`; the first is 1")
}

func (c choice) selects(v *conversation.Conversation) bool {
	return c.Selects(protocol.Ref(v.Ref)) && (c.attempt == 0 || c.attempt == v.Attempt)
}

// named narrows what a search has found to the conversations that a name stands for: those with that id, or else with
// that number. Of several attempts it keeps the latest.
func (c choice) named(found []*conversation.Conversation, name string) []*conversation.Conversation {
	keep := func(list []*conversation.Conversation, want func(*conversation.Conversation) bool) []*conversation.Conversation {
		return slices.DeleteFunc(slices.Clone(list), func(v *conversation.Conversation) bool { return !want(v) })
	}
	found = keep(found, c.selects)
	list := keep(found, func(v *conversation.Conversation) bool { return v.ID == name || v.FirstID == name })
	if len(list) == 0 {
		list = keep(found, func(v *conversation.Conversation) bool { return v.Number == name })
	}
	// A 0A1 has the id of the conversation that it reports on, and that conversation is the one meant.
	if others := keep(list, func(v *conversation.Conversation) bool { return v.PIP != protocol.FailurePIP }); len(others) > 0 {
		list = others
	}
	return keep(list, func(v *conversation.Conversation) bool {
		return !slices.ContainsFunc(list, func(later *conversation.Conversation) bool {
			sameChain := later.FirstID == v.FirstID && protocol.Ref(later.Ref).Label() == protocol.Ref(v.Ref).Label()
			return sameChain && later.Attempt > v.Attempt
		})
	})
}

// sharing returns the other documents whose number is a name, apart from those that have been retried.
func (c choice) sharing(found []*conversation.Conversation, name string) []*conversation.Conversation {
	named := c.named(found, name)
	return slices.DeleteFunc(slices.Clone(found), func(v *conversation.Conversation) bool {
		return v.Number != name || v.FirstID == name || v.RetriedAs != "" || !c.selects(v) || slices.Contains(named, v)
	})
}

// noteSharing says that a name was taken for an id, although it is also the number of other documents.
func (c choice) noteSharing(cmd *cobra.Command, found []*conversation.Conversation, name string) {
	for _, v := range c.sharing(found, name) {
		cmd.PrintErrf("note: this is the conversation with the id %s; %s has that number too, and the id %s\n",
			name, strings.TrimSpace(strings.ToLower(v.Kind.Title())+" "+v.Date), v.ID)
	}
}

// ambiguous is the error for a name that stands for several conversations.
func ambiguous(name string, list []*conversation.Conversation) error {
	var choices []string
	for _, c := range list {
		label := protocol.Ref(c.Ref).Label()
		if c.FirstID != name {
			label += ", with the id " + c.ID
		}
		choices = append(choices, label)
	}
	return hint.Wrap(fmt.Errorf("%d conversations have the id %q: %s", len(list), name, strings.Join(choices, "; ")),
		"choose one with --with, --pip and --from")
}
