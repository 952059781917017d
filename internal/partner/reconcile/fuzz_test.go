package reconcile_test

import (
	"bytes"
	"encoding/csv"
	"slices"
	"testing"

	"github.com/synservice/synservice/internal/partner/reconcile"
)

// FuzzRead checks that the bookings of any export read the same once encoding/csv has written them, with any separator.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"id,status\nPO-1,done\n", "sep=;\r\nState;Id;With;PIP\r\nfailed;\"a;b\";seller;3A4\r\n;;;\r\n", "PO-1\tok\rPO-2\topen", "\xff\xfei\x00d\x00",
		"order|result\n\"=\"\"0034\"\"\"|in doubt\n", "PK\x03\x04", "",
	} {
		f.Add([]byte(seed), uint8(len(seed)))
	}
	f.Fuzz(func(t *testing.T, data []byte, separator uint8) {
		export, err := reconcile.Format{}.Read(data)
		if err != nil {
			return
		}
		var saved bytes.Buffer
		w := csv.NewWriter(&saved)
		w.Comma = rune(",;\t|"[separator%4])
		rows, line := [][]string{{"id", "status"}}, 0
		for _, b := range export.Bookings {
			if b.Line <= line || b.ID == "" || b.State == "" {
				t.Fatalf("after line %d: %+v", line, b)
			}
			rows, line = append(rows, []string{`="` + b.ID + `"`, b.Status}), b.Line
		}
		if err := w.WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		again, err := reconcile.Format{}.Read(saved.Bytes())
		if err != nil || !slices.EqualFunc(export.Bookings, again.Bookings, func(a, b reconcile.Booking) bool { return a.ID == b.ID && a.State == b.State }) {
			t.Fatalf("%+v became %+v, %v", export, again, err)
		}
	})
}
