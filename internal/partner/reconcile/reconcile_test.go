package reconcile_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/reconcile"
)

const (
	success = agreement.StateSuccess
	failure = agreement.StateFailure
)

func TestAnExportReadsTheSameHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("ID\tStatus\r\nPO,1\tDone\r\n007\tfailed\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{
		"id,status\n\"PO,1\",success\n007,failure\n",
		"\"PO,1\",success\n007,failure",
		"\ufeffStatus;Customer;ID\r\nOK;M\xfcller;PO,1\r\n;;\r\nERROR;\"a\nb\";\"=\"\"007\"\"\"\r\n",
		"sep=;\r\nOrder;Status\r\n PO,1 ; done \r\n007;failed\r\n",
		"id;status\rPO,1;done\r007;failed\r",
		utf16,
		"Orders, March\nStatus;open\n\nid;status;note\nPO,1;ok;5\" disk\n=\"007\";failed;\"a;b\"\n",
		strings.Repeat("title\n", 19) + "Order;Status\nPO,1;ok\n007;failed\nTotal;\n;2",
	} {
		export, err := reconcile.Format{}.Read([]byte(saved))
		var got []string
		for _, b := range export.Bookings {
			got = append(got, fmt.Sprint(b.ID, " ", b.State))
		}
		if err != nil || !cmp.Equal(got, []string{"PO,1 success", "007 failure"}) {
			t.Errorf("%q gave %q, %v", saved, got, err)
		}
	}
}

