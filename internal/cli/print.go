package cli

import (
	"fmt"
	"io"
	"iter"
	"log/slog"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/text"
)

// Logger returns a logger that writes to the command's stderr, from the given level on.
func (g *Globals) Logger(cmd *cobra.Command, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if g.JSON {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
}

// PrintJSON prints v on one line.
func PrintJSON[T any](w io.Writer, v T) error {
	data, err := json.Marshal(v, json.Deterministic(true))
	if err == nil {
		_, err = w.Write(append(data, '\n'))
	}
	return err
}

// Printf prints text on the command's stdout.
func Printf(cmd *cobra.Command, format string, args ...any) error {
	_, err := fmt.Fprintf(cmd.OutOrStdout(), format, args...)
	return err
}

// Print prints a command's answer: the value with --json, and otherwise the text.
func Print[T any](cmd *cobra.Command, value T, format string, args ...any) error {
	if wantsJSON(cmd) {
		return PrintJSON(cmd.OutOrStdout(), value)
	}
	return Printf(cmd, format, args...)
}

// Pending ends a command that has no result yet. With --json, it prints the value first.
func Pending[T any](cmd *cobra.Command, value T) error {
	if err := Print(cmd, value, ""); err != nil {
		return err
	}
	return ExitPending
}

func wantsJSON(cmd *cobra.Command) bool {
	asJSON, _ := cmd.Flags().GetBool("json")
	return asJSON
}

// Time formats an instant in UTC, so that two firms see the same text.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// A Table aligns tab-separated rows. Flush prints them.
type Table struct{ *tabwriter.Writer }

// NewTable returns a table that writes to w.
func NewTable(w io.Writer) Table { return Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

// Row adds a line. Line breaks in a cell are removed, and a cell of spaces alone is kept as an indent.
func (t Table) Row(cells ...string) {
	for i, cell := range cells {
		if !isBlank(cell) {
			cells[i] = text.SingleLine(cell)
		}
	}
	_, _ = fmt.Fprintln(t, strings.TrimRight(strings.Join(cells, "\t"), "\t")) // Flush reports any error
}

// Field adds an indented label and its value, unless the value is empty.
func (t Table) Field(label, value string) {
	if value != "" {
		t.Row(" ", label, value)
	}
}

// tableRows is how many rows are aligned together, so that a long list streams.
const tableRows = 1000

// A Listing prints items as a table, or as JSON.
type Listing[Item any] struct {
	cmd    *cobra.Command
	header []string
	row    func(Item) []string
	table  Table
	rows   int
}

// NewListing returns a listing on the command's stdout.
func NewListing[Item any](cmd *cobra.Command, row func(Item) []string, header ...string) *Listing[Item] {
	return &Listing[Item]{cmd: cmd, header: header, row: row, table: NewTable(cmd.OutOrStdout())}
}

// Add prints an item, or buffers it so that it is aligned with the next ones.
func (l *Listing[Item]) Add(item Item) error {
	if wantsJSON(l.cmd) {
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

// Print adds the items, and closes the listing.
func (l *Listing[Item]) Print(items []Item) error {
	for _, item := range items {
		if err := l.Add(item); err != nil {
			return err
		}
	}
	return l.Close()
}

// Stream adds the items that pass keep, or all if keep is nil, and closes the listing.
func (l *Listing[Item]) Stream(keep func(Item) bool, lists ...iter.Seq2[Item, error]) error {
	for _, items := range lists {
		for item, err := range items {
			if err == nil && (keep == nil || keep(item)) {
				err = l.Add(item)
			}
			if err != nil {
				return err
			}
		}
	}
	return l.Close()
}

// Close prints the buffered rows, or "none" on stderr if the table is empty.
func (l *Listing[Item]) Close() error {
	if l.rows == 0 && !wantsJSON(l.cmd) {
		l.cmd.PrintErrln("none")
	}
	return l.table.Flush()
}
