package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// AddSelector adds the flags that say which of the conversations with one id is meant.
func AddSelector(cmd *cobra.Command, s *protocol.Selector) {
	cmd.Flags().StringVar(&s.With, "with", "", "only those with this `PARTY`")
	cmd.Flags().StringVar(&s.PIP, "pip", "", "only conversations of the PIP with this `CODE`")
	cmd.Flags().StringVar(&s.From, "from", "", "only conversations that this `PARTY` began")
}

// NoneSelected is the error for flags that exclude all that was found under an id.
func NoneSelected(id string, found int) error {
	return hint.Wrap(fmt.Errorf("--with, --pip and --from select none of the %d with the id %q", found, id), "leave them out to see all")
}
