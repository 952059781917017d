package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/synservice/synservice/agreement"
)

// PartyNames map an ERP's names or account numbers to parties. Letter case and spacing do not matter.
type PartyNames map[string]agreement.Party

func fold(name string) string {
	return strings.ToLower(norm.NFC.String(strings.Join(strings.Fields(name), " ")))
}

func (n PartyNames) party(cell string) string { return cmp.Or(string(n[fold(cell)]), cell) }

// Add maps one name.
func (n PartyNames) Add(name, party string) error {
	parsed, err := agreement.ParseParty(party)
	switch earlier := n[fold(name)]; {
	case err != nil:
		return err
	case fold(name) == "":
		return fmt.Errorf("the name for %s is empty", parsed)
	case earlier != "" && earlier != parsed:
		return fmt.Errorf("%.70q stands for both %s and %s", name, earlier, parsed)
	}
	n[fold(name)] = parsed
	return nil
}

// ReadParties adds to f.Parties from CSV with the columns name and party.
func (f Format) ReadParties(data []byte) error {
	f.IDColumn, f.StatusColumn = "name", "party"
	data, err := f.decode(data)
	if err != nil {
		return err
	}
	l := f.layout(data)
	if l.fit != bothNamed {
		return errors.New("it needs a header with the columns name and party, and is CSV in UTF-8 or as --encoding says")
	}
	for r, err := range rows(data, l.separator) {
		if err != nil {
			return err
		}
		l.above--
		if l.above >= 0 {
			continue
		}
		name, party := r.cell(l.id), r.cell(l.status)
		if party == "" { // an account that does not trade here
			continue
		}
		if err := cmp.Or(checkCells("the name or the party", name, party), f.Parties.Add(name, party)); err != nil {
			return fmt.Errorf("line %d: %w", r.line, err)
		}
	}
	return nil
}
