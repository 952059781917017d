package reconcile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
)

type row struct {
	line  int
	cells []string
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
