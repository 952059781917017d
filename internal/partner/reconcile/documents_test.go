package reconcile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

func TestAmountsAreReadAsTheWholeFileWritesThem(t *testing.T) {
	for cells, want := range map[string]string{
		"1.234,50|1.234|7":           "1234.50 1234 7",
		"1,234|€ 1,234.50|(0.125)":   "1234 1234.50 0.125",
		"1 234,5 EUR|119,00-|1,234":  "1234.5 119.00 1.234",
		"1'234.50|Fr. 5.-|12,34,567": "1234.50 5 1234567",
		"1,234":                      "can be read in two ways",
		"1,50|2.50":                  `line 3: "2.50" is not an amount`,
		"1.2E+07":                    "is not an amount",
		"n/a":                        "is not an amount",
	} {
		file := "id;status;sum\n1;ok;" + strings.ReplaceAll(cells, "|", "\n1;ok;")
		export, err := Format{AmountColumn: "Sum"}.Read([]byte(file))
		got := fmt.Sprint(err)
		if err == nil {
			got = ""
			for _, b := range export.Bookings {
				got += b.value.String() + " "
			}
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", cells, got, want)
		}
	}
}

func TestRowsFindDocumentsThroughNumbersAndRetries(t *testing.T) {
	record := func(id string, state agreement.State, kind pip.Kind, number, total, retriedAs string) Record {
		h := pip.Header{Kind: kind, Number: number, Total: total}
		return Record{ID: id, With: []agreement.Party{"acme"}, PIP: "3C3", State: state, Header: h, RetriedAs: retriedAs}
	}
	const ok, failed = agreement.StateSuccess, agreement.StateFailure
	records := []Record{
		record("a", failed, pip.Invoice, "1", "10", "a_attempt-2"), record("a_attempt-2", ok, pip.Invoice, "1", "11", ""),
		record("2", failed, pip.Invoice, "2", "20", ""), record("export", ok, pip.Invoice, "2", "20", ""),
		record("3", ok, pip.Invoice, "3", "30", ""), record("3_credit-note", failed, pip.CreditNote, "3", "5", ""),
	}
	const rest = "\n2,ok,20\n3,ok,30\n3,failed,-5"
	for rows, want := range map[string]string{
		"1,ok,11" + rest:                        "",
		"a,ok,11.00" + rest:                     "",
		"a,failed,10\na_attempt-2,ok,11" + rest: "",
		"1,failed,10\n1,ok,11" + rest:           "",
		"1,failed,11" + rest:                    "1 differs;",
		"1,ok,10" + rest:                        "1 amount-differs;",
		"1,ok,11\na,ok,11" + rest:               "a booked-twice;",
		rest:                                    "a_attempt-2 not-booked;",
	} {
		export, err := Format{AmountColumn: "sum"}.Read([]byte("id,status,sum\n" + rows))
		got := ""
		for _, d := range Compare(export.Bookings, records, protocol.Selector{}).Differences {
			got += fmt.Sprintf("%s %s;", d.ID, d.Kind)
		}
		if err != nil || got != want {
			t.Errorf("%q gives %q, %v, want %q", rows, got, err, want)
		}
	}
}

func TestAnERPsNamesStandForParties(t *testing.T) {
	f := Format{PartyColumn: "Kunde", Parties: PartyNames{}}
	if err := f.ReadParties([]byte("\ufeffParty;Name\r\nacme;\"Müller  GmbH; Köln\"\r\n;Others\r\n")); err != nil {
		t.Fatal(err)
	}
	export, err := f.Read([]byte("id,status,kunde\n1,ok,MU\u0308LLER GmbH; KÖLN"))
	if err != nil || export.Bookings[0].Party != "acme" {
		t.Errorf("got %+v, %v", export, err)
	}
	if err := f.Parties.Add("müller gmbh; köln", "globex"); err == nil {
		t.Error("one name stands for two parties")
	}
	if _, err := f.Read([]byte("id,status\n1,ok")); err == nil {
		t.Error("the missing column goes unnoticed")
	}
}
