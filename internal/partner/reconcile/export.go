// Package reconcile compares what an ERP has booked with the results.
package reconcile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
)

// Format says how to read an export. Its zero value knows the usual names.
type Format struct {
	IDColumn, StatusColumn string
	// Words add to the statuses that are known.
	Words map[agreement.State][]string
	// Encoding is that of a file without a byte order mark. Nil means UTF-8.
	Encoding encoding.Encoding
}

// An Export is what a file holds.
type Export struct {
	Bookings []Booking
	// Skipped counts the rows that lack an id or a status, such as totals.
	Skipped int
}

// A Booking is one row of an export. Party, PIP and From are empty unless the export has those columns.
type Booking struct {
	Line             int
	ID               string
	Party, PIP, From string
	Status           string // as written
	State            agreement.State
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

type columns struct{ id, status, party, pip, from int }

// A fit is how well a row says where the columns are.
type fit int

const (
	noFit       fit = iota
	statusNamed     // one of two columns
	unnamed         // the row is an id and a known status
	bothNamed
)

func (f Format) columns(row []string) (c columns, _ fit) {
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
	c = columns{
		id: find(f.IDColumn, "id"), status: find(f.StatusColumn, "status", "state", "result"),
		party: find("", "party", "with"), pip: find("", "pip"), from: find("", "from"),
	}
	if c.id >= 0 && c.status >= 0 {
		return c, bothNamed
	}
	if len(row) != 2 || f.IDColumn+f.StatusColumn != "" {
		return c, noFit
	}
	if c.status >= 0 { // the other column can only be the id
		return columns{1 - c.status, c.status, -1, -1, -1}, statusNamed
	}
	if _, known := f.state(row[1]); known {
		return columns{0, 1, -1, -1, -1}, unnamed
	}
	return c, noFit
}

// decode returns the file's text, with line feeds.
func (f Format) decode(data []byte) ([]byte, error) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")) {
		return nil, errors.New("this is a workbook: save the sheet as CSV")
	}
	marked, data := text.CutMark(data)
	data, err := cmp.Or(marked, f.Encoding, encoding.Nop).NewDecoder().Bytes(data)
	if err != nil {
		return nil, err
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
	return data, nil
}

// headerRows is how far down the header may be. Reports put a title and their criteria above it.
const headerRows = 20

// A layout is one way to read a file.
type layout struct {
	columns
	fit       fit
	separator rune
	above     int // the rows before the first booking
}

// layout picks the separator and the row that fit best, and of those the first row.
func (f Format) layout(data []byte) (best layout) {
	for _, separator := range ",;\t|" {
		n := 0
		for r, err := range rows(data, separator) {
			n++
			if err != nil || n > headerRows {
				break
			}
			l := layout{separator: separator, above: n}
			l.columns, l.fit = f.columns(r.cells)
			if l.fit == unnamed {
				l.above = 0
			}
			// Without a header, nothing tells a title from a booking with an unknown status.
			if (l.fit != unnamed || n == 1) && (l.fit > best.fit || l.fit == best.fit && l.above < best.above) {
				best = l
			}
		}
	}
	return best
}

// Read reads CSV as spreadsheets save it.
func (f Format) Read(data []byte) (export Export, err error) {
	if data, err = f.decode(data); err != nil {
		return export, err
	}
	l := f.layout(data)
	if l.fit == noFit && text.LooksWide(data) {
		return export, errors.New("the file is not text, or is UTF-16 without a byte order mark: " +
			"save it as CSV in UTF-8, or pass --encoding utf-16le")
	}
	if l.fit == noFit {
		first, _, _ := bytes.Cut(bytes.TrimSpace(data), []byte("\n"))
		return export, fmt.Errorf("none of the first %d rows, from %.80q on, names columns for the id and the status: call them id and status, or pass --id-column and --status-column",
			headerRows, text.Line(string(first)))
	}
	for r, err := range rows(data, l.separator) {
		if err != nil {
			return Export{}, err
		}
		if l.above > 0 {
			l.above--
			continue
		}
		switch b, err := f.booking(r.cells, l.columns); {
		case errors.Is(err, errNoBooking):
			export.Skipped++
		case err != nil:
			return Export{}, fmt.Errorf("line %d: %w", r.line, err)
		default:
			b.Line = r.line
			export.Bookings = append(export.Bookings, b)
		}
	}
	return export, nil
}

var errNoBooking = errors.New("the id or the status is empty")

func (f Format) booking(row []string, c columns) (b Booking, err error) {
	cell := func(i int) string {
		if i < 0 || i >= len(row) {
			return ""
		}
		return strings.TrimSpace(row[i])
	}
	b = Booking{ID: cell(c.id), Status: cell(c.status), Party: cell(c.party), PIP: cell(c.pip), From: cell(c.from)}
	// Exports write ="0034" to keep a spreadsheet from taking an id for a number.
	if inner, ok := strings.CutPrefix(b.ID, `="`); ok && strings.HasSuffix(inner, `"`) {
		b.ID = strings.TrimSuffix(inner, `"`)
	}
	if b.ID == "" || b.Status == "" {
		return b, errNoBooking
	}
	if err := b.readable(); err != nil {
		return b, err
	}
	if b.ID, err = agreement.ParseID(b.ID); err != nil {
		return b, err
	}
	var known bool
	b.State, known = f.state(b.Status)
	if !known {
		return b, fmt.Errorf("unknown status %.40q: say what it means with --success, --failure or --open", b.Status)
	}
	return b, nil
}

// readable checks the cells that are used. A legacy encoding or a NUL in the others does no harm.
func (b Booking) readable() error {
	for _, cells := range []struct{ name, text string }{
		{"the id or the status", b.ID + "," + b.Status}, {"the party or the PIP", b.Party + "," + b.PIP + "," + b.From},
	} {
		switch {
		case !utf8.ValidString(cells.text):
			return fmt.Errorf("%s is not UTF-8: save the file as CSV in UTF-8, or name its encoding, as in --encoding windows-1252", cells.name)
		case strings.ContainsRune(cells.text, utf8.RuneError): // which decoders put for illegal bytes
			return fmt.Errorf("%s has bytes that are not text in the file's encoding: check --encoding, or export the file again", cells.name)
		case strings.ContainsRune(cells.text, 0):
			return fmt.Errorf("%s has an invisible NUL character: remove it", cells.name)
		}
	}
	return nil
}
