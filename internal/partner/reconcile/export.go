// Package reconcile compares an ERP's bookings, exported as CSV, with the results of conversations and agreements.
package reconcile

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"
	"golang.org/x/text/encoding"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
)

// A Format says how to read an export. The zero value recognises the usual column names and statuses.
type Format struct {
	IDColumn, StatusColumn string
	// PartyColumn has the other party, under its own name or one in Parties. Amounts are compared only with an AmountColumn.
	PartyColumn, AmountColumn string
	Parties                   PartyNames
	// DecimalMark is "." or ",". It is needed only if no amount shows it.
	DecimalMark string
	// Words are further statuses for each state. They take precedence over the usual ones.
	Words map[agreement.State][]string
	// Encoding is that of a file without a byte order mark. Nil means UTF-8.
	Encoding encoding.Encoding
}

// An Export is the content of one CSV file.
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
	Amount           string // as written

	value *apd.Decimal // of Amount
}

var words = map[agreement.State][]string{
	agreement.StateSuccess: {"success", "succeeded", "agreed", "done", "ok", "booked", "complete", "completed"},
	agreement.StateFailure: {"failure", "failed", "error"},
	agreement.StateOpen:    {"open", "pending", "in doubt"},
}

func equalTo(a string) func(string) bool {
	return func(b string) bool { return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b)) }
}

// state returns the state that a status stands for, or "".
func (f Format) state(status string) agreement.State {
	for _, known := range []map[agreement.State][]string{f.Words, words} {
		for _, state := range []agreement.State{agreement.StateSuccess, agreement.StateFailure, agreement.StateOpen} {
			if slices.ContainsFunc(known[state], equalTo(status)) {
				return state
			}
		}
	}
	return ""
}

type columns struct{ id, status, party, pip, from, amount int }

// A fit ranks how reliably a row identifies the columns. Higher is better.
type fit int

const (
	noFit       fit = iota
	statusNamed     // the row has two cells, and one is the name of the status column
	unnamed         // the row is no header, but an id and a known status
	bothNamed       // the row names both columns
)

func (f Format) columns(row []string) (c columns, _ fit) {
	find := func(given string, usual ...string) int {
		if given != "" {
			usual = []string{given}
		}
		for _, name := range usual {
			if i := slices.IndexFunc(row, equalTo(name)); i >= 0 {
				return i
			}
		}
		return -1
	}
	c = columns{
		id: find(f.IDColumn, "id"), status: find(f.StatusColumn, "status", "state", "result"),
		party: find(f.PartyColumn, "party", "with"), pip: find("", "pip"), from: find("", "from"), amount: find(f.AmountColumn),
	}
	if c.id >= 0 && c.status >= 0 {
		return c, bothNamed
	}
	if len(row) != 2 || f.IDColumn+f.StatusColumn != "" {
		return c, noFit
	}
	if c.status >= 0 { // the other column can only be the id
		return columns{1 - c.status, c.status, -1, -1, -1, -1}, statusNamed
	}
	if f.state(row[1]) != "" {
		return columns{0, 1, -1, -1, -1, -1}, unnamed
	}
	return c, noFit
}

// decode returns the file's text, with line feeds.
func (f Format) decode(data []byte) ([]byte, error) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")) {
		return nil, errors.New("this is a workbook: save the sheet as CSV")
	}
	marked, data := text.CutBOM(data)
	data, err := cmp.Or(marked, f.Encoding, encoding.Nop).NewDecoder().Bytes(data)
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(data, []byte("\n")) { // Excel for Mac ends lines with CR alone
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	if bytes.HasPrefix(bytes.ToLower(bytes.Trim(first, `"`)), []byte("sep=")) { // a hint to Excel, and no row
		data = append([]byte("\n"), rest...)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("the file is empty: export it again")
	}
	return data, nil
}

// headerRows is how far down the header may be. Reports put a title and their criteria above it.
const headerRows = 20

// A layout is a guess at the separator, the header row and the columns of a file.
type layout struct {
	columns
	fit       fit
	separator rune
	above     int // the rows before the first booking
}

// layout tries each separator on the first rows, and returns the earliest of the best fits.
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
			// A file without a header must start with a booking, since a title looks like a booking with an unknown status.
			possible := l.fit != unnamed || n == 1
			better := l.fit > best.fit || l.fit == best.fit && l.above < best.above
			if possible && better {
				best = l
			}
		}
	}
	return best
}

