// Package reconcile compares what an ERP has booked with the results.
package reconcile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/text"
)

// Format says how to read an export. Its zero value knows the usual names.
type Format struct {
	IDColumn, StatusColumn string
	// Words add to the statuses that are known.
	Words map[agreement.State][]string
}

// A Booking is one row of an export. Party and PIP are empty unless it has such columns.
type Booking struct {
	Line       int
	ID         string
	Party, PIP string
	Status     string // as written
	State      agreement.State
}

var words = map[agreement.State][]string{
	agreement.StateSuccess: {"success", "succeeded", "agreed", "done", "ok", "booked", "complete", "completed"},
	agreement.StateFailure: {"failure", "failed", "error"},
	agreement.StateOpen:    {"open", "pending", "in doubt"},
}

func same(a string) func(string) bool {
	return func(b string) bool { return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b)) }
}

func (f Format) state(status string) (agreement.State, bool) {
	for _, known := range []map[agreement.State][]string{f.Words, words} {
		for _, state := range []agreement.State{agreement.StateSuccess, agreement.StateFailure, agreement.StateOpen} {
			if slices.ContainsFunc(known[state], same(status)) {
				return state, true
			}
		}
	}
	return "", false
}

type columns struct{ id, status, party, pip int }

// columns reads the first row. It reports whether that is a header, and not the first booking.
func (f Format) columns(row []string) (c columns, header, ok bool) {
	find := func(given string, usual ...string) int {
		if given != "" {
			usual = []string{given}
		}
		for _, name := range usual {
			if i := slices.IndexFunc(row, same(name)); i >= 0 {
				return i
			}
		}
		return -1
	}
	c = columns{find(f.IDColumn, "id"), find(f.StatusColumn, "status", "state", "result"), find("", "party", "with"), find("", "pip")}
	if c.id >= 0 && c.status >= 0 {
		return c, true, true
	}
	if len(row) != 2 || f.IDColumn+f.StatusColumn != "" {
		return c, false, false
	}
	if c.status >= 0 { // the other column can only be the id
		return columns{1 - c.status, c.status, -1, -1}, true, true
	}
	_, known := f.state(row[1])
	return columns{0, 1, -1, -1}, false, known
}

// Read reads CSV as spreadsheets save it. The separator is the one with which the first row makes sense.
func (f Format) Read(data []byte) ([]Booking, error) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")) {
		return nil, errors.New("this is a workbook: save the sheet as CSV")
	}
	data, err := text.Unmark(data)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("the file is not text, or is UTF-16 without a byte order mark: save it as CSV in UTF-8")
	}
	if !bytes.Contains(data, []byte("\n")) { // Excel for Mac ends lines with CR alone
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if first, rest, _ := bytes.Cut(data, []byte("\n")); bytes.HasPrefix(bytes.ToLower(bytes.Trim(first, `"`)), []byte("sep=")) {
		data = append([]byte("\n"), rest...)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("the file is empty: export it again")
	}
	for _, separator := range ",;\t|" {
		r := csv.NewReader(bytes.NewReader(data))
		r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
		row, err := next(r)
		if c, header, ok := f.columns(row); err == nil && ok {
			if header {
				row = nil
			}
			return f.rows(r, c, row)
		}
	}
	first, _, _ := bytes.Cut(bytes.TrimSpace(data), []byte("\n"))
	return nil, fmt.Errorf("the first row, %.80q, names no columns for the id and the status: call them id and status, or pass --id-column and --status-column", text.Line(string(first)))
}

// next skips the rows of empty cells that spreadsheets leave.
func next(r *csv.Reader) ([]string, error) {
	for {
		row, err := r.Read()
		if err != nil || strings.TrimSpace(strings.Join(row, "")) != "" {
			return row, err
		}
	}
}

func (f Format) rows(r *csv.Reader, c columns, row []string) (bookings []Booking, err error) {
	for ; ; row = nil {
		if row == nil {
			if row, err = next(r); errors.Is(err, io.EOF) {
				return bookings, nil
			} else if err != nil {
				return nil, err
			}
		}
		b, err := f.booking(row, c)
		if b.Line, _ = r.FieldPos(0); err != nil {
			return nil, fmt.Errorf("line %d: %w", b.Line, err)
		}
		bookings = append(bookings, b)
	}
}

func (f Format) booking(row []string, c columns) (b Booking, err error) {
	cell := func(i int) string {
		if i < 0 || i >= len(row) {
			return ""
		}
		return strings.TrimSpace(row[i])
	}
	b = Booking{ID: cell(c.id), Status: cell(c.status), Party: cell(c.party), PIP: cell(c.pip)}
	// Only these cells must be readable: a legacy encoding in the others does no harm.
	if !utf8.ValidString(b.ID + b.Status) {
		return b, errors.New("the id or the status is not UTF-8: save the file as CSV in UTF-8")
	}
	// Exports write ="0034" to keep a spreadsheet from taking an id for a number.
	if inner, ok := strings.CutPrefix(b.ID, `="`); ok && strings.HasSuffix(inner, `"`) {
		b.ID = strings.TrimSuffix(inner, `"`)
	}
	if b.ID, err = agreement.ParseID(b.ID); err != nil {
		return b, err
	}
	var known bool
	if b.State, known = f.state(b.Status); !known {
		return b, fmt.Errorf("unknown status %.40q: say what it means with --success, --failure or --open", b.Status)
	}
	return b, nil
}
