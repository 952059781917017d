package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
)

// tableRows is how many rows are aligned together, so that a long list streams.
const tableRows = 1000

// A Listing prints items as a table, or as JSON.
type Listing[Item any] struct {
	cmd    *cobra.Command
	json   bool
	header []string
	row    func(Item) []string
	table  Table
	rows   int
}

// NewListing returns a listing on the command's stdout.
func NewListing[Item any](cmd *cobra.Command, json bool, header []string, row func(Item) []string) *Listing[Item] {
	return &Listing[Item]{cmd: cmd, json: json, header: header, row: row, table: NewTable(cmd.OutOrStdout())}
}

// Add prints an item, now or with those that follow.
func (l *Listing[Item]) Add(item Item) error {
	if l.json {
		return PrintJSON(l.cmd.OutOrStdout(), item)
	}
	l.rows++
	if l.rows == 1 {
		l.table.Row(l.header...)
	}
	l.table.Row(l.row(item)...)
	if l.rows%tableRows == 0 {
		return l.table.Flush()
	}
	return nil
}

// Close prints what is left.
func (l *Listing[Item]) Close() error {
	if l.rows == 0 && !l.json {
		l.cmd.PrintErrln("none")
	}
	return l.table.Flush()
}

// ParseState reads a --state flag. It is empty if the flag was not given.
func ParseState(s string) (agreement.State, error) {
	switch state := agreement.State(strings.ToLower(strings.TrimSpace(s))); state {
	case "", agreement.StateOpen, agreement.StateSuccess, agreement.StateFailure:
		return state, nil
	}
	return "", Usagef("unknown state %.40q: use open, success or failure", s)
}

// NewRefusals returns a listing of refused input.
func NewRefusals(cmd *cobra.Command, json bool) *Listing[*agreement.Refusal] {
	return NewListing(cmd, json, []string{"POSITION", "AT", "PARTY", "ID", "CODE", "MESSAGE"}, func(r *agreement.Refusal) []string {
		return []string{r.Position, Time(r.At), string(r.Party), r.ID, string(r.Code), r.Message}
	})
}