// Read reads CSV as spreadsheets save it.
func (f Format) Read(data []byte) (export Export, err error) {
	data, err = f.decode(data)
	if err != nil {
		return export, err
	}
	l := f.layout(data)
	if l.fit == noFit && text.LooksLikeUTF16(data) {
		return export, errors.New("the file is not text, or is UTF-16 without a byte order mark: " +
			"save it as CSV in UTF-8, or pass --encoding utf-16le")
	}
	if l.fit == noFit {
		first, _, _ := bytes.Cut(bytes.TrimSpace(data), []byte("\n"))
		return export, fmt.Errorf("none of the first %d rows, from %.80q on, names columns for the id and the status: "+
			"call them id and status, or pass --id-column and --status-column", headerRows, text.SingleLine(string(first)))
	}
	for name, index := range map[string]int{f.PartyColumn: l.party, f.AmountColumn: l.amount} {
		if name != "" && index < 0 {
			return export, fmt.Errorf("the header has no column %.70q", name)
		}
	}
	for r, err := range rows(data, l.separator) {
		if err != nil {
			return Export{}, err
		}
		if l.above > 0 {
			l.above--
			continue
		}
		b, err := f.booking(r, l.columns)
		switch {
		case errors.Is(err, errNoBooking):
			export.Skipped++
		case err != nil:
			return Export{}, fmt.Errorf("line %d: %w", r.line, err)
		default:
			b.Line = r.line
			export.Bookings = append(export.Bookings, b)
		}
	}
	return export, f.readAmounts(export.Bookings)
}

var errNoBooking = errors.New("the id or the status is empty")

func (f Format) booking(r row, c columns) (b Booking, err error) {
	b = Booking{ID: r.cell(c.id), Status: r.cell(c.status), Party: r.cell(c.party), PIP: r.cell(c.pip), From: r.cell(c.from)}
	if b.ID == "" || b.Status == "" {
		return b, errNoBooking
	}
	// Only the cells that are used must be readable: a legacy encoding or a NUL in the others does no harm.
	err = cmp.Or(checkCells("the id or the status", b.ID, b.Status), checkCells("the party or the PIP", b.Party, b.PIP, b.From))
	if err != nil {
		return b, err
	}
	b.Party, b.From, b.Amount = f.Parties.party(b.Party), f.Parties.party(b.From), r.cell(c.amount)
	b.ID, err = agreement.ParseID(b.ID)
	if err != nil {
		return b, err
	}
	b.State = f.state(b.Status)
	if b.State == "" {
		return b, fmt.Errorf("unknown status %.40q: say what it means with --success, --failure or --open", b.Status)
	}
	return b, nil
}

func checkCells(name string, cells ...string) error {
	switch all := strings.Join(cells, ","); {
	case !utf8.ValidString(all):
		return errors.New(name + " is not UTF-8: save the file as CSV in UTF-8, or name its encoding, " +
			"as in --encoding windows-1252")
	case strings.ContainsRune(all, utf8.RuneError): // decoders put this in place of illegal bytes
		return errors.New(name + " has bytes that are not text in the file's encoding: check --encoding, " +
			"or export the file again")
	case strings.ContainsRune(all, 0):
		return errors.New(name + " has an invisible NUL character: remove it")
	}
	return nil
}

type row struct {
	line  int
	cells []string
}

func (r row) cell(i int) string {
	if i < 0 || i >= len(r.cells) {
		return ""
	}
	cell := strings.TrimSpace(r.cells[i])
	// Exports write ="0034" to keep a spreadsheet from taking an id for a number.
	if inner, ok := strings.CutPrefix(cell, `="`); ok && strings.HasSuffix(inner, `"`) {
		return strings.TrimSuffix(inner, `"`)
	}
	return cell
}

func newReader(data []byte, separator rune) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(data))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
	return r
}

// rows yields the rows of a CSV file, except the empty ones that spreadsheets leave. It stops after an error.
func rows(data []byte, separator rune) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		r := newReader(data, separator)
		r.LazyQuotes = true // to allow a quote inside a cell, as in 5" disk
		for {
			start := r.InputOffset()
			cells, err := r.Read()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(row{}, err)
				}
				return
			}
			line, _ := r.FieldPos(0)
			content := strings.Join(cells, "")
			if badlyQuoted(data[start:r.InputOffset()], separator, strings.Contains(content, "\n")) {
				yield(row{}, fmt.Errorf("line %d: a cell starts with a quote, and does not end with one", line))
				return
			}
			if strings.TrimSpace(content) != "" && !yield(row{line, cells}, nil) {
				return
			}
		}
	}
}

// badlyQuoted reports an unclosed quote, which under LazyQuotes would swallow the cells and rows after it.
func badlyQuoted(source []byte, separator rune, spansLines bool) bool {
	if !bytes.Contains(source, []byte(`"`)) {
		return false
	}
	_, err := newReader(source, separator).Read()
	return errors.Is(err, csv.ErrQuote) || err != nil && spansLines
}