func TestWhatIsAmbiguousIsNamed(t *testing.T) {
	for saved, want := range map[string]string{
		"":                             "empty",
		"PK\x03\x04":                   "workbook",
		"Nr,Kunde,Stand\n1,a,done":     "--id-column",
		"id,status\n1,done\n2,shipped": `line 3: unknown status "shipped"`,
		"id,status\nM\xfcller-1,done":  "line 2: the id or the status is not UTF-8",
		"id,status\n\xfc,done":         "--encoding",
		strings.Repeat("title\n", 20) + "id,status": "first 20 rows",
		"id,status,a,b\n1,ok,5\" disk,\"x\n2,ok\n":  "line 2: a cell starts with a quote",
		"id,status\n\"1,done\n2,done\n":             "line 2",
		"i\x00d\x00,\x00s\x00t\x00a\x00":            "UTF-16 without",
	} {
		if _, err := (reconcile.Format{}).Read([]byte(saved)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", saved, err, want)
		}
	}
	own := reconcile.Format{IDColumn: "nr", StatusColumn: "stand", Words: map[agreement.State][]string{failure: {"Storniert", "done"}}}
	if got, err := own.Read([]byte("Nr,Kunde,Stand\n1,a,storniert\n2,a,done")); err != nil || got.Bookings[0].State != failure || got.Bookings[1].State != failure {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestDifferences(t *testing.T) {
	export, err := reconcile.Format{}.Read([]byte("id,status,party\nsame,done\nwrong,done\n34,done\n1.2E+11,done\ntwice,done\ntwice,done\n"))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, d := range reconcile.Compare(export.Bookings, []reconcile.Record{
		{ID: "same", State: success}, {ID: "wrong", State: failure, Reason: "timeout"}, {ID: "0034", State: success}, {ID: "lost", State: failure},
		{ID: "twice", State: success, With: []agreement.Party{"acme"}}, {ID: "twice", State: failure, With: []agreement.Party{"globex"}},
	}, protocol.Selector{}).Differences {
		got = append(got, fmt.Sprintf("%d %s %s %.22s", d.Line, d.ID, d.Kind, d.Detail))
	}
	if diff := cmp.Diff([]string{
		"3 wrong differs timeout", "4 34 unknown there is 0034: a sprea", "5 1.2E+11 unknown a spreadsheet has turn",
		"6 twice ambiguous 2 with this id have en", "7 twice ambiguous 2 with this id have en",
		"0 0034 not-booked agreed, and not in the",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestALegacyEncodingIsReadAndIncompleteRowsAreCounted(t *testing.T) {
	for _, saved := range []string{"id,status\nB\xe4\x80,ok\n,ok\nTotal,\n,\n", "\ufeffid,status\nBä€,ok\n,ok\nTotal\n"} {
		got, err := reconcile.Format{Encoding: charmap.Windows1252}.Read([]byte(saved))
		if err != nil || len(got.Bookings) != 1 || got.Bookings[0].ID != "Bä€" || got.Skipped != 2 {
			t.Errorf("%q gave %+v, %v", saved, got, err)
		}
	}
}

func TestAReportedSuccessIsBookedAsAFailureAndNothingTwice(t *testing.T) {
	export, err := reconcile.Format{}.Read([]byte("id,status\npaid,ok\nvoid,failed\nagain,ok\nshared,ok\nshared,ok\nagain,ok\n"))
	if err != nil {
		t.Fatal(err)
	}
	got := reconcile.Compare(export.Bookings, []reconcile.Record{
		{ID: "paid", State: success, Reported: "wrong sum"}, {ID: "void", State: success, Reported: "wrong sum"}, {ID: "left out", State: success, Reported: "wrong sum"},
		{ID: "again", State: success}, {ID: "shared", State: success, PIP: "3A4"}, {ID: "shared", State: success, PIP: "3C3"},
	}, protocol.Selector{}).Differences
	if diff := cmp.Diff([]reconcile.Difference{
		{Kind: reconcile.Differs, ID: "paid", Line: 2, Booked: "ok", State: success, Detail: "reported with 0A1: wrong sum"},
		{Kind: reconcile.Twice, ID: "again", Line: 7, Booked: "ok", State: success, Detail: "booked twice: also in line 4"},
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestOneRowAccountsForOneConversation(t *testing.T) {
	with := func(party agreement.Party, state agreement.State) reconcile.Record {
		return reconcile.Record{ID: "1", With: []agreement.Party{party}, State: state}
	}
	acme, globex := with("acme", success), with("globex", success)
	imposed := reconcile.Record{ID: "1", State: success, Optional: true}
	for _, c := range []struct {
		rows    string
		records []reconcile.Record
		want    string
	}{
		{"1,ok,", []reconcile.Record{acme, globex}, "not-booked 0"},
		{"1,ok,\n1,ok,", []reconcile.Record{acme, globex}, ""},
		{"1,ok,\n1,ok,acme", []reconcile.Record{acme, globex}, ""},
		{"1,ok,\n1,ok,acme", []reconcile.Record{acme}, "booked-twice 3"},
		{"1,ok,acme\n1,ok,acme", []reconcile.Record{acme, globex}, "booked-twice 3 not-booked 0"},
		{"1,ok,\n1,ok,acme\n1,ok,globex", []reconcile.Record{acme, globex}, "booked-twice 4"},
		{"1,ok,acme", []reconcile.Record{acme, acme}, "not-booked 0"},
		{"1,ok,", []reconcile.Record{with("acme", failure), globex}, "ambiguous 2"},
		{"1,failed,", []reconcile.Record{with("acme", failure), with("globex", failure)}, ""},
		{"1,failed,\n1,ok,acme", []reconcile.Record{acme, with("globex", failure)}, ""},
		{"1,ok,\n1,ok,acme", []reconcile.Record{acme, with("globex", failure)}, "differs 2"},
		{"1,ok,", []reconcile.Record{imposed, acme}, ""},
	} {
		export, err := reconcile.Format{}.Read([]byte("id,status,party\n" + c.rows))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, d := range reconcile.Compare(export.Bookings, c.records, protocol.Selector{}).Differences {
			got = append(got, fmt.Sprint(d.Kind, " ", d.Line))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q against %v gives %q, want %q", c.rows, c.records, got, c.want)
		}
	}
}

func TestDirectionsAndSelections(t *testing.T) {
	const both, plain = "1,failed,acme,acme\n1,ok,acme,us\n", "1,failed,acme\n1,ok,acme\n"
	acme, fromAcme := protocol.Selector{With: "ACME"}, protocol.Selector{From: "acme"}
	for _, c := range []struct {
		rows    string
		only    protocol.Selector
		outside int
		want    string // a pattern for the differences
	}{
		{both + "2,ok", protocol.Selector{}, 0, ""},
		{"1,ok,acme,acme\n1,failed,acme,us\n2,ok", protocol.Selector{}, 0, "2 differs.*3 differs.*"},
		{plain + "2,ok", protocol.Selector{}, 0, "2 ambiguous.*the column from; 3 ambiguous.*the column from; "},
		{both, fromAcme, 1, ""},
		{"1,failed,acme", fromAcme, 0, ""},
		{"1,ok,acme", fromAcme, 0, "2 differs.*"},
		{plain, fromAcme, 0, "2 ambiguous[^:]*: add or fill in the column from; 3 ambiguous[^:]*: add or fill in the column from; "},
		{both + "2,ok,globex\n2,ok\n3,ok,globex", acme, 3, ""},
		{both + "3,ok", acme, 0, "4 unknown no conversation or agreement has this id; "},
		{both + "2,ok,acme", acme, 0, "4 unknown this id is known, but not.*"},
		{both + "1,ok,acme,us", acme, 0, "4 booked-twice.*"},
	} {
		records := []reconcile.Record{
			{ID: "1", With: []agreement.Party{"acme"}, From: "acme", State: failure},
			{ID: "1", With: []agreement.Party{"acme"}, From: "us", State: success},
			{ID: "2", With: []agreement.Party{"globex"}, From: "us", State: success},
		}
		for i, r := range records {
			records[i].Excluded = !c.only.Selects(protocol.Ref{Initiator: r.From, Responder: r.With[0]})
		}
		export, err := reconcile.Format{}.Read([]byte("id,status,party,from\n" + c.rows))
		if err != nil {
			t.Fatal(err)
		}
		report, got := reconcile.Compare(export.Bookings, records, c.only), ""
		for _, d := range report.Differences {
			got += fmt.Sprintf("%d %s %s; ", d.Line, d.Kind, d.Detail)
		}
		if report.Outside != c.outside || !regexp.MustCompile("^"+c.want+"$").MatchString(got) {
			t.Errorf("%q with %+v skips %d and gives %q, want %d and %q", c.rows, c.only, report.Outside, got, c.outside, c.want)
		}
	}
}
